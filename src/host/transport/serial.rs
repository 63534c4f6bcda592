//! A serial port. Opening, closing and line controls can block in the driver, so each runs on a thread
//! of its own.

mod stream;

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use rustix::termios::{self, ControlModes, OptionalActions};
use tokio::task::spawn_blocking;
use tokio_serial::{ClearBuffer, DataBits, ErrorKind, SerialPort, StopBits};

use self::stream::Stream;
use super::{Control, Link};
use crate::config::{FlowControl, Parity, Serial};
use crate::dialect::reader::Timing;

/// How long a line may take no bytes, beyond the time that a full kernel buffer needs to drain.
const STALL: Duration = Duration::from_secs(5);
const KERNEL_BUFFER: u32 = 4096;

trait Tty: SerialPort + AsRawFd {}

impl<T: SerialPort + AsRawFd> Tty for T {}

pub struct Port {
    /// `None` only while dropping.
    stream: Option<Stream>,
    /// A second handle, so that a blocked control never holds up reading.
    controls: Arc<Mutex<dyn Tty>>,
    settings: Serial,
    baud: AtomicU32,
    latency: Duration,
}

impl Port {
    pub async fn open(settings: Serial) -> Result<Self, String> {
        let path = settings.path.display().to_string();
        let opened =
            spawn_blocking(move || Self::open_blocking(settings)).await.map_err(|e| e.to_string())?;
        opened.map_err(|error| match error.kind {
            ErrorKind::Io(io::ErrorKind::NotFound) => format!("{path} is not there; plug its adapter in"),
            ErrorKind::Io(io::ErrorKind::PermissionDenied) => {
                format!("the daemon may not open {path}; add its user to the port's group, usually dialout")
            }
            ErrorKind::NoDevice => format!("{path} is busy ({error}); stop the program that holds it"),
            _ => format!("{path} cannot be opened as a serial port: {error}"),
        })
    }

    fn open_blocking(settings: Serial) -> tokio_serial::Result<Self> {
        let port = tokio_serial::new(settings.path.to_string_lossy(), settings.baud)
            .data_bits(data_bits(settings.data_bits))
            .stop_bits(stop_bits(settings.stop_bits))
            .parity(settings.parity.into())
            .flow_control(settings.flow_control.into())
            .open_native()?;
        if settings.is_pty() {
            // A PTY stays exclusive after a crash of its opener, which would lock the next start out.
            termios::ioctl_tiocnxcl(borrow(&port)).map_err(io::Error::from)?;
        }
        tune(borrow(&port), settings.baud)?;
        Ok(Self {
            stream: Some(Stream::new(borrow(&port).try_clone_to_owned()?)?),
            controls: Arc::new(Mutex::new(port)),
            baud: AtomicU32::new(settings.baud),
            latency: latency(&settings),
            settings,
        })
    }

    fn stream(&self) -> Result<&Stream, String> {
        self.stream.as_ref().ok_or_else(|| "it is being closed".into())
    }

    async fn blocking(
        &self,
        act: impl FnOnce(&mut dyn Tty) -> tokio_serial::Result<()> + Send + 'static,
    ) -> Result<(), String> {
        let controls = self.controls.clone();
        let done = spawn_blocking(move || act(&mut *controls.lock())).await.map_err(|e| e.to_string())?;
        done.map_err(|error| format!("{} does not take that control: {error}", self.settings.path.display()))
    }
}

impl Link for Port {
    fn read<'a>(&'a self, buffer: &'a mut [u8]) -> BoxFuture<'a, Result<usize, String>> {
        Box::pin(async move {
            // An unplugged adapter reads nothing for ever. Held open, it would come back under another name.
            match self.stream()?.read(buffer, self.timing().character).await {
                Ok(size @ 1..) => Ok(size),
                _ => Err(format!("{} has gone; plug its adapter in", self.settings.path.display())),
            }
        })
    }

    fn write<'a>(&'a self, mut bytes: &'a [u8]) -> BoxFuture<'a, Result<(), String>> {
        Box::pin(async move {
            let patience = STALL + self.timing().character * KERNEL_BUFFER;
            while !bytes.is_empty() {
                let write = self.stream()?.write(bytes);
                let Ok(written) = tokio::time::timeout(patience, write).await else {
                    // What is queued must not reach the device whenever it next listens.
                    self.blocking(|port| port.clear(ClearBuffer::Output)).await?;
                    return Err("the line takes no bytes; check its flow control and cable".into());
                };
                bytes = bytes.split_at(written.map_err(|error| format!("the port failed: {error}"))?).1;
            }
            Ok(())
        })
    }

    fn control(&self, control: Control) -> BoxFuture<'_, Result<(), String>> {
        Box::pin(async move {
            self.stream()?.expect_answer();
            self.blocking(move |port| match control {
                Control::Break(length) => {
                    port.set_break()?;
                    std::thread::sleep(length);
                    port.clear_break()
                }
                Control::Dtr(level) => port.write_data_terminal_ready(level),
                Control::Rts(level) => port.write_request_to_send(level),
                Control::Baud(baud) => Ok(tune(borrow(port), baud)?),
                Control::DataBits(bits) => port.set_data_bits(data_bits(bits)),
                Control::Parity(parity) => port.set_parity(parity.into()),
                Control::StopBits(bits) => port.set_stop_bits(stop_bits(bits)),
                Control::Flow(flow) => port.set_flow_control(flow.into()),
            })
            .await?;
            if let Control::Baud(baud) = control {
                self.baud.store(baud, Ordering::Relaxed);
            }
            Ok(())
        })
    }

    fn timing(&self) -> Timing {
        Timing {
            character: self.settings.character_time(self.baud.load(Ordering::Relaxed)),
            latency: self.latency,
        }
    }

    fn has_unread(&self) -> bool {
        self.stream.as_ref().is_some_and(Stream::has_unread)
    }

    fn set_urgent(&self, urgent: bool) {
        self.stream.iter().for_each(|stream| stream.set_urgent(urgent));
    }

    fn baud(&self) -> Option<u32> {
        Some(self.baud.load(Ordering::Relaxed))
    }
}

impl Drop for Port {
    /// The last close waits for queued output to drain, which stuck flow control makes half a minute.
    fn drop(&mut self) {
        let handles = (self.stream.take(), self.controls.clone());
        let _ = std::thread::Builder::new().name("close port".into()).spawn(move || drop(handles));
    }
}

fn data_bits(bits: u8) -> DataBits {
    DataBits::try_from(bits).unwrap_or(DataBits::Eight)
}

fn stop_bits(bits: u8) -> StopBits {
    StopBits::try_from(bits).unwrap_or(StopBits::One)
}

impl From<Parity> for tokio_serial::Parity {
    fn from(parity: Parity) -> Self {
        match parity {
            Parity::None => Self::None,
            Parity::Even => Self::Even,
            Parity::Odd => Self::Odd,
        }
    }
}

impl From<FlowControl> for tokio_serial::FlowControl {
    fn from(flow: FlowControl) -> Self {
        match flow {
            FlowControl::None => Self::None,
            FlowControl::Software => Self::Software,
            FlowControl::Hardware => Self::Hardware,
        }
    }
}

/// Clears HUPCL, so that closing the port or crashing leaves DTR and RTS up: a drop logs some devices
/// out and resets others. Sets a standard rate by its own code, which `stty` and older drivers need.
fn tune(port: BorrowedFd, baud: u32) -> io::Result<()> {
    let mut settings = termios::tcgetattr(port)?;
    settings.set_speed(baud)?;
    settings.control_modes.remove(ControlModes::HUPCL);
    Ok(termios::tcsetattr(port, OptionalActions::Now, &settings)?)
}

/// The serial crates give only a raw descriptor, and no call for HUPCL.
#[allow(unsafe_code)]
fn borrow(port: &dyn Tty) -> BorrowedFd<'_> {
    // SAFETY: a port owns its descriptor, and keeps it open for as long as it is borrowed here.
    unsafe { BorrowedFd::borrow_raw(port.as_raw_fd()) }
}

/// How long a USB adapter may hold received bytes back. Only FTDI chips say; the rest are polled each frame.
fn latency(settings: &Serial) -> Duration {
    let name = settings.real_path().file_name().unwrap_or_default().to_string_lossy().into_owned();
    let timer = std::fs::read_to_string(format!("/sys/class/tty/{name}/device/latency_timer")).ok();
    let usb = name.starts_with("ttyUSB") || name.starts_with("ttyACM");
    Duration::from_millis(timer.and_then(|ms| ms.trim().parse().ok()).unwrap_or(if usb { 4 } else { 0 }))
}
