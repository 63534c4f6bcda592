//! The bootloader's `loadx` and `loady`: a receiver of XMODEM and YMODEM, with CRC.

use super::{Board, Stage};
use crate::jobs::modem::{ACK, CAN, EOT, LONG, NAK, SHORT, SOH, STX, WANTS_CRC, crc16};
use crate::sim::editor::CTRL_C;

const ASK_AGAIN_MS: i64 = 2000;

#[derive(Debug)]
pub(super) struct Loader {
    ymodem: bool,
    block: Vec<u8>,
    /// The number of the block that is awaited.
    next: u8,
    /// What YMODEM's first block announced.
    size: Option<usize>,
    received: usize,
    ended: bool,
    pub ask_at: i64,
}

impl Board {
    pub(super) fn start_loading(&mut self, ymodem: bool) -> String {
        let (block, next, ask_at) = (Vec::new(), u8::from(!ymodem), self.now + 50);
        self.loader = Some(Loader { ymodem, block, next, size: None, received: 0, ended: false, ask_at });
        self.stage = Stage::Loading;
        self.text("load-ready", if ymodem { "ymodem" } else { "xmodem" })
    }

    pub(super) fn ask_for_block(&mut self) {
        if let Some(loader) = self.loader.as_mut().filter(|loader| loader.ask_at <= self.now) {
            loader.block.clear();
            loader.ask_at = self.now + ASK_AGAIN_MS;
            self.reply(&[WANTS_CRC]);
        }
    }

    pub(super) fn load(&mut self, byte: u8) {
        let Some(loader) = &mut self.loader else { return };
        loader.ask_at = self.now + ASK_AGAIN_MS;
        loader.block.push(byte);
        let (number, data) = match &loader.block[..] {
            [CAN | CTRL_C] => return self.stop_loading(false),
            [EOT] if loader.ymodem => {
                (loader.block, loader.ended) = (Vec::new(), true);
                return self.reply(&[ACK, WANTS_CRC]);
            }
            [EOT] => return self.stop_loading(true),
            [SOH, number, _, data @ ..] if data.len() == SHORT + 2 => (*number, data.to_vec()),
            [STX, number, _, data @ ..] if data.len() == LONG + 2 => (*number, data.to_vec()),
            [SOH | STX, ..] => return,
            _ => return loader.block.clear(),
        };
        loader.block.clear();
        if crc16(&data) != 0 {
            return self.reply(&[NAK]);
        }
        if loader.ended {
            return self.stop_loading(true);
        }
        let is_header = loader.ymodem && loader.size.is_none();
        if is_header {
            let size =
                String::from_utf8_lossy(&data).split(['\0', ' ']).nth(1).and_then(|size| size.parse().ok());
            loader.size = size.or(Some(usize::MAX));
        } else if number == loader.next {
            loader.received += data.len() - 2;
        }
        loader.next = number.wrapping_add(1);
        self.reply(if is_header { &[ACK, WANTS_CRC] } else { &[ACK] });
    }

    fn reply(&mut self, bytes: &[u8]) {
        self.screen.print(&String::from_utf8_lossy(bytes));
    }

    fn stop_loading(&mut self, whole: bool) {
        let Some(Loader { size, received, .. }) = self.loader.take() else { return };
        let size = size.unwrap_or(received).min(received);
        if whole {
            self.reply(&[ACK]);
            self.environment.insert("filesize".into(), format!("{size:x}"));
        }
        let summary = format!("{size:#010x} = {size}");
        self.screen.print(&self.text(if whole { "load-done" } else { "load-aborted" }, &summary));
        self.resume(Stage::Bootloader);
    }
}
