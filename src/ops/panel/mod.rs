//! The front panel: its buttons, its LED and its display.

pub(super) mod controls;
pub(super) mod display;
pub(super) mod walkthrough;
