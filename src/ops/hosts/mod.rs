//! Hosts: listing them, adding them, checking them, and reaching them directly.

pub(super) mod adapters;
pub(super) mod checks;
pub(super) mod jump;
pub(super) mod list;
pub(super) mod overview;
pub(super) mod proposing;
