//! Exchanges against scripted devices, on a paused clock.

mod bench;
mod device;
mod logins;
mod recordings;
mod situations;
mod typing;
