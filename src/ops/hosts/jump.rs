//! A person's own SSH connection to a device, carried by the box. The box cannot read it, so it is
//! audited but not recorded.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional_with_sizes};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::config::{Address, HostConfig};
use crate::gate::{Action, Ask, Status};
use crate::identity::{Person, Role};
use crate::ops::Core;
use crate::store::audit::Entry;
use crate::text::{clip, quoted};
use crate::{Code, Result};

const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
const BUFFER: usize = 32 << 10;
/// Entries of one kind that are written in full each minute, for each person and host.
const IN_FULL: u32 = 30;

/// An open connection to a host's SSH port.
pub struct Jump {
    core: Core,
    person: Person,
    host: Arc<HostConfig>,
    stream: TcpStream,
    began: Instant,
}

impl Core {
    /// Connects to the SSH host with this name or configured address. On a protected host it waits for the
    /// button. Only the configured address is ever dialled.
    pub async fn jump(&self, person: &Person, target: &str, port: u32) -> Result<Jump> {
        let host = self.jump_host(person, target, port).inspect_err(|refusal| {
            let entry = Entry::new("jump.refused", person.actor()).with("why", &refusal.problem);
            self.note(IN_FULL, entry.with("to", format!("{}:{port}", clip(target, 255))));
        })?;
        let request_id = if host.protected { Some(self.await_button(person, &host).await?) } else { None };
        let address = ssh_address(&host).filter(|_| self.may_stay(person, &host)).ok_or_else(|| {
            Code::Conflict.because("The host or your account has just changed.", "Try again.")
        })?;
        let entry = |event| Entry::new(event, person.actor()).on(&host.name).with("to", address.to_string());
        self.note(IN_FULL, Entry { request_id, ..entry("jump.opened") });
        let connected =
            timeout(CONNECT_DEADLINE, TcpStream::connect((address.host.as_str(), address.port))).await;
        let stream = connected.unwrap_or_else(|late| Err(late.into())).map_err(|error| {
            self.note(IN_FULL, entry("jump.failed").with("why", error.to_string()));
            Code::Unavailable.because(
                format!("{} does not answer at {address}: {error}.", host.name),
                "Check that it is up, and that the box has a route to it.",
            )
        })?;
        let _ = stream.set_nodelay(true);
        Ok(Jump { core: self.clone(), person: person.clone(), host, stream, began: Instant::now() })
    }

    fn jump_host(&self, person: &Person, target: &str, port: u32) -> Result<Arc<HostConfig>> {
        person.must_be(Role::Operator)?;
        let (config, asked) = (self.config(), Address::parse(target, Some(Address::SSH_PORT)).ok());
        let is_meant = |host: &&Arc<HostConfig>| {
            ssh_address(host).is_some_and(|address| {
                let its_port = port == u32::from(address.port);
                // A client that is given only a name asks for port 22.
                let by_name = host.name.eq_ignore_ascii_case(target) && (its_port || port == 22);
                by_name || its_port && asked.as_ref().is_some_and(|asked| asked.host == address.host)
            })
        };
        let meant = config.hosts.values().filter(|host| person.sees(host)).filter(is_meant);
        meant.max_by_key(|host| host.protected).cloned().ok_or_else(|| {
            Code::NotFound.because(
                format!("There is no SSH host at {}, port {port}.", quoted(target)),
                "Give the name or address of one in `hosts`. Port 2217 is a host's console.",
            )
        })
    }

    /// Returns the request's id. It is withdrawn if the caller goes away.
    async fn await_button(&self, person: &Person, host: &HostConfig) -> Result<String> {
        let ticket = self.submit_as(person, Ask::OnHost(host.name.clone(), Action::Attach)).await?;
        let _withdrawal = Withdrawal(self, person, ticket.request().id.clone());
        ticket.ended().await;
        let request = ticket.request();
        if request.status == Status::Done {
            return Ok(request.id.clone());
        }
        let next = request.next.clone().unwrap_or_default();
        Code::NeedsButton.refuse(format!("{} is protected.", host.name), next)
    }

    fn may_stay(&self, person: &Person, then: &HostConfig) -> bool {
        self.config().hosts.get(&then.name).is_some_and(|now| {
            person.sees(now) && ssh_address(now) == ssh_address(then) && (then.protected || !now.protected)
        })
    }
}

fn ssh_address(host: &HostConfig) -> Option<&Address> {
    host.endpoint.ssh().map(|ssh| &ssh.address)
}

struct Withdrawal<'a>(&'a Core, &'a Person, String);

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        let (person, id) = (self.1.clone(), self.2.clone());
        self.0.0.keeper.post(move |gate, now| drop(gate.deny(now, &person, &id, Some("they left"))));
    }
}

impl Jump {
    /// Until either end closes, or the person may no longer be there.
    pub async fn carry(mut self, mut client: impl AsyncRead + AsyncWrite + Unpin) {
        // A reload touches every console's seat.
        let Some(mut reloads) = self.core.rack().host(&self.host.name).map(|host| host.console.seat()) else {
            return;
        };
        let reconfigured = reloads.wait_for(|_| !self.core.may_stay(&self.person, &self.host));
        tokio::select! {
            biased;
            () = self.person.ended() => {}
            _ = reconfigured => {}
            _ = copy_bidirectional_with_sizes(&mut client, &mut self.stream, BUFFER, BUFFER) => {}
        }
    }
}

impl Drop for Jump {
    fn drop(&mut self) {
        let entry = Entry::new("jump.closed", self.person.actor()).on(&self.host.name);
        self.core.note(IN_FULL, entry.with("seconds", self.began.elapsed().as_secs()));
    }
}
