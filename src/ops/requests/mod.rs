//! Requests: making them, deciding on them, and reporting how they went.

pub(super) mod asking;
pub(super) mod deciding;
pub(super) mod jobs;
pub(super) mod results;
