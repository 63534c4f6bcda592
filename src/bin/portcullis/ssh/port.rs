//! A console as an RFC 2217 serial port, under a person's lease.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use portcullis::config::{Endpoint, FlowControl, Parity};
use portcullis::host::transport::Control;
use portcullis::identity::{Person, Role};
use portcullis::ops::{AttachOptions, Attachment, ConsoleEvent, Keyboard, Standing, StartAt, Viewer};
use portcullis::telnet::{BREAK, ComPort, Event, Telnet, control};
use portcullis::{Core, Result};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// Devices ignore a shorter BREAK.
const SHORTEST_BREAK: Duration = Duration::from_millis(250);
const LONGEST_BREAK: Duration = Duration::from_secs(5);

const PRETENDED: [Control; 5] = [
    Control::Baud(9600),
    Control::DataBits(8),
    Control::Parity(Parity::None),
    Control::StopBits(1),
    Control::Flow(FlowControl::None),
];

pub struct Port {
    viewer: Viewer,
    line: Line,
}

struct Line {
    keyboard: Keyboard,
    /// What holds now: one control of each kind.
    settings: Vec<Control>,
    /// A console that is not serial agrees to any setting, as none would mean anything.
    is_serial: bool,
    /// A PTY has no DTR or RTS, and agrees to either level.
    has_wires: bool,
    break_began: Option<Instant>,
}

impl Port {
    /// Takes the console only if it is free. On a protected host it waits for the button.
    pub async fn open(core: &Core, person: &Person, host: &str) -> Result<Self> {
        person.must_be(Role::Operator)?;
        let options = AttachOptions { start: StartAt::Live, raw: true, ..AttachOptions::default() };
        let Attachment { host, viewer, keyboard } = core.attach(person, host, options).await?;
        keyboard.settled().await?;
        let (configured, has_wires) = match core.config().hosts.get(&host).map(|host| &host.endpoint) {
            Some(Endpoint::Serial(serial)) => (Some(Control::settings(serial)), !serial.is_pty()),
            Some(Endpoint::Rfc2217(serial)) => (Some(Control::settings(serial)), true),
            _ => (None, false),
        };
        let [baud, framing @ ..] = configured.unwrap_or(PRETENDED);
        // Opening a port raises DTR and RTS.
        let now = [keyboard.baud().map_or(baud, Control::Baud), Control::Dtr(true), Control::Rts(true)];
        let (settings, is_serial) = (now.into_iter().chain(framing).collect(), configured.is_some());
        Ok(Self { viewer, line: Line { keyboard, settings, is_serial, has_wires, break_began: None } })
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
        // A tool that opened the port with its own defaults must not leave the console garbled.
        line.keyboard.put_back().await;
    }
}

impl Line {
    /// Does what can be done of `request`, and says what now holds.
    async fn answer(&mut self, request: ComPort) -> Option<ComPort> {
        match request {
            ComPort::Signature(theirs) => theirs.is_empty().then(|| ComPort::Signature("Portcullis".into())),
            ComPort::Control(asked @ control::ASK_BREAK..=control::BREAK_OFF) => {
                Some(self.hold_break(asked).await)
            }
            // Nothing is held back here for a purge to drop, and no change of state is ever announced.
            ComPort::Purge(_) | ComPort::LineStateMask(_) | ComPort::ModemStateMask(_) => Some(request),
            _ => self.set(&request).await.map(ComPort::from),
        }
    }

    async fn set(&mut self, request: &ComPort) -> Option<Control> {
        let held = self.settings.iter_mut().find(|held| held.is_subject_of(request))?;
        if let Some(wanted) = Control::asked_by(request).filter(|wanted| wanted != &*held) {
            let is_real = if matches!(wanted, Control::Dtr(_) | Control::Rts(_)) {
                self.has_wires
            } else {
                self.is_serial
            };
            if !is_real || self.keyboard.set_for_now(wanted, *held).await.is_ok() {
                *held = wanted;
            }
        }
        Some(*held)
    }

    /// A BREAK is sent whole, so that a client that vanishes cannot leave one on the line.
    async fn hold_break(&mut self, asked: u8) -> ComPort {
        if asked == control::BREAK_ON {
            self.break_began.get_or_insert_with(Instant::now);
        } else if let Some(began) = self.break_began.take_if(|_| asked == control::BREAK_OFF) {
            let length = began.elapsed().clamp(SHORTEST_BREAK, LONGEST_BREAK);
            let _ = self.keyboard.control(Control::Break(length)).await;
        }
        ComPort::Control(if self.break_began.is_some() { control::BREAK_ON } else { control::BREAK_OFF })
    }
}
