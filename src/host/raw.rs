//! A console as plain bytes, for the jobs that work below prompts and commands. It too takes a `Permit`.

use tokio::time::{Instant, timeout_at};

use super::exchange::{Heard, Key, Stop, Wire};
use super::wire::Held;
use super::{Console, Rack};
use crate::gate::Permit;
use crate::terminal::Transcript;

const STRIDE: usize = 64 << 10;

pub(crate) struct RawLine<'a> {
    wire: Held<'a>,
    console: &'a Console,
    cursor: u64,
    transcript: Transcript,
}

impl Rack {
    /// Reads from offset `from`. An adapter that shares its device's power has until `deadline` to return.
    pub async fn raw_line<'a>(
        &self,
        permit: &'a Permit,
        from: u64,
        deadline: Instant,
    ) -> Result<RawLine<'a>, Stop> {
        let console = &**permit.console();
        let mut changes = console.changes();
        tokio::select! {
            _ = timeout_at(deadline, changes.wait_for(|()| console.offline().is_none())) => {}
            why = permit.withdrawn() => return Err(Stop::Halted(why)),
        }
        let wire = Held::new(permit, self.masker(&permit.host().config))?;
        Ok(RawLine { wire, console, cursor: from, transcript: Transcript::new(console.encoding()) })
    }
}

impl RawLine<'_> {
    /// What has come since the last read. It is empty only at `deadline`.
    pub async fn read(&mut self, deadline: Instant) -> Result<Vec<u8>, Stop> {
        loop {
            let (start, bytes) = self.console.recent(self.cursor, STRIDE);
            self.cursor = start + bytes.len() as u64;
            if !bytes.is_empty() || self.wire.wait(deadline).await? == Heard::Silence {
                return Ok(bytes);
            }
        }
    }

    pub fn skip(&mut self) {
        self.cursor = self.console.end();
    }

    pub async fn send(&mut self, bytes: &[u8]) -> Result<(), Stop> {
        self.wire.send(bytes).await
    }

    pub async fn press(&mut self, key: &Key) -> Result<(), Stop> {
        match key.control() {
            Some(control) => self.wire.control(control).await,
            None => self.send(&key.bytes().unwrap_or_default()).await,
        }
    }

    /// Sends what calls the job off on the device, even after a halt.
    pub async fn take_back(&mut self, bytes: &[u8]) {
        self.wire.take_back(bytes).await;
    }

    /// Adds the lines that `bytes` complete to the request's output, masked, and returns them as they are.
    pub fn show(&mut self, bytes: &[u8]) -> Vec<String> {
        let mut lines = Vec::new();
        self.transcript.feed(bytes, |line, _| lines.push(line.to_owned()));
        lines.iter().for_each(|line| self.wire.output(line));
        lines
    }

    pub fn unfinished(&self) -> String {
        self.transcript.unfinished()
    }
}

impl Drop for RawLine<'_> {
    fn drop(&mut self) {
        self.console.reader().touched();
    }
}
