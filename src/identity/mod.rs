//! Credentials become callers here, and nowhere else.
//!
//! [`Agent`] and [`Person`] are different types, and only operations for a `Person` can approve:
//!
//! ```
//! async fn decide(core: portcullis::Core, caller: portcullis::identity::Person) {
//!     let _ = core.approve(&caller, "r-1", None).await;
//! }
//! ```
//! ```compile_fail,E0308
//! async fn decide(core: portcullis::Core, caller: portcullis::identity::Agent) {
//!     let _ = core.approve(&caller, "r-1", None).await;
//! }
//! ```

mod agent;
mod agents;
mod keys;
pub(crate) mod password;
mod person;
mod throttle;
mod users;
mod vault;

pub use agent::Agent;
pub use agents::AgentInfo;
pub(crate) use agents::Agents;
pub use keys::{KEY_FILE_BYTES, KeyInfo, new_private_key, public_keys};
pub use person::{Origin, Person, Role};
pub(crate) use throttle::{Throttle, Turn};
pub use users::UserInfo;
pub(crate) use users::{User, Users};
pub(crate) use vault::Vault;
pub use vault::{SecretKind, SecretName};

use crate::config::HostConfig;

#[derive(Clone)]
pub enum Caller {
    Agent(Agent),
    Person(Person),
}

impl Caller {
    /// Whether the caller may know that `host` exists.
    pub fn sees(&self, host: &HostConfig) -> bool {
        match self {
            Self::Agent(agent) => agent.sees(host),
            Self::Person(person) => person.sees(host),
        }
    }
}

impl From<&Agent> for Caller {
    fn from(agent: &Agent) -> Self {
        Self::Agent(agent.clone())
    }
}

impl From<&Person> for Caller {
    fn from(person: &Person) -> Self {
        Self::Person(person.clone())
    }
}
