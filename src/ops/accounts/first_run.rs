//! What a new box needs from its owner's browser: a first admin, and the time.

use std::io;
use std::time::Duration;

use data_encoding::BASE64URL_NOPAD;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use crate::identity::{Person, Role, UserInfo};
use crate::ops::{Core, UserChange};
use crate::store::audit::Entry;
use crate::text::{random, sha256, timestamp};
use crate::{Code, Result, clock};

/// The daemon may not set the clock itself. The package's `portcullis-clock.socket` does it on request.
const CLOCK_SOCKET: &str = "/run/portcullis-clock.sock";
const CLOCK_PATIENCE: Duration = Duration::from_secs(10);

impl Core {
    /// The secret of the set-up link. It holds until there is an admin, or the daemon stops.
    pub fn setup_token(&self, person: &Person) -> Result<String> {
        if !person.is_local() || self.has_admin() {
            return Code::Conflict.refuse(
                "There is a set-up link only on the box itself, and only while it has no admin.",
                "Sign in, or set a new password with `portcullis user set NAME --password-stdin`.",
            );
        }
        let fresh = BASE64URL_NOPAD.encode(&random::<18>()?);
        Ok(self.0.setup_token.lock().get_or_insert(fresh).clone())
    }

    pub async fn set_up(&self, token: &str, name: &str, password: String) -> Result<UserInfo> {
        // Hashes are compared, so the time taken tells nothing of the token.
        let wanted = self.0.setup_token.lock().as_ref().map(|token| sha256(token.as_bytes()));
        if wanted != Some(sha256(token.trim().as_bytes())) {
            return Code::Forbidden.refuse(
                "This set-up link has been used, or the daemon has restarted since it was made.",
                "Run `portcullis setup-link` on the box for the present one.",
            );
        }
        let change = UserChange { password: Some(password), ..UserChange::default() };
        let admin = self.add_first_admin(name, change, "set-up link").await?;
        *self.0.setup_token.lock() = None;
        Ok(admin)
    }

    /// Only for a clock that the network has not set. Deadlines do not follow the wall clock, so none moves.
    pub async fn set_clock(&self, person: &Person, to_ms: i64) -> Result<()> {
        person.must_be_everywhere(Role::Admin)?;
        if clock::synchronised() {
            return Code::Conflict
                .refuse("The box has its time from the network.", "Check the clock of your own machine.");
        }
        let entry = Entry::new("box.clock_set", person.actor()).with("from", timestamp(clock::now_ms()));
        let asked = tokio::time::timeout(CLOCK_PATIENCE, ask_for_time(to_ms / 1000)).await;
        asked.unwrap_or_else(|elapsed| Err(elapsed.into())).map_err(|error| {
            Code::Unavailable.because(
                format!("The clock was not set: {error}."),
                "Start portcullis-clock.socket, or run `sudo date -s TIME` on the box.",
            )
        })?;
        let entry = entry.with("to", timestamp(to_ms));
        self.call(move |gate, _| Ok(gate.store.witness(&entry))).await.map(drop)
    }
}

async fn ask_for_time(seconds: i64) -> io::Result<()> {
    let (mut helper, mut answer) = (UnixStream::connect(CLOCK_SOCKET).await?, String::new());
    helper.write_all(format!("{seconds}\n").as_bytes()).await?;
    helper.take(256).read_to_string(&mut answer).await?;
    match answer.trim() {
        "ok" => Ok(()),
        answer => Err(io::Error::other(format!("the helper answered {answer:?}"))),
    }
}
