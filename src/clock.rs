//! The wall clock, which a Pi does not have at boot. Use it to label things, never to order or time them.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::LazyLock;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// The wall clock less the uptime, as last seen. It changes only when the clock is set.
static SKEW: AtomicI64 = AtomicI64::new(i64::MAX);
/// The latest jumps forward in this process: the uptime at which each was seen, and the skew before it.
static JUMPS: Mutex<VecDeque<(i64, i64)>> = Mutex::new(VecDeque::new());
const MOST_JUMPS: usize = 64;
const LEAST_JUMP_MS: u64 = 2000;

/// Milliseconds since the Unix epoch, as the box believes them to be.
pub fn now_ms() -> i64 {
    let (now, uptime) = (jiff::Timestamp::now().as_millisecond(), uptime_ms());
    if SKEW.load(Relaxed).abs_diff(now - uptime) >= LEAST_JUMP_MS {
        let mut jumps = JUMPS.lock();
        let before = SKEW.swap(now - uptime, Relaxed);
        if before < now - uptime {
            jumps.push_front((uptime, before));
            jumps.truncate(MOST_JUMPS);
        }
    }
    now
}

/// The earliest time with which anything since `moment_ms` can have been labelled. It is earlier than that
/// moment if the clock has been put forward since, as it is when a Pi first reaches the network.
pub fn earliest_label_since(moment_ms: i64) -> i64 {
    let uptime_then = moment_ms - (now_ms() - uptime_ms());
    let jumps = JUMPS.lock();
    let since = jumps.iter().filter(|(seen, _)| *seen > uptime_then);
    since.map(|(_, skew)| uptime_then + skew).fold(moment_ms, i64::min)
}

/// Whether systemd-timesyncd has set the clock from the network since boot.
///
/// Under any other time daemon this is false, which only means that the time is not vouched for.
pub fn synchronised() -> bool {
    Path::new("/run/systemd/timesync/synchronized").exists()
}

/// Milliseconds since the kernel started. It never jumps, and every process sees the same value.
pub fn uptime_ms() -> i64 {
    let uptime = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
    uptime.tv_sec * 1000 + uptime.tv_nsec / 1_000_000
}

/// Names this run of the kernel, and so the scale on which `uptime_ms` counts.
pub fn boot_id() -> &'static str {
    static ID: LazyLock<String> = LazyLock::new(|| {
        let id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        id.chars().filter(char::is_ascii_hexdigit).take(12).collect()
    });
    &ID
}

/// A stored deadline. Within one boot it is exact, whatever the wall clock does.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deadline {
    boot: String,
    uptime_ms: i64,
    wall_ms: i64,
}

impl Deadline {
    pub fn after(span: Duration) -> Self {
        let ms = i64::try_from(span.as_millis()).unwrap_or_default();
        Self { boot: boot_id().into(), uptime_ms: uptime_ms() + ms, wall_ms: now_ms() + ms }
    }

    /// The time left, unless the box has rebooted since.
    pub fn left(&self) -> Option<Duration> {
        (self.boot == boot_id()).then(|| from_ms(self.uptime_ms - uptime_ms()))
    }

    /// The time left as far as the wall clock knows.
    pub fn left_by_wall_clock(&self) -> Duration {
        from_ms(self.wall_ms - now_ms())
    }
}

fn from_ms(ms: i64) -> Duration {
    Duration::from_millis(ms.try_into().unwrap_or_default())
}
