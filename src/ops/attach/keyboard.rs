//! The half of an attachment that acts.

use std::borrow::Cow;
use std::mem::discriminant;
use std::sync::Arc;

use encoding_rs::{Decoder, EncoderResult, UTF_8};

use super::{Ending, Standing, Tenure};
use crate::host::transport::Control;
use crate::host::{Lease, Pacer};
use crate::{Code, Result};

/// Whatever sends is refused with `Conflict` unless the attachment holds the console, and with
/// `Unavailable` while the host is offline. Neither ends the attachment. Dropping a call stops a paste.
pub struct Keyboard {
    tenure: Arc<Tenure>,
    /// Input is UTF-8, to be put into the console's encoding. `None` if it is raw.
    decoder: Option<parking_lot::Mutex<Decoder>>,
    pacer: tokio::sync::Mutex<Pacer>,
    /// What `put_back` restores: one control of each kind.
    usual: parking_lot::Mutex<Vec<(Arc<Lease>, Control)>>,
}

impl Keyboard {
    pub(super) fn new(tenure: Arc<Tenure>, raw: bool) -> Self {
        let decoder = (!raw).then(|| UTF_8.new_decoder_without_bom_handling().into());
        Self { tenure, decoder, pacer: tokio::sync::Mutex::default(), usual: parking_lot::Mutex::default() }
    }

    /// What a terminal sent. A key goes at once; a paste is paced, and this returns when it has all gone.
    pub async fn send(&self, bytes: &[u8]) -> Result<()> {
        let lease = self.tenure.lease()?;
        let mut pacer = self.pacer.lock().await;
        let host = self.tenure.core.rack().host(&self.tenure.host);
        let pace = host.and_then(|host| host.config.paste);
        pacer.send(&lease, pace, &self.encoded(bytes)?).await
    }

    /// Text from a clipboard or a file. Each line ending becomes Enter.
    pub async fn paste(&self, text: &str) -> Result<()> {
        self.send(text.replace("\r\n", "\r").replace('\n', "\r").as_bytes()).await
    }

    /// Exactly these bytes, as fast as the line takes them.
    pub async fn send_raw(&self, bytes: &[u8]) -> Result<()> {
        self.tenure.lease()?.write(bytes).await
    }

    /// Each is audited.
    pub async fn control(&self, control: Control) -> Result<()> {
        let lease = self.tenure.lease()?;
        if let Control::Baud(rate) = control {
            Control::check_baud(rate)?;
        }
        self.tenure.note(self.tenure.entry("console.control").with("control", format!("{control:?}")));
        lease.control(control).await
    }

    /// Changes a setting of the line from `before`, until `put_back`.
    pub async fn set_for_now(&self, wanted: Control, before: Control) -> Result<()> {
        let lease = self.tenure.lease()?;
        self.control(wanted).await?;
        let mut usual = self.usual.lock();
        if usual.iter().all(|(_, kept)| discriminant(kept) != discriminant(&before)) {
            usual.push((lease, before));
        }
        Ok(())
    }

    /// Works also once the console has been taken.
    pub async fn put_back(&self) {
        let usual = std::mem::take(&mut *self.usual.lock());
        for (lease, control) in usual {
            self.tenure.note(self.tenure.entry("console.control").with("control", format!("{control:?}")));
            lease.put_back(control).await;
        }
    }

    /// The line's rate, where it has one.
    pub fn baud(&self) -> Option<u32> {
        self.tenure.console.baud()
    }

    /// A watcher's size is kept until it takes the console.
    pub async fn resize(&self, columns: u16, rows: u16) {
        *self.tenure.size.lock() = Some((columns, rows));
        if let Ok(lease) = self.tenure.lease() {
            lease.resize(columns, rows).await;
        }
    }

    /// Stops whoever is in the way. On a protected host it arms the button, and returns.
    pub async fn take(&self) -> Result<()> {
        self.tenure.take(true).await
    }

    /// Goes back to watching.
    pub fn release(&self) {
        self.tenure.release();
    }

    pub fn standing(&self) -> Standing {
        self.tenure.state.borrow().standing()
    }

    /// Waits while the button is awaited, and is then refused unless this attachment holds the console.
    pub async fn settled(&self) -> Result<()> {
        let _ = self
            .tenure
            .state
            .subscribe()
            .wait_for(|state| state.standing() != Standing::AwaitingButton)
            .await;
        self.must_hold()
    }

    pub fn must_hold(&self) -> Result<()> {
        self.tenure.lease().map(drop)
    }

    /// Whether a call to `send` has yet to return.
    pub fn is_pasting(&self) -> bool {
        self.pacer.try_lock().is_err()
    }

    fn encoded<'a>(&self, bytes: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        let Some(decoder) = self.decoder.as_ref().filter(|_| !bytes.is_ascii()) else {
            return Ok(bytes.into());
        };
        let encoding = self.tenure.console.reader().encoding();
        if encoding == UTF_8 {
            return Ok(bytes.into());
        }
        let mut text = String::new();
        crate::terminal::decode(&mut decoder.lock(), bytes, &mut text);
        let mut encoder = encoding.new_encoder();
        let room = encoder.max_buffer_length_from_utf8_without_replacement(text.len());
        let mut encoded = Vec::with_capacity(room.unwrap_or_default());
        match encoder.encode_from_utf8_to_vec_without_replacement(&text, &mut encoded, true).0 {
            EncoderResult::Unmappable(c) => Code::BadArgument.refuse(
                format!("This console uses {}, which has no {c:?}.", encoding.name()),
                "Leave it out, or change the host's `encoding`.",
            ),
            _ => Ok(encoded.into()),
        }
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        self.tenure.end(Ending::Left);
    }
}
