//! Reading what consoles have printed and what jobs have stored. None of it touches a device.

pub(super) mod agent_reads;
pub(super) mod job_records;
pub(super) mod lines;
pub(super) mod log;
pub(super) mod playback;
