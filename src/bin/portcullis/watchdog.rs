//! Tells systemd that the daemon is alive, for as long as it really is.

use portcullis::Core;
use sd_notify::NotifyState;

/// Each beat takes the runtime's timers, a worker, and an answer from the gate's thread. What the gate
/// answers does not matter: a restart would not empty a full disk, and would cut people's consoles.
pub async fn feed(core: Core) {
    let Some(deadline) = sd_notify::watchdog_enabled() else { return std::future::pending().await };
    loop {
        core.is_healthy().await;
        let _ = sd_notify::notify(&[NotifyState::Watchdog]);
        tokio::time::sleep(deadline / 4).await;
    }
}
