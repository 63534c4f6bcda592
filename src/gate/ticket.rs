//! What is shared about a request while it lasts: its latest state, and its output so far.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;

use super::Request;
use crate::limits::{LOG_LINES, OutputRoom};
use crate::text::clip;

const LOG_LINE_BYTES: usize = 512;

pub(crate) struct Ticket {
    request: watch::Sender<Arc<Request>>,
    output: Mutex<Output>,
    pub progress: watch::Sender<Option<crate::jobs::Progress>>,
}

/// Masked, and only ever added to, so an offset into it never goes stale.
pub(crate) struct Output {
    /// The offset of `text` in the whole output. Only a ticket read back from disk holds less than all.
    pub start: usize,
    pub text: String,
    pub cut: bool,
    /// The latest ones.
    pub log_lines: Vec<String>,
    has_lines: bool,
    room: OutputRoom,
}

impl Ticket {
    pub(super) fn new(request: Request) -> Arc<Self> {
        Self::stored(request, 0, String::new())
    }

    pub(super) fn stored(request: Request, start: usize, text: String) -> Arc<Self> {
        let (cut, log_lines) = (request.output_cut, request.log_lines.clone());
        let output =
            Mutex::new(Output { start, text, cut, log_lines, has_lines: false, room: OutputRoom::default() });
        Arc::new(Self {
            request: watch::Sender::new(Arc::new(request)),
            output,
            progress: watch::Sender::new(None),
        })
    }

    pub fn request(&self) -> Arc<Request> {
        self.request.borrow().clone()
    }

    pub fn output(&self) -> MutexGuard<'_, Output> {
        self.output.lock()
    }

    pub async fn ended(&self) {
        let _ = self.request.subscribe().wait_for(|request| !request.status.is_live()).await;
    }

    pub(super) fn publish(&self, request: &Request) {
        self.request.send_replace(Arc::new(request.clone()));
    }

    pub fn add_line(&self, line: &str) {
        let mut output = self.output.lock();
        output.cut = output.cut || !output.room.take(line);
        if !output.cut {
            if std::mem::replace(&mut output.has_lines, true) {
                output.text.push('\n');
            }
            output.text.push_str(line);
        }
    }

    pub fn add_log_line(&self, line: &str) {
        let mut output = self.output.lock();
        if output.log_lines.len() == LOG_LINES {
            output.log_lines.remove(0);
        }
        output.log_lines.push(clip(line, LOG_LINE_BYTES).into());
    }
}
