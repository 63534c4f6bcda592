//! Sending a file by XMODEM or YMODEM.
//!
//! A block goes only to a receiver that has just asked for it. One sent on a timer could land on a shell
//! that has taken the console back, where its bytes would be commands.

use std::time::Duration;

use tokio::time::Instant;

use super::lane::{Done, Lane};
use super::modem::{self, ACK, Answer, CAN, EOT, WANTS_CRC};
use super::{Part, Protocol, Setback, Task};
use crate::dialect::State;
use crate::gate::{Action, Status};
use crate::host::RawLine;
use crate::store::files::Opened;

/// A receiver asks again within ten seconds, and may take longer to write to flash.
const PATIENCE: Duration = Duration::from_secs(60);
const MOST_TRIES: usize = 10;
/// A letter that other text follows within this time is not a request.
const QUIET: Duration = Duration::from_millis(60);
/// Text counts as a prompt only after some quiet, so it is looked at again after this long.
const PROMPT_PROOF: Duration = Duration::from_millis(250);
/// How long the device is given for its last words.
const LAST_WORDS: Duration = Duration::from_secs(3);

pub(super) async fn send(lane: &Lane) -> Done {
    let (step, Action::Task(Task::Transfer { file, sha256: approved, protocol, .. })) =
        lane.step_of(Part::Main)?
    else {
        return Ok(());
    };
    let mut file = Opened::open(lane.rack.folder(), file).await?;
    if file.sha256 != *approved {
        return Err(Setback::new(
            Status::Stale,
            "The file was replaced after this was asked for. Ask again.",
        ));
    }
    let (console, starts) = (&lane.host.console, lane.step_of(Part::Enter).is_ok());
    let from = console.end();
    lane.play(Part::Enter).await?;
    if lane.seen().state == State::Prompt {
        let next =
            "The console is at a prompt, and no receiver is running. Give the command that starts one.";
        return Err(Setback::new(if starts { Status::Failed } else { Status::Blocked }, next));
    }
    let permit = lane.permit(step, None).await?;
    let line = lane.rack.raw_line(&permit, from, Instant::now()).await?;
    let mut sender = Sender { lane, line, heard: Vec::new(), repeats: 0, began: false, has_ended: false };
    let started = Instant::now();
    if let Err(setback) = sender.file(&mut file, *protocol).await {
        if (sender.began || starts) && !sender.has_ended {
            sender.line.take_back(&[CAN; 8]).await;
        }
        return Err(setback);
    }
    let (seconds, repeats) = (started.elapsed().as_secs_f32(), sender.repeats);
    sender.last_words().await;
    lane.ticket
        .add_line(&format!("Sent {} bytes in {seconds:.1} s; blocks sent again: {repeats}.", file.bytes));
    Ok(())
}

struct Sender<'a> {
    lane: &'a Lane,
    line: RawLine<'a>,
    /// What has come since the last answer.
    heard: Vec<u8>,
    repeats: usize,
    began: bool,
    /// The console is back at its prompt.
    has_ended: bool,
}

impl Sender<'_> {
    async fn file(&mut self, file: &mut Opened, protocol: Protocol) -> Done {
        let crc = self.invitation().await?;
        self.began = true;
        if protocol == Protocol::Ymodem {
            self.deliver(&modem::block(0, format!("{}\0{}", file.name, file.bytes).as_bytes(), crc)).await?;
            self.invitation().await?;
        }
        let (started, total, mut sent, mut number) = (Instant::now(), file.bytes as usize, 0, 0);
        while let Some(chunk) = file.next_chunk().await? {
            for piece in modem::pieces(&chunk, protocol, crc) {
                (number, sent) = (number + 1, sent + piece.len());
                self.deliver(&modem::block(number, piece, crc)).await?;
                let left = started.elapsed().as_secs_f64() * total.saturating_sub(sent) as f64 / sent as f64;
                self.lane.progress(sent, total, "bytes", Some(left.ceil() as u64));
            }
        }
        let closing = async {
            self.deliver(&[EOT]).await?;
            if protocol == Protocol::Ymodem {
                self.invitation().await?;
                self.deliver(&modem::block(0, b"", crc)).await?;
            }
            Ok(())
        };
        // A receiver that has taken every block may lose its last answer as it restores its terminal.
        closing.await.or_else(|setback| if self.has_ended { Ok(()) } else { Err(setback) })
    }

    /// Waits to be asked for a first block, and says whether it is to have a CRC.
    async fn invitation(&mut self) -> Done<bool> {
        loop {
            match self.answer().await? {
                ACK => {}
                request => return Ok(request == WANTS_CRC),
            }
        }
    }

    async fn deliver(&mut self, block: &[u8]) -> Done {
        for _ in 0..MOST_TRIES {
            // An answer that came before the block is not an answer to it.
            self.heard.clear();
            self.line.skip();
            self.line.send(block).await?;
            if self.answer().await? == ACK {
                return Ok(());
            }
            // Many receivers make sure of the end by turning it down once.
            self.repeats += usize::from(block != [EOT]);
        }
        Err(Setback::failed(format!(
            "The receiver turned one block down {MOST_TRIES} times. Check the cable, or try a lower baud rate."
        )))
    }

    async fn answer(&mut self) -> Done<u8> {
        let give_up = Instant::now() + PATIENCE;
        loop {
            let request = match modem::answer(&self.heard) {
                Some(Answer::Taken { at }) => {
                    self.heard.drain(..=at);
                    return Ok(ACK);
                }
                Some(Answer::Cancelled) => {
                    let next = "The receiver cancelled the transfer. Read the console for its reason.";
                    return Err(Setback::failed(next));
                }
                Some(Answer::Asks(request)) => Some(request),
                None => None,
            };
            if self.heard.len() > 2 && self.lane.seen().state == State::Prompt {
                self.has_ended = true;
                return Err(Setback::failed(
                    "The receiver has ended, and the file is not whole. Read the console.",
                ));
            }
            let wait = match request {
                Some(_) => QUIET,
                None if self.heard.len() > 2 => PROMPT_PROOF,
                None => PATIENCE,
            };
            let more = self.line.read(give_up.min(Instant::now() + wait)).await?;
            if let Some(request) = request.filter(|_| more.is_empty()) {
                self.heard.clear();
                return Ok(request);
            }
            if Instant::now() >= give_up {
                let next =
                    format!("No receiver answered for {} s. Start one, and ask again.", PATIENCE.as_secs());
                return Err(Setback::failed(next));
            }
            self.heard.drain(..self.heard.len().saturating_sub(256));
            self.heard.extend(more);
        }
    }

    /// Puts what the device prints on the way back to its prompt in the output.
    async fn last_words(mut self) {
        let (mut bytes, give_up) = (std::mem::take(&mut self.heard), Instant::now() + LAST_WORDS);
        loop {
            self.line.show(&bytes);
            if self.lane.seen().state == State::Prompt || Instant::now() >= give_up {
                let rest = self.line.read(Instant::now()).await.unwrap_or_default();
                return drop(self.line.show(&rest));
            }
            let Ok(more) = self.line.read(Instant::now() + QUIET).await else { return };
            bytes = more;
        }
    }
}
