//! A TCP connection to a device.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use rustix::net::sockopt;
use tokio::net::{TcpStream, lookup_host};

use super::{Failure, Phase};
use crate::config::Address;
use crate::dialect::reader::Timing;

/// A device that loses power closes nothing. It is found out after this much silence and three probes.
const KEEPALIVE: Duration = Duration::from_secs(10);
/// A slower connect had a packet sent again, and says nothing about the path.
const LONGEST_ROUND_TRIP: Duration = Duration::from_millis(250);

/// Ends the connection when dropped, whoever holds its stream.
pub(super) struct Socket {
    handle: std::net::TcpStream,
    round_trip: Duration,
}

impl Socket {
    pub async fn connect(address: &Address) -> Result<(Self, TcpStream), Failure> {
        let resolve = async {
            lookup_host((address.host.as_str(), address.port)).await.map_err(|_| {
                Phase::Resolve.failed("its name is not found; give its IP address, which needs no DNS")
            })
        };
        let places: Vec<_> = Phase::Resolve.within(resolve).await?.collect();
        // Each address of a name gets its share of the time, so a dead one does not hide the rest.
        let share = Phase::Connect.deadline() / u32::try_from(places.len().max(1)).unwrap_or(u32::MAX);
        let mut attempts = std::pin::pin!(stream::iter(places).then(|place| async move {
            let began = Instant::now();
            let stream = tokio::time::timeout(share, TcpStream::connect(place)).await??;
            Ok::<_, io::Error>((Self::around(&stream, began.elapsed())?, stream))
        }));
        let mut error = io::Error::from(ErrorKind::AddrNotAvailable);
        while let Some(attempt) = attempts.next().await {
            match attempt {
                Ok(connected) => return Ok(connected),
                Err(latest) => error = latest,
            }
        }
        Err(match error.kind() {
            ErrorKind::TimedOut => Phase::Connect.timed_out(),
            ErrorKind::ConnectionRefused => {
                Phase::Connect.failed("it refused the connection; check the port, and that the service is on")
            }
            _ => Phase::Connect.failed(format!("it cannot be reached ({error}); check the network")),
        })
    }

    fn around(stream: &TcpStream, took: Duration) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        // Telnet's Synch is urgent data. Taken out of the stream, it would leave half a command behind.
        sockopt::set_socket_oobinline(stream, true)?;
        sockopt::set_socket_keepalive(stream, true)?;
        sockopt::set_tcp_keepidle(stream, KEEPALIVE)?;
        sockopt::set_tcp_keepintvl(stream, KEEPALIVE)?;
        sockopt::set_tcp_keepcnt(stream, 3)?;
        // Keep-alives pause while something waits to be acknowledged.
        sockopt::set_tcp_user_timeout(stream, KEEPALIVE.as_millis() as u32 * 4)?;
        let handle = rustix::io::fcntl_dupfd_cloexec(stream, 0)?.into();
        Ok(Self { handle, round_trip: took.min(LONGEST_ROUND_TRIP) })
    }

    /// A device may hold small writes back until the last is acknowledged, which takes a round trip.
    pub fn timing(&self) -> Timing {
        Timing { character: Duration::ZERO, latency: self.round_trip }
    }

    /// Spares such a device the 40 ms for which Linux delays an acknowledgement. The kernel forgets it often.
    pub fn acknowledge(&self) {
        let _ = sockopt::set_tcp_quickack(&self.handle, true);
    }

    pub fn has_unread(&self) -> bool {
        rustix::io::ioctl_fionread(&self.handle).is_ok_and(|count| count > 0)
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let _ = self.handle.shutdown(std::net::Shutdown::Both);
    }
}
