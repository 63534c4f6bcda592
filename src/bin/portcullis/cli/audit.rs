//! `audit`. It only reads the state folder, so it needs no daemon.

use std::io::{BufWriter, Write};

use anyhow::bail;
use portcullis::store::Folder;
use portcullis::store::audit::{self, Filter, Record};
use tokio::task::spawn_blocking;

use super::args::AuditCommand;
use super::format::{local_time, table};
use super::io::Printer;

pub async fn run(folder: Folder, command: AuditCommand, out: Printer) -> anyhow::Result<()> {
    if !folder.database().exists() {
        bail!(
            "there is no audit log in {}. Check `state_dir`, and that the daemon has run.",
            folder.path().display()
        );
    }
    match command {
        AuditCommand::List { host, actor, request, event, since, limit } => {
            let filter = Filter {
                host,
                actor,
                request_id: request,
                event,
                since_ms: since,
                limit,
                ..Filter::default()
            };
            let records = spawn_blocking(move || audit::list(&folder, &filter)).await??;
            let heads = ["SEQ", "TIME", "EVENT", "BY", "HOST", "REQUEST", "DETAIL"];
            out.data(&records, |records| table(heads, records.iter().map(row), "No entry matches.")).await
        }
        AuditCommand::Verify { head } => {
            let verified = spawn_blocking(move || audit::verify(&folder, head.as_ref())).await?;
            let sound =
                format!("The chain is whole: {} entries. Its head is {}", verified.entries, verified.head);
            out.data(&verified, |verified| if verified.ok { sound } else { String::new() }).await?;
            match verified.damage {
                Some(damage) => bail!(
                    "{damage} {} entries are sound. Keep a copy of the state folder as it is.",
                    verified.entries
                ),
                None => Ok(()),
            }
        }
        AuditCommand::Export => {
            spawn_blocking(move || {
                let mut out = BufWriter::with_capacity(64 << 10, out);
                audit::export(&folder, &mut out)?;
                Ok(out.flush()?)
            })
            .await?
        }
    }
}

fn row(Record { seq, time, entry, .. }: &Record) -> [String; 7] {
    let mut brief = entry.clone();
    brief.detail.retain(|key, _| key != "output_sha256");
    if let Some(serde_json::Value::String(output)) = brief.detail.get_mut("output")
        && output.len() > 200
    {
        *output = format!("{}...", portcullis::text::clip(output, 200));
    }
    let (host, request) =
        (entry.host.clone().unwrap_or_default(), entry.request_id.clone().unwrap_or_default());
    [
        seq.to_string(),
        local_time(time),
        entry.event.clone(),
        entry.actor.clone(),
        host,
        request,
        brief.details(),
    ]
}
