//! A telnet session, or with RFC 2217 a serial port on another console server.

use std::io::ErrorKind;

use bytes::{Buf, BytesMut};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::io::Interest;
use tokio::net::TcpStream;

use super::socket::Socket;
use super::{Control, Failure, Link, Phase, Size, TERMINAL_TYPE, unless_stalled};
use crate::config::{Address, Serial};
use crate::dialect::reader::Timing;
use crate::telnet::option::{BINARY, COM_PORT, ECHO, SUPPRESS_GO_AHEAD, TERMINAL_TYPE as TYPE, WINDOW_SIZE};
use crate::telnet::{self, ComPort, Event, Side, Telnet, control};

/// The most that waits in either direction for a peer that negotiates without end.
const MOST_WAITING: usize = 1 << 20;

pub(super) struct Connection {
    socket: Socket,
    stream: TcpStream,
    state: Mutex<State>,
}

struct State {
    telnet: Telnet,
    unsent: BytesMut,
    unread: BytesMut,
    size: Size,
    port: Option<Serial<Address>>,
    port_refused: bool,
}

impl Connection {
    /// It only answers, and asks for nothing: a raw TCP port would pass the asking on to its device, and a
    /// telnetd in binary mode no longer ends its lines with CR LF.
    pub async fn session(address: &Address, size: Size) -> Result<Self, Failure> {
        let telnet =
            Telnet::new(&[BINARY, SUPPRESS_GO_AHEAD, TYPE, WINDOW_SIZE], &[BINARY, SUPPRESS_GO_AHEAD, ECHO]);
        Self::open(address, telnet, size, None).await
    }

    pub async fn port(port: &Serial<Address>) -> Result<Self, Failure> {
        let line = Self::open(&port.path, Telnet::port_client(), Size::AGENTS, Some(port.clone())).await?;
        let agreed = async {
            let mut buffer = [0; 1024];
            while !line.state.lock().telnet.is_on(Side::Local, COM_PORT) {
                if line.state.lock().port_refused {
                    return Err("it does not speak RFC 2217; turn that on there, or use `telnet`".into());
                }
                line.exchange(&mut buffer).await.map_err(|why| format!("{why}; is its port in use?"))?;
            }
            let settings = Control::settings(port).map(ComPort::from);
            line.send(|state| settings.iter().for_each(|setting| state.telnet.ask(setting))).await
        };
        Phase::Handshake.within(async { agreed.await.map_err(|why| Phase::Handshake.failed(why)) }).await?;
        Ok(line)
    }

    async fn open(
        address: &Address,
        telnet: Telnet,
        size: Size,
        port: Option<Serial<Address>>,
    ) -> Result<Self, Failure> {
        let (socket, stream) = Socket::connect(address).await?;
        let (unsent, unread) = Default::default();
        let state = State { telnet, unsent, unread, size, port, port_refused: false };
        Ok(Self { socket, stream, state: Mutex::new(state) })
    }

    /// Takes in what arrives next, and sends the answers that are due. Cancel-safe.
    async fn exchange(&self, buffer: &mut [u8]) -> Result<(), String> {
        let interest =
            if self.flush()? { Interest::READABLE } else { Interest::READABLE | Interest::WRITABLE };
        self.stream.ready(interest).await.map_err(failed)?;
        match self.stream.try_read(buffer) {
            Ok(0) => return Err("the device closed the connection".into()),
            Ok(size) => self.state.lock().take_in(buffer.split_at(size).0)?,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => return Err(failed(error)),
        }
        self.socket.acknowledge();
        // What has arrived is still to be read if the peer has gone.
        let _ = self.flush();
        Ok(())
    }

    /// Writes what the kernel takes now, and says whether that was all.
    fn flush(&self) -> Result<bool, String> {
        let State { telnet, unsent, .. } = &mut *self.state.lock();
        unsent.extend_from_slice(&telnet.take_output());
        while !unsent.is_empty() {
            match self.stream.try_write(unsent) {
                Ok(size) => unsent.advance(size),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
                Err(error) => {
                    unsent.clear();
                    return Err(failed(error));
                }
            }
        }
        Ok(true)
    }

    async fn send(&self, say: impl FnOnce(&mut State)) -> Result<(), String> {
        say(&mut self.state.lock());
        while !self.flush()? {
            unless_stalled(self.stream.writable()).await?.map_err(failed)?;
        }
        Ok(())
    }

    async fn ask(&self, request: ComPort) -> Result<(), String> {
        self.send(|state| state.telnet.ask(&request)).await
    }
}

impl State {
    fn take_in(&mut self, bytes: &[u8]) -> Result<(), String> {
        for event in self.telnet.receive(bytes) {
            match event {
                Event::Data(data) => self.unread.extend_from_slice(&data),
                Event::Option { side: Side::Local, option: WINDOW_SIZE, .. } => self.tell_size(),
                Event::Option { side: Side::Local, option: COM_PORT, on } => self.port_refused = !on,
                // RFC 1091: SEND is 1, and IS is 0.
                Event::Subnegotiation { option: TYPE, data } if data == [1] => {
                    self.telnet.subnegotiate(TYPE, &[&[0], TERMINAL_TYPE.as_bytes()].concat());
                }
                Event::ComPort(ComPort::Baud(baud @ 1..)) => self.set_baud(baud),
                _ => {}
            }
        }
        if self.unsent.len().max(self.unread.len()) > MOST_WAITING {
            return Err("the device sends without listening".into());
        }
        Ok(())
    }

    fn set_baud(&mut self, baud: u32) {
        if let Some(port) = &mut self.port {
            port.baud = baud;
        }
    }

    fn tell_size(&mut self) {
        if self.telnet.is_on(Side::Local, WINDOW_SIZE) {
            let size = [self.size.columns, self.size.rows].map(u16::to_be_bytes);
            self.telnet.subnegotiate(WINDOW_SIZE, size.as_flattened());
        }
    }
}

impl Link for Connection {
    fn read<'a>(&'a self, buffer: &'a mut [u8]) -> BoxFuture<'a, Result<usize, String>> {
        Box::pin(async move {
            while self.state.lock().unread.is_empty() {
                self.exchange(buffer).await?;
            }
            Ok(super::hand_over(&mut self.state.lock().unread, buffer))
        })
    }

    fn write<'a>(&'a self, bytes: &'a [u8]) -> BoxFuture<'a, Result<(), String>> {
        Box::pin(self.send(|state| state.telnet.send(bytes)))
    }

    fn control(&self, wanted: Control) -> BoxFuture<'_, Result<(), String>> {
        Box::pin(async move {
            match (wanted, self.baud()) {
                (Control::Break(_), None) => self.send(|state| state.telnet.command(telnet::BREAK)).await,
                (_, None) => Err("telnet has no such control; for a serial port use `rfc2217`".into()),
                (Control::Break(length), _) => {
                    let _release = Release(self);
                    self.ask(wanted.into()).await?;
                    tokio::time::sleep(length).await;
                    Ok(())
                }
                (Control::Baud(baud), _) => {
                    self.state.lock().set_baud(baud);
                    self.ask(wanted.into()).await
                }
                _ => self.ask(wanted.into()).await,
            }
        })
    }

    fn timing(&self) -> Timing {
        let character = self.state.lock().port.as_ref().map(|port| port.character_time(port.baud));
        Timing { character: character.unwrap_or_default(), ..self.socket.timing() }
    }

    fn has_unread(&self) -> bool {
        !self.state.lock().unread.is_empty() || self.socket.has_unread()
    }

    fn baud(&self) -> Option<u32> {
        self.state.lock().port.as_ref().map(|port| port.baud)
    }

    fn resize(&self, columns: u16, rows: u16) -> BoxFuture<'_, Result<(), String>> {
        let size = Size { columns, rows };
        Box::pin(self.send(move |state| {
            if std::mem::replace(&mut state.size, size) != size {
                state.tell_size();
            }
        }))
    }
}

/// Ends a BREAK, also when whoever began it has gone.
struct Release<'a>(&'a Connection);

impl Drop for Release<'_> {
    fn drop(&mut self) {
        self.0.state.lock().telnet.ask(&ComPort::Control(control::BREAK_OFF));
        let _ = self.0.flush();
    }
}

fn failed(error: std::io::Error) -> String {
    format!("the connection failed ({error})")
}
