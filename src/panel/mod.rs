//! The front panel.

pub mod button;
mod frame;
pub mod led;
pub(crate) mod oled;
pub(crate) mod screen;

pub use frame::Frame;
