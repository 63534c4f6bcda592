//! `log`: a console's recording.

use std::io::Write;

use anyhow::bail;
use portcullis::ops::{LogItem, LogQuery};
use portcullis::text::{json, timestamp, visible};

use super::Session;
use super::args::LogOptions;
use super::format::{self, local_time_ms};

impl Session<'_> {
    /// With `--json`, one object a line.
    pub async fn log(&self, options: LogOptions) -> anyhow::Result<()> {
        let LogOptions { host, raw, since, grep, follow } = options;
        if raw && self.out.json {
            bail!("--raw prints bytes, which JSON cannot hold. Leave out one of the two.");
        }
        let mut batches =
            self.core.log(self.person, &host, LogQuery { since_ms: since, raw, grep, follow }).await?;
        // Many lines share a time, and the time zone is slow to apply.
        let mut stamp = (i64::MIN, String::new());
        while let Some(batch) = batches.recv().await {
            let mut printed = Vec::new();
            for item in batch {
                let (at_ms, key, text) = match item {
                    LogItem::Bytes(bytes) => {
                        printed.extend(bytes);
                        continue;
                    }
                    LogItem::Loss { at_ms, text } if raw => {
                        self.out
                            .aside(format::lines(&format!("warning: at {}, {text}", local_time_ms(at_ms))))
                            .await;
                        continue;
                    }
                    LogItem::Line { at_ms, text } => (at_ms, "line", text),
                    LogItem::Note { at_ms, text } | LogItem::Loss { at_ms, text } => (at_ms, "note", text),
                };
                let moment = if self.out.json { at_ms } else { at_ms / 1000 };
                if stamp.0 != moment {
                    stamp = (moment, if self.out.json { timestamp(at_ms) } else { local_time_ms(at_ms) });
                }
                match key {
                    _ if self.out.json => {
                        writeln!(printed, r#"{{"time":"{}","{key}":{}}}"#, stamp.1, json(&text))?;
                    }
                    // The mark sits where no device's text can be.
                    "note" => {
                        writeln!(printed, "{} * {}", stamp.1, format::lines(&text).trim_end_matches('\n'))?
                    }
                    _ => [&*stamp.1, "   ", &*visible(&text), "\n"]
                        .iter()
                        .for_each(|part| printed.extend(part.as_bytes())),
                }
            }
            self.out.bytes(&printed).await?;
        }
        Ok(())
    }
}
