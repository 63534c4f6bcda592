//! How consoles behave: their state, the risk of a command, and the secrets in their output.
//!
//! Nothing here touches a device or reads the clock. Vendor knowledge lives in `profiles/`.

pub mod mask;
mod profile;
pub mod reader;
pub mod risk;
mod sighting;

pub use profile::{Profile, ProfileError, Profiles};
pub use sighting::{Candidate, Mode, Platform, Sighting, State};
