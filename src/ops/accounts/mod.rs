//! Users, agents and secrets, and how people sign in.

pub(super) mod admin;
pub(super) mod first_run;
pub(super) mod passes;
pub(super) mod secrets;
pub(super) mod server_key;
pub(super) mod sign_in;
pub(super) mod users;
