//! The further consoles that terminals have on a host with sessions, each named `HOST~N`.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use super::pump::Pump;
use super::{Console, Host, Rack};
use crate::config::HostConfig;

/// No host's name has it.
const MARK: char = '~';

/// By name. A name is free again once nothing can write to its recording.
pub(super) type Extras = HashMap<String, Weak<Console>>;

/// Its session ends when this is dropped.
pub(crate) struct Extra {
    pub console: Arc<Console>,
    pub config: Arc<HostConfig>,
    _pump: Pump,
}

impl Rack {
    pub fn extra_console(&self, host: &Host, owner: &str) -> Extra {
        let mut extras = self.extras.lock();
        extras.retain(|_, console| console.strong_count() > 0);
        let mut names = (1..=extras.len() + 1).map(|number| format!("{}{MARK}{number}", host.config.name));
        let name = names.find(|name| !extras.contains_key(name)).unwrap_or_default();
        let settings = super::rack::reader_settings(&self.config(), &host.config);
        let console = Arc::new(Console::showing(&name, self.recorder.track(&name), settings, &[]));
        for console in [&host.console, &console] {
            console.mark(format!("{owner} has terminal {name}"));
        }
        extras.insert(name, Arc::downgrade(&console));
        let pump = Pump::start(self.duty(&console, &host.config), None);
        Extra { console, config: host.config.clone(), _pump: pump }
    }

    /// A host's console or a terminal's, while it is there.
    pub fn console(&self, name: &str) -> Option<Arc<Console>> {
        self.host(name).map(|host| host.console.clone()).or_else(|| self.extras.lock().get(name)?.upgrade())
    }
}

/// Splits `HOST~N` into the host and the rest. Any other name is all host.
pub(crate) fn split_console_name(name: &str) -> (&str, &str) {
    let name = name.trim();
    match name.rsplit_once(MARK) {
        Some((host, number)) if number.parse::<u16>().is_ok() => name.split_at(host.len()),
        _ => (name, ""),
    }
}
