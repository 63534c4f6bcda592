//! `init` and `check`, which need no daemon.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use portcullis::adapters::System;
use portcullis::config::{self, Config, Endpoint};
use portcullis::text::{counted, json};
use serde_json::json;

#[derive(clap::Args)]
pub struct InitOptions {
    /// Where the daemon keeps its state [default: /var/lib/portcullis for the default config, else beside it]
    #[arg(long, value_name = "FOLDER")]
    state_dir: Option<PathBuf>,
}

pub fn init(path: &Path, options: InitOptions, as_json: bool) -> anyhow::Result<()> {
    let usual = if path == Path::new(config::DEFAULT_PATH) { config::DEFAULT_STATE_DIR } else { "state" };
    let state_dir = options.state_dir.map(std::path::absolute).transpose()?.unwrap_or(usual.into());
    let adapters: Vec<_> = System::default().adapters().into_iter().map(|adapter| adapter.path).collect();
    let advice =
        || format!("{} cannot be written. Use sudo, or name another file with --config", path.display());
    std::fs::create_dir_all(path.parent().unwrap_or(path)).with_context(advice)?;
    match std::fs::File::create_new(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("{} exists already, and is left as it is. Edit it, or move it away first.", path.display())
        }
        file => file.with_context(advice)?.write_all(config::template(&state_dir, &adapters).as_bytes())?,
    }
    if as_json {
        println!("{}", json(&json!({ "config": path, "adapters": adapters })));
    } else {
        let next = match adapters.len() {
            0 => "No USB-serial adapter is plugged in, so it has no host yet. Add one".to_owned(),
            count => {
                format!("It has {}, one for each adapter. Check the names and rates", counted(count, "host"))
            }
        };
        println!("Wrote {}.\n{next}, then run `portcullis check` and `portcullis serve`.", path.display());
    }
    Ok(())
}

pub fn check_own_certificate(listen: &config::Listen) -> anyhow::Result<()> {
    crate::tls::check(listen.own_certificate())
}

pub fn check(path: &Path, as_json: bool) -> anyhow::Result<()> {
    let config = Config::load(path)?;
    check_own_certificate(&config.listen)?;
    let missing = config.hosts.values().filter_map(|host| match &host.endpoint {
        Endpoint::Serial(serial) => (!serial.path.exists()).then(|| {
            format!("{} is not there, so {} will be offline until it is.", serial.path.display(), host.name)
        }),
        _ => None,
    });
    let warnings: Vec<_> = config.warnings.iter().map(ToString::to_string).chain(missing).collect();
    if as_json {
        let hosts: Vec<_> = config.hosts.keys().collect();
        println!(
            "{}",
            json(&json!({ "ok": true, "hosts": hosts, "rules": config.rules, "warnings": warnings }))
        );
        return Ok(());
    }
    warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    println!("{} is valid: {}.", path.display(), config.summary());
    Ok(())
}
