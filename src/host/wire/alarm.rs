//! A sleep that ends on time. The runtime's own end up to 2 ms late, which is much beside a gap of 5 ms.

use std::io;
use std::time::Duration;

use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create, timerfd_settime,
};
use tokio::net::unix::pipe::Receiver;
use tokio::time::{Instant, sleep_until};

/// The runtime rounds up to a millisecond twice: the deadline, and then the wait for it.
const COARSE: Duration = Duration::from_millis(2);

/// Cancel-safe. Only the last stretch takes a timer of the kernel's, so a sleep that is cut short costs none.
pub async fn at(deadline: Instant) {
    sleep_until(deadline.checked_sub(COARSE).unwrap_or(deadline)).await;
    let left = deadline.saturating_duration_since(Instant::now());
    if !left.is_zero() && after(left).await.is_err() {
        sleep_until(deadline).await;
    }
}

async fn after(span: Duration) -> io::Result<()> {
    let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK)?;
    let it_value = span.try_into().map_err(io::Error::other)?;
    let once = Itimerspec { it_interval: Timespec::default(), it_value };
    timerfd_settime(&timer, TimerfdTimerFlags::empty(), &once)?;
    Receiver::from_owned_fd_unchecked(timer)?.readable().await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn it_never_rings_early() {
        for micros in (0..6000).step_by(250) {
            let deadline = Instant::now() + Duration::from_micros(micros);
            at(deadline).await;
            assert!(Instant::now() >= deadline);
        }
    }
}
