//! The trusted core of Portcullis, an out-of-band console server.
//!
//! A front end turns a credential into an [`identity::Agent`] or an [`identity::Person`], and calls an
//! operation of [`Core`] with it. Nothing else reaches a device.

pub mod adapters;
pub mod backup;
pub mod clock;
pub mod config;
pub mod dialect;
pub mod doctor;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
pub mod gate;
pub mod gpio;
pub mod host;
pub mod identity;
pub mod jobs;
pub mod limits;
pub mod ops;
pub mod panel;
pub mod provision;
mod refusal;
pub mod sim;
pub mod store;
pub mod telnet;
pub mod terminal;
pub mod text;

pub use ops::Core;
pub use refusal::{Code, Refusal, Result};
