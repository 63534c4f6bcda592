//! `backup FILE` and `restore FILE`. The caller opens the file, with the caller's own rights.

use std::fs::File;
use std::io::{self, BufRead, Cursor, IsTerminal, Read};
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, bail};
use portcullis::backup;
use portcullis::limits::SECRET_BYTES;
use portcullis::store::Folder;
use portcullis::text::json;

use super::LOCK_RETRY;
use super::client::{Call, PATIENCE, connect, read_secret};
use crate::cli::Operation;
use crate::cli::backup::{BackupOptions, STREAM};

pub fn back_up(config: &Path, folder: &Folder, options: BackupOptions, as_json: bool) -> anyhow::Result<u8> {
    let BackupOptions { file: path, recordings } = options;
    let call = |stdout| {
        let line = passphrase("Passphrase for the backup")?;
        if io::stdin().is_terminal() && passphrase("The same again")? != line {
            bail!("the two passphrases differ. Nothing was written.");
        }
        let operation = Operation::Backup(BackupOptions { file: STREAM.into(), recordings });
        let arguments = arguments("backup", [("--recordings", recordings), ("--json", as_json)]);
        let call = Call { arguments, input: Box::new(Cursor::new(line)), stdout };
        on_own_thread(|| call.run(config, folder, operation, as_json))
    };
    if path == Path::new(STREAM) {
        if io::stdout().is_terminal() {
            bail!("a backup cannot be shown on a terminal. Name a file.");
        }
        return call(Box::new(io::stdout()));
    }
    if path.exists()
        && !File::open(&path).is_ok_and(|old| {
            old.metadata().is_ok_and(|old| old.is_file() && old.len() == 0)
                || age::Decryptor::new(old).is_ok()
        })
    {
        bail!("{} exists, and is not an earlier backup. Name another file.", path.display());
    }
    let advice = || format!("{} cannot be written", path.display());
    let whole = std::path::absolute(&path)?;
    let new = tempfile::NamedTempFile::new_in(whole.parent().unwrap_or(&whole)).with_context(advice)?;
    let status = call(Box::new(new.as_file().try_clone()?))?;
    if status == 0 {
        new.as_file().sync_all().with_context(advice)?;
        let bytes = new.persist(&path).with_context(advice)?.metadata()?.len();
        match as_json {
            true => println!("{}", json(&serde_json::json!({ "file": path, "bytes": bytes }))),
            false => {
                println!("Wrote {}, {bytes} bytes. Without the passphrase it is no use.", path.display())
            }
        }
    }
    Ok(status)
}

/// Returns once the backup is in force.
pub fn restore(config: &Path, folder: &Folder, path: &Path, as_json: bool) -> anyhow::Result<u8> {
    let file: Box<dyn Read + Send> = match path == Path::new(STREAM) {
        true => Box::new(io::stdin()),
        false => Box::new(File::open(path).with_context(|| format!("{} cannot be read", path.display()))?),
    };
    let input = Box::new(Cursor::new(passphrase("Passphrase of the backup")?).chain(file));
    let call = Call {
        arguments: arguments("restore", [("--json", as_json)]),
        input,
        stdout: Box::new(io::stdout()),
    };
    let was_running = connect(folder)?.is_some();
    let status = call.run(config, folder, Operation::Restore { file: STREAM.into() }, as_json)?;
    let deadline = Instant::now() + 3 * PATIENCE;
    while status == 0 && (backup::is_waiting(folder) || was_running && connect(folder)?.is_none()) {
        if Instant::now() > deadline {
            bail!("the daemon has not come back after the restore. Start it, and see its log.");
        }
        std::thread::sleep(LOCK_RETRY);
    }
    Ok(status)
}

fn arguments<const N: usize>(command: &str, flags: [(&str, bool); N]) -> Vec<String> {
    let flags = flags.into_iter().filter_map(|(flag, given)| given.then_some(flag));
    [command, STREAM].into_iter().chain(flags).map(String::from).collect()
}

/// One line, with its ending.
fn passphrase(prompt: &str) -> anyhow::Result<Vec<u8>> {
    let mut line = Vec::new();
    if io::stdin().is_terminal() {
        line = read_secret(prompt.into())?;
    } else {
        io::stdin().lock().take(SECRET_BYTES as u64 + 1).read_until(b'\n', &mut line)?;
    }
    if !line.ends_with(b"\n") {
        line.push(b'\n');
    }
    Ok(line)
}

/// Without the daemon, the thread that runs a command gives up root, which the file may still need.
fn on_own_thread(work: impl FnOnce() -> anyhow::Result<u8> + Send) -> anyhow::Result<u8> {
    std::thread::scope(|scope| scope.spawn(work).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
