//! A console as an RFC 2217 serial port, under a person's lease.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use portcullis::config::{Endpoint, FlowControl, Parity, Serial};
use portcullis::host::transport::Control;
use portcullis::identity::{Person, Role};
use portcullis::ops::{AttachOptions, Attachment, ConsoleEvent, Keyboard, Standing, StartAt, Viewer};
use portcullis::telnet::{BREAK, ComPort, Event, Telnet, control};
use portcullis::{Core, Result};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// Devices ignore a shorter BREAK.
const SHORTEST_BREAK: Duration = Duration::from_millis(250);
const LONGEST_BREAK: Duration = Duration::from_secs(5);

pub struct Port {
    viewer: Viewer,
    line: Line,
}

/// The line's settings, as RFC 2217 names them.
struct Line {
    keyboard: Keyboard,
    /// `None` for a console that is not serial, which agrees to any setting, as none would mean anything.
    framing: Option<Framing>,
    /// A PTY or a network session has no DTR or RTS, and agrees to either level.
    has_wires: bool,
    first_baud: Option<u32>,
    dtr: bool,
    rts: bool,
    break_began: Option<Instant>,
}

#[derive(Clone, Copy)]
struct Framing {
    data_bits: u8,
    parity: u8,
    stop_bits: u8,
    flow: u8,
}

impl Framing {
    fn of<Path>(serial: &Serial<Path>) -> Self {
        let parity = match serial.parity {
            Parity::None => 1,
            Parity::Odd => 2,
            Parity::Even => 3,
        };
        let flow = match serial.flow_control {
            FlowControl::None => control::FLOW_NONE,
            FlowControl::Software => control::FLOW_SOFTWARE,
            FlowControl::Hardware => control::FLOW_HARDWARE,
        };
        Self { data_bits: serial.data_bits, parity, stop_bits: serial.stop_bits, flow }
    }
}

impl Port {
    /// Takes the console only if it is free. On a protected host it waits for the button.
    pub async fn open(core: &Core, person: &Person, host: &str) -> Result<Self> {
        person.must_be(Role::Operator)?;
        let options = AttachOptions { start: StartAt::Live, raw: true, ..AttachOptions::default() };
        let Attachment { host, viewer, keyboard } = core.attach(person, host, options).await?;
        keyboard.settled().await?;
        let (framing, has_wires) = match core.config().hosts.get(&host).map(|host| &host.endpoint) {
            Some(Endpoint::Serial(serial)) => (Some(Framing::of(serial)), !serial.is_pty()),
            Some(Endpoint::Rfc2217(serial)) => (Some(Framing::of(serial)), true),
            _ => (None, false),
        };
        // Opening a port raises DTR and RTS.
        let line = Line {
            first_baud: keyboard.baud(),
            keyboard,
            framing,
            has_wires,
            dtr: true,
            rts: true,
            break_began: None,
        };
        Ok(Self { viewer, line })
    }

    /// A serial tool cannot be told of a takeover or of lost bytes, so either closes its port.
    pub async fn serve(self, client: impl AsyncRead + AsyncWrite) {
        let Self { mut viewer, mut line } = self;
        let (mut reader, writer) = tokio::io::split(client);
        let (telnet, writer) = (Mutex::new(Telnet::port_server()), tokio::sync::Mutex::new(writer));
        let flush = || async {
            let output = telnet.lock().take_output();
            if output.is_empty() { Some(()) } else { writer.lock().await.write_all(&output).await.ok() }
        };
        let to_device = async {
            let mut buffer = vec![0; 4096];
            loop {
                // A client that has gone takes no answers, but what it sent before still counts.
                flush().await;
                let count = reader.read(&mut buffer).await.ok().filter(|count| *count > 0)?;
                let events = telnet.lock().receive(buffer.get(..count)?);
                for event in events {
                    match event {
                        Event::Data(bytes) => line.keyboard.send_raw(&bytes).await.ok()?,
                        Event::Command(BREAK) => {
                            drop(line.keyboard.control(Control::Break(SHORTEST_BREAK)).await)
                        }
                        Event::ComPort(request) => {
                            line.answer(request).await.inspect(|answer| telnet.lock().answer(answer));
                        }
                        _ => {}
                    }
                }
            }
        };
        let to_client = async {
            loop {
                match viewer.next().await {
                    ConsoleEvent::Output { bytes, .. } => telnet.lock().send(&bytes),
                    ConsoleEvent::Presence(presence) if presence.you != Standing::Typing => return,
                    ConsoleEvent::Gap { .. } | ConsoleEvent::Ended(_) => return,
                    _ => {}
                }
                flush().await;
            }
        };
        tokio::select! {
            None::<()> = to_device => {}
            () = to_client => {}
        }
        line.restore().await;
    }
}

impl Line {
    /// Does what can be done of `request`, and says what now holds.
    async fn answer(&mut self, request: ComPort) -> Option<ComPort> {
        let framing = self.framing;
        Some(match request {
            ComPort::Signature(theirs) => {
                theirs.is_empty().then(|| ComPort::Signature("Portcullis".into()))?
            }
            ComPort::Baud(asked) => {
                if (50..=12_000_000).contains(&asked)
                    && self.keyboard.baud().is_some_and(|baud| baud != asked)
                {
                    let _ = self.keyboard.control(Control::Baud(asked)).await;
                }
                ComPort::Baud(self.keyboard.baud().unwrap_or(asked))
            }
            ComPort::DataBits(asked) => ComPort::DataBits(framing.map_or(asked, |set| set.data_bits)),
            ComPort::Parity(asked) => ComPort::Parity(framing.map_or(asked, |set| set.parity)),
            ComPort::StopBits(asked) => ComPort::StopBits(framing.map_or(asked, |set| set.stop_bits)),
            ComPort::Control(asked) => ComPort::Control(self.control(asked).await?),
            // Nothing is held back here for a purge to drop, and no change of state is ever announced.
            ComPort::Purge(_) | ComPort::LineStateMask(_) | ComPort::ModemStateMask(_) => request,
            ComPort::LineState(_) | ComPort::ModemState(_) | ComPort::Suspend | ComPort::Resume => None?,
        })
    }

    async fn control(&mut self, asked: u8) -> Option<u8> {
        use control::*;
        match asked {
            BREAK_ON => self.break_began = self.break_began.or(Some(Instant::now())),
            // A BREAK is sent whole, so that a client that vanishes cannot leave one on the line.
            BREAK_OFF => {
                if let Some(began) = self.break_began.take() {
                    let length = began.elapsed().clamp(SHORTEST_BREAK, LONGEST_BREAK);
                    let _ = self.keyboard.control(Control::Break(length)).await;
                }
            }
            DTR_ON | DTR_OFF => self.set_wires(asked == DTR_ON, self.rts).await,
            RTS_ON | RTS_OFF => self.set_wires(self.dtr, asked == RTS_ON).await,
            _ => {}
        }
        let either = |is_on, on, off| Some(if is_on { on } else { off });
        match asked {
            ASK_FLOW..=FLOW_HARDWARE => Some(self.framing.map_or(asked.max(FLOW_NONE), |set| set.flow)),
            ASK_BREAK..=BREAK_OFF => either(self.break_began.is_some(), BREAK_ON, BREAK_OFF),
            ASK_DTR..=DTR_OFF => either(self.dtr, DTR_ON, DTR_OFF),
            ASK_RTS..=RTS_OFF => either(self.rts, RTS_ON, RTS_OFF),
            _ => None,
        }
    }

    async fn set_wires(&mut self, dtr: bool, rts: bool) {
        for (wire, wanted, control) in
            [(&mut self.dtr, dtr, Control::Dtr(dtr)), (&mut self.rts, rts, Control::Rts(rts))]
        {
            if *wire != wanted && (self.keyboard.control(control).await.is_ok() || !self.has_wires) {
                *wire = wanted;
            }
        }
    }

    /// A tool that opened the port at its own default rate must not leave the console garbled.
    async fn restore(&mut self) {
        self.set_wires(true, true).await;
        self.answer(ComPort::Baud(self.first_baud.unwrap_or_default())).await;
    }
}
