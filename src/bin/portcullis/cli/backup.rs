//! `backup` and `restore`.
//!
//! A backup travels on the command's standard streams, after a line with the passphrase. The daemon never
//! opens a file that a caller names.

use std::io::{self, BufRead, BufReader, BufWriter, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::{Buf, Bytes};
use portcullis::limits::SECRET_BYTES;
use portcullis::text::quoted;
use portcullis::{Code, backup};

use tokio::sync::mpsc;

use super::io::{Input, Io};
use super::{Session, format};

pub const STREAM: &str = "-";
/// How long the caller has to take the result before the daemon restarts under them.
const FAREWELL: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct BackupOptions {
    /// Where to write it, or - for standard output
    pub file: PathBuf,
    /// Include the console recordings, which can be gigabytes
    #[arg(long)]
    pub recordings: bool,
}

impl Session<'_> {
    pub async fn backup(&self, options: BackupOptions, io: &mut Io) -> anyhow::Result<()> {
        let (passphrase, _) = passphrase(&options.file, io, "ssh -p 2222 USER@BOX backup - > FILE").await?;
        let file = BufWriter::with_capacity(64 << 10, self.out.clone());
        Ok(self.core.backup(self.person, passphrase, options.recordings, file).await?)
    }

    pub async fn restore(&self, file: &Path, io: &mut Io) -> anyhow::Result<()> {
        if self.daemon.restart.is_closed() {
            Code::Conflict
                .refuse("The demo keeps nothing.", "Restore on a box that runs `portcullis serve`.")?;
        }
        let usage = "{ echo PASSPHRASE; cat FILE; } | ssh -p 2222 USER@BOX restore -";
        let (passphrase, file) = passphrase(file, io, usage).await?;
        let tell = |pending| self.out.tell(format!("{pending}"));
        let restored = self.core.restore(self.person, passphrase, file, tell).await?;
        let (out, restart) = (self.out.clone(), self.daemon.restart.clone());
        tokio::spawn(async move {
            let _ = tokio::time::timeout(FAREWELL, out.closed()).await;
            restart.send_replace(());
        });
        for warning in &restored.warnings {
            self.out.tell(format!("warning: {warning}")).await;
        }
        let text = format!(
            "Restored the backup of {} made {}: {} hosts, {} agents.\nWhat it replaced is kept in {}.",
            restored.backup.box_name,
            format::local_time(&restored.backup.made),
            restored.hosts,
            restored.agents,
            backup::replaced(self.core.folder()).display()
        );
        self.out.data(&restored, |_| text).await
    }
}

/// The first line of standard input, and the rest of it.
async fn passphrase(file: &Path, io: &mut Io, usage: &str) -> anyhow::Result<(String, impl Read + use<>)> {
    if file != Path::new(STREAM) || io.on_screen {
        let problem = match io.on_screen {
            true => "A backup cannot pass through a terminal.".into(),
            false => format!("The box cannot reach your file {}.", quoted(&file.to_string_lossy())),
        };
        Code::BadArgument.refuse(problem, format!("Use: {usage}"))?;
    }
    let mut input = BufReader::new(Incoming { input: io.take_input(), bytes: Bytes::new() });
    tokio::task::spawn_blocking(move || {
        let mut line = Vec::new();
        input.by_ref().take(SECRET_BYTES as u64 + 1).read_until(b'\n', &mut line)?;
        if line.len() > SECRET_BYTES || line.starts_with(b"age-encryption.org/") {
            Code::BadArgument.refuse(
                "The first line is no passphrase.",
                "Send one of up to 16 KiB on a line of its own.",
            )?;
        }
        Ok((super::io::line_of_text(&line)?, input))
    })
    .await?
}

/// Standard input, for a thread outside the runtime.
struct Incoming {
    input: mpsc::Receiver<Input>,
    bytes: Bytes,
}

impl Read for Incoming {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.bytes.is_empty() {
            match self.input.blocking_recv() {
                Some(Input::Bytes(bytes)) => self.bytes = bytes.into(),
                Some(Input::Resize { .. }) => {}
                Some(Input::End) => self.input.close(),
                None => break,
            }
        }
        (&mut self.bytes).reader().read(buffer)
    }
}
