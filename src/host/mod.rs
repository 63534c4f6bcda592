//! Hosts: their consoles and relays. Anyone may read one, and only a `Permit` makes one act.
//!
//! A front end can hold a console, but has no way to write to it:
//!
//! ```
//! fn look(console: &portcullis::host::Console) {
//!     let _ = console.name();
//! }
//! ```
//! ```compile_fail,E0624
//! fn type_on(console: &portcullis::host::Console) {
//!     let _ = console.link();
//! }
//! ```
//! ```compile_fail,E0603
//! use portcullis::host::transport::open;
//! ```

mod activity;
mod console;
mod cursor;
mod dialer;
pub mod exchange;
mod extra;
mod history;
mod keys;
mod paste;
mod perform;
mod pump;
mod rack;
mod raw;
mod relay;
mod seat;
mod sessions;
pub mod transport;
mod veil;
mod visit;
mod wire;

use std::sync::Arc;

pub use console::Console;
pub(crate) use cursor::Cursor;
pub(crate) use dialer::Party;
pub(crate) use extra::{Extra, split_console_name};
pub(crate) use paste::Pacer;
pub(crate) use rack::{Events, Rack};
pub(crate) use raw::RawLine;
pub use relay::PowerState;
use relay::Relay;
pub(crate) use relay::resting_levels;
pub(crate) use seat::{Claims, Lease, Seat, Work, not_held};

use crate::config::HostConfig;

/// One host under one config. A reload makes new ones around the consoles and relays that it keeps.
pub(crate) struct Host {
    pub config: Arc<HostConfig>,
    pub console: Arc<Console>,
    power: Option<Arc<Relay>>,
    reset: Option<Arc<Relay>>,
}

impl Host {
    pub fn power_state(&self) -> Option<PowerState> {
        self.power.as_ref().map(|relay| relay.state())
    }

    pub fn relay_fault(&self) -> Option<String> {
        [&self.power, &self.reset].into_iter().flatten().find_map(|relay| relay.fault())
    }

    /// Where the host's name leads. An approval holds only while this stays the same.
    pub fn wiring(&self) -> String {
        let HostConfig { endpoint, power, reset, .. } = &*self.config;
        format!(
            "{} {:?} {:?}",
            endpoint.place(),
            power.map(|relay| relay.gpio),
            reset.map(|relay| relay.gpio)
        )
    }
}
