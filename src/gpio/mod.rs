//! GPIO lines, real or simulated, behind one interface.

mod bench;
mod chip;
pub mod header;
mod kept;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use bench::Bench;
use kept::Kept;
pub use kept::RelayLine;

/// The name under which lines are claimed, as `gpioinfo` shows it.
const CONSUMER: &str = "portcullis";

/// How often a line that cannot be claimed is tried again. At boot, udev may not have reached its chip yet.
pub(crate) const RETRY: std::time::Duration = std::time::Duration::from_secs(2);

/// Why a line could not be claimed or used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GpioError {
    #[error("this machine has no GPIO chip; remove the GPIO lines from the config, or try `portcullis demo`")]
    NoChip,
    #[error("no GPIO chip is called {wanted:?}; name one of these in the config: {found}")]
    UnknownChip { wanted: String, found: String },
    #[error("cannot tell which GPIO chip has the header pins; name one of these in the config: {found}")]
    AmbiguousChip { found: String },
    #[error("no permission to open {chip}; add the daemon's user to the group that owns it (usually `gpio`)")]
    Permission { chip: String },
    #[error("{chip} has {lines} lines, so there is no line {line}; use BCM numbers, not header pin numbers")]
    NoSuchLine { chip: String, line: u32, lines: u32 },
    #[error("GPIO line {line} is held by {holder:?}; stop that program or overlay, or use another line")]
    Busy { line: u32, holder: String },
    #[error("GPIO line {line} failed: {cause}; see the kernel's log (`dmesg`)")]
    Failed { line: u32, cause: String },
}

/// A source of lines. Nothing is opened until a line is claimed.
#[derive(Clone, Debug)]
pub struct Gpio {
    source: Source,
    kept: Kept,
}

#[derive(Clone, Debug)]
enum Source {
    Chip(Option<Arc<str>>),
    Simulated(Bench),
}

impl Gpio {
    /// The chip with this path, name or label. By default, a Pi's header chip, or else the only chip.
    pub fn chip(chip: Option<&str>) -> Gpio {
        Gpio { source: Source::Chip(chip.map(|name| name.trim().into())), kept: Kept::new() }
    }

    /// Lines that exist only in this process, and the bench at their far end.
    pub fn simulated() -> (Gpio, Bench) {
        let bench = Bench::new();
        (Gpio { source: Source::Simulated(bench.clone()), kept: Kept::new() }, bench)
    }

    pub fn is_simulated(&self) -> bool {
        matches!(self.source, Source::Simulated(_))
    }

    /// Claims a line together with its level, so that it never shows the other one.
    pub fn output(&self, line: u32, high: bool) -> Result<Output, GpioError> {
        self.let_go(line);
        Ok(Output(match &self.source {
            Source::Chip(name) => Line::Real(chip::Output::claim(name.as_deref(), line, high)?),
            Source::Simulated(bench) => Line::Simulated(bench.claim_output(line, high)?),
        }))
    }

    /// The chip on which a line could be claimed, or is held by this program already. It claims nothing.
    pub fn inspect(&self, line: u32) -> Result<std::path::PathBuf, GpioError> {
        match &self.source {
            Source::Chip(name) => chip::inspect(name.as_deref(), line),
            Source::Simulated(_) => Err(GpioError::NoChip),
        }
    }

    /// Claims a line for a button wired to ground: pulled up, and low while pressed.
    pub fn button(&self, line: u32) -> Result<Input, GpioError> {
        self.let_go(line);
        Ok(Input(match &self.source {
            Source::Chip(name) => Line::Real(chip::Input::claim(name.as_deref(), line)?),
            Source::Simulated(bench) => Line::Simulated(bench.claim_input(line)?),
        }))
    }
}

#[derive(Debug)]
enum Line<R, S> {
    Real(R),
    Simulated(S),
}

/// A driven line. Dropping it releases the line and writes nothing: a mainline kernel then stops
/// driving it, as the bench does, while a Raspberry Pi OS kernel keeps the last level.
#[derive(Debug)]
pub struct Output(Line<chip::Output, bench::Claim>);

impl Output {
    pub fn set(&mut self, high: bool) -> Result<(), GpioError> {
        match &self.0 {
            Line::Real(output) => output.set(high),
            Line::Simulated(claim) => {
                claim.drive(Some(high));
                Ok(())
            }
        }
    }
}

/// A button's line, not debounced.
#[derive(Debug)]
pub struct Input(Line<chip::Input, bench::Input>);

impl Input {
    pub fn pressed(&self) -> Result<bool, GpioError> {
        match &self.0 {
            Line::Real(input) => input.pressed(),
            Line::Simulated(input) => Ok(input.pressed()),
        }
    }

    /// Waits for one or more edges, and says whether the button is pressed after them. After a spike
    /// that is the same level as before. Cancel-safe.
    pub async fn changed(&mut self) -> Result<bool, GpioError> {
        match &mut self.0 {
            Line::Real(input) => input.edges().await?,
            Line::Simulated(input) => input.edges().await,
        }
        self.pressed()
    }
}
