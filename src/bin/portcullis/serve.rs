//! The daemon: the core, and the listeners in front of it.

use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail};
use portcullis::config::{Config, Listen};
use portcullis::identity::{Person, Role};
use portcullis::store::{Folder, FolderLock};
use portcullis::{Core, backup};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sd_notify::NotifyState;
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::tls::Certificates;
use crate::{control, http, ssh};

/// How long to wait for a command that has the state folder open, or for a daemon that is stopping.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);
/// Four full listeners alone would use up the usual 1024, and leave none for consoles and recordings.
const DESCRIPTORS: u64 = 8192;
/// `EX_TEMPFAIL`, which the unit counts as success.
const RESTART_STATUS: i32 = 75;

/// What a command can reach. Without the daemon there is only the core, not started.
#[derive(Clone)]
pub struct Daemon {
    pub core: Core,
    /// Where the listeners are, or would be.
    pub listen: Listen,
    tls: Option<Certificates>,
    /// Sent when a restore waits for the core to stop. Whoever subscribes must see to that.
    pub restart: watch::Sender<()>,
}

impl Daemon {
    pub fn stopped(core: Core) -> Self {
        Self { listen: core.config().listen.clone(), core, tls: None, restart: watch::Sender::new(()) }
    }

    /// Serves until the tasks are dropped. No console is opened unless every listener can be.
    /// `prepare` runs just before they are.
    pub async fn start(
        config: Config,
        prepare: impl FnOnce(&Core) -> anyhow::Result<()>,
    ) -> anyhow::Result<(Self, JoinSet<()>)> {
        let folder = Folder::new(&config.state_dir);
        let lock = lock(&folder).await?;
        config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let mut listen = config.listen.clone();
        let (https, http) = (bind("https", &mut listen.https).await?, bind("http", &mut listen.http).await?);
        let ssh = bind("ssh", &mut listen.ssh).await?;
        let open = |_| Certificates::open(&folder, listen.own_certificate(), &listen.names);
        let tls = listen.https.map(open).transpose()?;
        let control = control::listen(&folder)?;
        let daemon = Self { core: Core::open(lock, config)?, listen, tls, restart: watch::Sender::new(()) };
        prepare(&daemon.core)?;
        daemon.core.start().await?;
        let mut tasks = JoinSet::new();
        tasks.spawn(control::serve(control, daemon.clone()));
        for (listener, tls) in [(https, daemon.tls.clone()), (http, None)] {
            if let Some(listener) = listener {
                tasks.spawn(http::serve(listener, tls, daemon.core.clone()));
            }
        }
        if let Some(listener) = ssh {
            tasks.spawn(ssh::serve(listener, daemon.core.ssh_host_key()?, daemon.clone()));
        }
        Ok((daemon, tasks))
    }

    /// Reads the config again, and returns its warnings. After an error the old one stays in force.
    pub async fn reload(&self, by: Option<&Person>) -> anyhow::Result<Vec<String>> {
        by.map(|person| person.must_be_everywhere(Role::Admin)).transpose()?;
        let old = self.core.config();
        let config = Config::load(&old.path)?;
        let mut warnings: Vec<_> = config.warnings.iter().map(ToString::to_string).collect();
        let addresses = |listen: &Listen| (listen.https, listen.http, listen.ssh);
        if addresses(&config.listen) != addresses(&old.listen) {
            warnings.push("The addresses in [listen] change only when the daemon restarts.".into());
        }
        let listen = config.listen.clone();
        crate::setup::check_own_certificate(&listen)?;
        self.core.reload(by, config).await?;
        if let Some(Err(error)) =
            self.tls.as_ref().map(|tls| tls.reload(listen.own_certificate(), &listen.names))
        {
            warnings.push(format!("The old certificate stays in use: {error:#}"));
        }
        Ok(warnings)
    }

    pub async fn stop(self, mut tasks: JoinSet<()>) {
        self.core.stop().await;
        tasks.shutdown().await;
        let _ = std::fs::remove_file(self.core.folder().socket());
        self.core.settle().await;
    }
}

pub async fn run(config: &Path) -> anyhow::Result<()> {
    let (mut stop, mut hangup) = (StopSignals::new()?, signal(SignalKind::hangup())?);
    allow_descriptors();
    #[cfg(target_env = "gnu")]
    return_large_blocks();
    let folder = Folder::new(Config::state_dir_of(config)?);
    if backup::is_waiting(&folder) {
        backup::take_up(&lock(&folder).await?, config).context("the restore cannot be finished")?;
    }
    let (daemon, mut tasks) = Daemon::start(Config::load(config)?, |_| Ok(())).await?;
    let mut restart = daemon.restart.subscribe();
    tasks.spawn(crate::watchdog::feed(daemon.core.clone()));
    for (scheme, address) in [("https", daemon.listen.https), ("http", daemon.listen.http)] {
        address.inspect(|address| tracing::info!("serving {scheme}://{address}"));
    }
    let owner = daemon.core.local_person(rustix::process::geteuid().as_raw());
    for link in crate::web::setup_links(&daemon, &owner).unwrap_or_default() {
        tracing::info!("this box has no admin yet; make one at {link}");
    }
    let _ = sd_notify::notify(&[NotifyState::Ready]);
    let result = loop {
        tokio::select! {
            () = stop.received() => break Ok(()),
            _ = restart.changed() => break Ok(()),
            _ = tasks.join_next() => break Err(anyhow::anyhow!("a listener has failed")),
            _ = hangup.recv() => match daemon.reload(None).await {
                Ok(warnings) => warnings.iter().for_each(|warning| tracing::warn!("{warning}")),
                Err(error) => tracing::error!("reload refused, and the old config stays in force: {error:#}"),
            },
        }
    };
    let _ = sd_notify::notify(&[NotifyState::Stopping]);
    daemon.stop(tasks).await;
    if backup::is_waiting(&folder) {
        return Err(start_again()).context("the restore is finished when the daemon next starts");
    }
    result
}

fn allow_descriptors() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.map_or(DESCRIPTORS, |maximum| maximum.min(DESCRIPTORS));
    let current = current.map(|current| current.max(wanted));
    let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
}

/// Left to itself, glibc keeps blocks as large as the largest freed so far, in each of eight arenas for each
/// core. Checking a password takes 19 MiB, so sign-ins alone would come to hold 600 MiB on a Pi.
#[cfg(target_env = "gnu")]
#[allow(unsafe_code)]
fn return_large_blocks() {
    use std::ffi::c_int;
    const M_TRIM_THRESHOLD: c_int = -1;
    const M_MMAP_THRESHOLD: c_int = -3;
    // SAFETY: this is the declaration in <malloc.h>. The call takes the allocator's lock, and checks its values.
    unsafe extern "C" {
        safe fn mallopt(parameter: c_int, value: c_int) -> c_int;
    }
    mallopt(M_MMAP_THRESHOLD, 1 << 20);
    mallopt(M_TRIM_THRESHOLD, 2 << 20);
}

/// Under systemd that is left to it, as it hands the relays' lines to the next process.
fn start_again() -> std::io::Error {
    if std::env::var_os("NOTIFY_SOCKET").is_some() {
        std::process::exit(RESTART_STATUS);
    }
    match std::env::current_exe() {
        Ok(program) => std::process::Command::new(program).args(std::env::args_os().skip(1)).exec(),
        Err(error) => error,
    }
}

/// SIGTERM and SIGINT, caught from the moment this is made.
pub struct StopSignals(Signal, Signal);

impl StopSignals {
    pub fn new() -> std::io::Result<Self> {
        Ok(Self(signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?))
    }

    pub async fn received(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
        }
    }
}

async fn lock(folder: &Folder) -> anyhow::Result<FolderLock> {
    let (path, deadline) = (folder.path().display(), tokio::time::Instant::now() + LOCK_PATIENCE);
    loop {
        let advice =
            || format!("the state folder {path} cannot be used. Check its owner, or set `state_dir`");
        match folder.try_lock().with_context(advice)? {
            Some(lock) => return Ok(lock),
            None if tokio::time::Instant::now() < deadline => tokio::time::sleep(control::LOCK_RETRY).await,
            None => bail!("another portcullis is already running on {path}. Stop it first."),
        }
    }
}

/// Writes back the address that was bound, which differs for port 0.
async fn bind(key: &str, address: &mut Option<SocketAddr>) -> anyhow::Result<Option<TcpListener>> {
    let Some(wanted) = *address else { return Ok(None) };
    let advice = || format!("cannot listen on {wanted}. Stop what uses it, or change `{key}` in [listen]");
    let listener = TcpListener::bind(wanted).await.with_context(advice)?;
    *address = Some(listener.local_addr()?);
    Ok(Some(listener))
}
