//! The wall clock, which a Pi does not have at boot. Use it to label things, never to order or time them.

use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Milliseconds since the Unix epoch, as the box believes them to be.
pub fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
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
