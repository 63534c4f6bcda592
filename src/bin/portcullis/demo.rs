//! `demo`: the real daemon on loopback, in front of simulated devices on real PTYs.

use std::collections::HashSet;
use std::net::TcpListener;
use std::path::Path;

use anyhow::Context;
use portcullis::config::Config;
use portcullis::identity::{Person, Role};
use portcullis::ops::UserChange;
use portcullis::text::{json, new_secret, visible, word};
use portcullis::{Core, sim};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::signal::unix::{SignalKind, signal};

use crate::cli::requests::card;
use crate::serve::{Daemon, StopSignals};
use crate::{snippets, ssh};

const POWER_LINE: u32 = 23;
const RESET_LINE: u32 = 24;

pub async fn run(as_json: bool) -> anyhow::Result<()> {
    let (mut stop, mut hangup) = (StopSignals::new()?, signal(SignalKind::hangup())?);
    let dir = tempfile::Builder::new().prefix("portcullis-demo-").tempdir()?;
    let config_file = dir.path().join("portcullis.toml");
    // The usual port if it is free, so that a client's set-up changes as little as it can between runs.
    let port = if TcpListener::bind("127.0.0.1:8787").is_ok() { 8787 } else { 0 };
    std::fs::write(
        &config_file,
        format!(include_str!("demo.toml"), port = port, power = POWER_LINE, reset = RESET_LINE),
    )?;
    let mut devices = Vec::new();
    let prepare = |core: &Core| plug_in(core, dir.path()).map(|plugged| devices = plugged);
    let (daemon, tasks) = Daemon::start(Config::load(&config_file)?, prepare).await?;
    let tour = tour(&daemon, dir.path(), &config_file, as_json);
    let result = tokio::select! {
        result = tour => result,
        () = stop.received() => Ok(()),
        _ = hangup.recv() => Ok(()),
    };
    daemon.stop(tasks).await;
    result
}

fn plug_in(core: &Core, dir: &Path) -> anyhow::Result<Vec<sim::Device>> {
    let bench = core.bench().context("the demo's GPIO is not simulated")?;
    let devices = [
        ("core-sw1", sim::switch("core-sw1")?),
        ("board1", sim::board("board1", bench, POWER_LINE, RESET_LINE)?),
    ];
    let link = |(name, device): (&str, sim::Device)| {
        std::os::unix::fs::symlink(device.path(), dir.join(name))?;
        Ok(device)
    };
    devices.into_iter().map(link).collect()
}

/// Adds an admin, and returns the end of the link that signs in as them.
async fn add_visitor(core: &Core, person: &Person) -> anyhow::Result<String> {
    let password = new_secret()?;
    let admin =
        UserChange { role: Some(Role::Admin), password: Some(password.clone()), ..UserChange::default() };
    core.add_user(person, "you", admin).await?;
    Ok(format!("#/demo/you/{password}"))
}

async fn tour(daemon: &Daemon, dir: &Path, config_file: &Path, as_json: bool) -> anyhow::Result<()> {
    let core = &daemon.core;
    let person = core.local_person(rustix::process::geteuid().as_raw());
    core.consoles_online().await;
    let token = core.add_agent(&person, "demo", Vec::new()).await?.token;
    let ssh_config = ssh::demo::add_guest(daemon, &person, dir).await?;
    let site = daemon.listen.http.context("the demo has no listener")?;
    let (url, page) =
        (format!("http://{site}/mcp"), format!("http://{site}/{}", add_visitor(core, &person).await?));
    if as_json {
        println!(
            "{}",
            json(
                &serde_json::json!({ "url": url, "page": page, "token": token, "config": config_file, "ssh_config": ssh_config })
            )
        );
    } else {
        let setup: String =
            snippets::setup(&url, &token, None).iter().take(1).map(ToString::to_string).collect();
        let quoted = |path: &Path| shlex::try_quote(&path.to_string_lossy()).map(|word| word.into_owned());
        let cli = format!("{} --config {}", quoted(&std::env::current_exe()?)?, quoted(config_file)?);
        print!(
            include_str!("demo.txt"),
            url = url,
            page = page,
            token = token,
            setup = setup,
            cli = cli,
            ssh_config = quoted(&ssh_config)?
        );
    }
    narrate(core, &person, as_json).await
}

/// Shows each request as it comes and goes, and takes Enter for a press of the button.
async fn narrate(core: &Core, person: &Person, quiet: bool) -> anyhow::Result<()> {
    let say = |text: String| (!quiet).then(|| println!("{text}"));
    let (mut keyboard, mut pulse) = (BufReader::new(tokio::io::stdin()).lines(), core.pulse());
    let (mut shown, mut armed, mut has_keyboard) = (HashSet::new(), None, true);
    loop {
        let pending = core.requests(person).await?;
        for request in pending.iter().filter(|request| shown.insert(request.request_id.clone())) {
            say(format!("\n{}", card(request).trim_end()));
        }
        for id in shown.clone().iter().filter(|id| !pending.iter().any(|request| request.request_id == **id))
        {
            let result = core.request(person, id, 0).await?;
            if !result.status.is_live() {
                say(format!(
                    "{id} is {}. {}",
                    word(&result.status),
                    visible(result.next.as_deref().unwrap_or_default())
                ));
                shown.remove(id);
            }
        }
        let now_armed =
            pending.iter().find(|request| request.armed).map(|request| request.request_id.clone());
        if let Some(id) = now_armed.as_ref().filter(|_| now_armed != armed) {
            say(format!("{id} is armed. Enter holds the button; d and Enter holds the deny button."));
        }
        armed = now_armed;
        tokio::select! {
            _ = pulse.changed() => {}
            line = keyboard.next_line(), if has_keyboard => match (line.ok().flatten(), pending.first()) {
                (None, _) => has_keyboard = false,
                (Some(_), None) => drop(say("No request is waiting.".into())),
                (Some(_), Some(oldest)) if armed.is_none() => drop(core.arm(person, vec![oldest.request_id.clone()], None).await),
                (Some(line), Some(_)) => core.press_simulated(person, !line.trim().is_empty()).await?,
            },
        }
    }
}
