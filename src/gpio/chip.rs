//! Real lines, through the kernel's GPIO character device.

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use gpiocdev::line::{Bias, Direction, EdgeDetection, Info, Value};
use gpiocdev::request::Builder;
use gpiocdev::{Chip, Request};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

use super::{CONSUMER, GpioError};

/// Labels of the chip behind the 40-pin header: Pi 5, Pi 4, and all earlier boards. Chip numbers
/// differ between kernels, so they are no guide.
const HEADER_LABELS: [&str; 3] = ["pinctrl-rp1", "pinctrl-bcm2711", "pinctrl-bcm2835"];

#[derive(Debug)]
pub(super) struct Output {
    request: Request,
    line: u32,
}

impl Output {
    pub fn claim(chip: Option<&str>, line: u32, high: bool) -> Result<Output, GpioError> {
        let request = claim(chip, line, |request| request.as_output(high.into()))?;
        Ok(Output { request, line })
    }

    pub fn set(&self, high: bool) -> Result<(), GpioError> {
        self.request.set_value(self.line, high.into()).map_err(|cause| failed(self.line, cause))
    }
}

#[derive(Debug)]
pub(super) struct Input {
    request: Request,
    /// Registered at the first wait, so that a line can be claimed outside a runtime.
    events: Option<pipe::Receiver>,
    line: u32,
}

impl Input {
    pub fn claim(chip: Option<&str>, line: u32) -> Result<Input, GpioError> {
        let request = claim(chip, line, |request| {
            request.as_input().with_bias(Bias::PullUp).with_edge_detection(EdgeDetection::BothEdges)
        })?;
        Ok(Input { request, events: None, line })
    }

    pub fn pressed(&self) -> Result<bool, GpioError> {
        Ok(self.request.value(self.line).map_err(|cause| failed(self.line, cause))? == Value::Inactive)
    }

    pub async fn edges(&mut self) -> Result<(), GpioError> {
        self.take_events().await.map_err(|cause| failed(self.line, cause))
    }

    /// Reads the kernel's events as a plain stream: gpiocdev's own async reader spins on a spurious wake-up.
    async fn take_events(&mut self) -> io::Result<()> {
        let events = match &mut self.events {
            Some(events) => events,
            None => {
                let fd = self.request.as_fd().try_clone_to_owned()?;
                rustix::io::ioctl_fionbio(&fd, true)?;
                self.events.insert(pipe::Receiver::from_owned_fd_unchecked(fd)?)
            }
        };
        // Room for all that the kernel queues for one line.
        match events.read(&mut [0; 16 * 48]).await? {
            0 => Err(ErrorKind::UnexpectedEof.into()),
            _ => Ok(()),
        }
    }
}

/// Claims an output at the level that it is driven to, by firmware or by a kernel that keeps a released
/// line as it was, or else at `idle`. Also says whether it was driven.
pub(super) fn claim_as_found(
    chip: Option<&str>,
    line: u32,
    idle: bool,
) -> Result<(OwnedFd, bool), GpioError> {
    let was_driven = find(chip, line)?.1.direction == Direction::Output;
    let request =
        claim(
            chip,
            line,
            |request| if was_driven { request.as_is() } else { request.as_output(idle.into()) },
        )?;
    if was_driven {
        let keep = |value| request.reconfigure(request.config().with_line(line).as_output(value));
        request.value(line).and_then(keep).map_err(|cause| failed(line, cause))?;
    }
    Ok((request.as_fd().try_clone_to_owned().map_err(|cause| failed(line, cause))?, was_driven))
}

pub(super) fn inspect(chip: Option<&str>, line: u32) -> Result<PathBuf, GpioError> {
    let (path, info) = find(chip, line)?;
    if info.used && info.consumer != CONSUMER { Err(busy(info)) } else { Ok(path) }
}

fn claim(
    wanted: Option<&str>,
    line: u32,
    configure: impl FnOnce(&mut Builder) -> &mut Builder,
) -> Result<Request, GpioError> {
    let (path, info) = find(wanted, line)?;
    configure(Request::builder().on_chip(&path).with_consumer(CONSUMER).with_line(line))
        .request()
        .map_err(|cause| if info.used { busy(info) } else { failed(line, cause) })
}

fn find(wanted: Option<&str>, line: u32) -> Result<(PathBuf, Info), GpioError> {
    let path = locate(wanted, line)?;
    let (chip, info) = open(&path, line)?;
    if line >= info.num_lines {
        return Err(GpioError::NoSuchLine { chip: info.name, line, lines: info.num_lines });
    }
    Ok((path, chip.line_info(line).map_err(|cause| failed(line, cause))?))
}

fn busy(info: Info) -> GpioError {
    let holder = if info.consumer.is_empty() { "the kernel".into() } else { info.consumer };
    GpioError::Busy { line: info.offset, holder }
}

fn open(path: &Path, line: u32) -> Result<(Chip, gpiocdev::chip::Info), GpioError> {
    Chip::from_path(path).and_then(|chip| chip.info().map(|info| (chip, info))).map_err(|cause| match cause {
        gpiocdev::Error::Os(errno)
            if io::Error::from_raw_os_error(errno.0).kind() == ErrorKind::PermissionDenied =>
        {
            GpioError::Permission { chip: path.display().to_string() }
        }
        cause => failed(line, cause),
    })
}

pub(super) fn locate(wanted: Option<&str>, line: u32) -> Result<PathBuf, GpioError> {
    // Joining keeps an absolute path as it is, and turns `gpiochip0` into one.
    if let Some(Ok(path)) = wanted.map(|name| gpiocdev::chip::is_chip(Path::new("/dev").join(name))) {
        return Ok(path);
    }
    let mut chips = Vec::new();
    let mut refusal = None;
    for path in gpiocdev::chip::chips().map_err(|cause| failed(line, cause))? {
        match open(&path, line) {
            Ok((_, info)) => chips.push((path, info.label)),
            Err(error) => refusal = Some(error),
        }
    }
    choose(wanted, &chips, refusal)
}

/// Picks among the chips that opened, given as path and label. `refusal` is why another did not: that
/// one may be the header, so no chip is then taken merely for being the only one.
pub(super) fn choose(
    wanted: Option<&str>,
    chips: &[(PathBuf, String)],
    refusal: Option<GpioError>,
) -> Result<PathBuf, GpioError> {
    let fits = |label: &str| wanted.map_or(HEADER_LABELS.contains(&label), |name| name == label);
    let fitting: Vec<_> = chips.iter().filter(|(_, label)| fits(label)).collect();
    let listed: Vec<_> = chips.iter().map(|(path, label)| format!("{} ({label})", path.display())).collect();
    let found = listed.join(", ");
    match (&fitting[..], refusal, wanted, chips) {
        ([(path, _)], ..) | ([], None, None, [(path, _)]) => Ok(path.clone()),
        ([], Some(refusal), ..) => Err(refusal),
        (.., []) => Err(GpioError::NoChip),
        ([], _, Some(wanted), _) => Err(GpioError::UnknownChip { wanted: wanted.into(), found }),
        _ => Err(GpioError::AmbiguousChip { found }),
    }
}

pub(super) fn failed(line: u32, cause: impl Display) -> GpioError {
    GpioError::Failed { line, cause: cause.to_string() }
}
