//! The rack at a glance, for a page that stays open.

use futures_util::future::select_all;
use schemars::JsonSchema;
use serde::Serialize;

use crate::Result;
use crate::host::Console;
use crate::identity::Person;
use crate::ops::{Core, HostInfo, blocking};
use crate::terminal::Transcript;
use crate::text::clip;

const LINES: usize = 11;
const LINE_BYTES: usize = 160;
/// Enough output to hold that many lines.
const TAIL: usize = 2 << 10;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Glance {
    #[serde(flatten)]
    pub host: HostInfo,
    /// The last lines of its console, unmasked.
    pub lines: Vec<String>,
    /// Bytes of output in each of the last 30 minutes, oldest first.
    pub activity: Vec<u64>,
}

impl Core {
    pub async fn glance(&self, person: &Person) -> Result<Vec<Glance>> {
        let (hosts, core) = (self.hosts(person).await?, self.clone());
        let glance = move |host: HostInfo| {
            let console = core.rack().host(&host.name)?.console.clone();
            Some(Glance { lines: last_lines(&console), activity: console.activity(), host })
        };
        blocking(|| Ok(hosts.into_iter().filter_map(glance).collect())).await
    }

    /// Resolves once a console has printed or changed, or anything has happened at the gate, since this call.
    pub fn next_stir(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut pulse = self.pulse();
        let mut consoles: Vec<_> = self.rack().hosts().iter().map(|host| host.console.changes()).collect();
        async move {
            let changes: Vec<_> = consoles.iter_mut().map(|console| Box::pin(console.changed())).collect();
            tokio::select! {
                _ = pulse.changed() => {}
                _ = async { select_all(changes).await.0 }, if !changes.is_empty() => {}
            }
        }
    }
}

fn last_lines(console: &Console) -> Vec<String> {
    let (start, tail) = console.recent(console.end().saturating_sub(TAIL as u64), TAIL);
    let (mut transcript, mut lines) = (Transcript::new(console.reader().encoding()), Vec::new());
    transcript.feed(&tail, |line, _| lines.push(clip(line, LINE_BYTES).to_owned()));
    lines.extend(Some(clip(&transcript.unfinished(), LINE_BYTES).to_owned()).filter(|line| !line.is_empty()));
    let torn = usize::from(start > 0 && lines.len() > 1);
    lines.split_off(lines.len().saturating_sub(LINES).max(torn))
}
