//! A command's standard streams, whichever way it came in.

use portcullis::Code;
use portcullis::limits::SECRET_BYTES;
use portcullis::text::json;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::format;

/// The most that goes in one message.
const CHUNK: usize = 64 << 10;

#[derive(Debug, Serialize, Deserialize)]
pub enum Input {
    Bytes(#[serde(with = "in_bulk")] Vec<u8>),
    End,
    /// The terminal's new size. From a caller with no terminal, it is ignored.
    Resize {
        columns: u16,
        rows: u16,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Output {
    Stdout(#[serde(with = "in_bulk")] Vec<u8>),
    Stderr(Vec<u8>),
    Exit(u8),
}

/// By itself, serde takes a `Vec<u8>` one byte at a time.
mod in_bulk {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(bytes: &[u8], to: S) -> Result<S::Ok, S::Error> {
        to.serialize_bytes(bytes)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
        <&[u8]>::deserialize(from).map(Vec::from)
    }
}

pub struct Io {
    input: mpsc::Receiver<Input>,
    output: mpsc::Sender<Output>,
    /// Columns and rows, if both input and output are a terminal. The far end keeps it in raw mode for
    /// `console`.
    pub terminal: Option<(u16, u16)>,
    /// Output goes to a terminal, though input may not come from one.
    pub on_screen: bool,
}

/// Prints in the form that the caller chose. A slow reader slows only its own command.
#[derive(Clone)]
pub struct Printer {
    output: mpsc::Sender<Output>,
    pub json: bool,
}

impl Io {
    /// Also returns the far ends.
    pub fn new() -> (Self, mpsc::Sender<Input>, mpsc::Receiver<Output>) {
        let ((far_input, input), (output, far_output)) = (mpsc::channel(8), mpsc::channel(8));
        (Self { input, output, terminal: None, on_screen: false }, far_input, far_output)
    }

    /// For a caller at a terminal of this size.
    pub fn with_terminal(self, columns: u16, rows: u16) -> Self {
        Self { terminal: Some((columns, rows)), on_screen: true, ..self }
    }

    /// Input as it comes. Cancel-safe. A caller that has gone gives `End`.
    pub async fn read(&mut self) -> Input {
        let input = self.input.recv().await.unwrap_or(Input::End);
        if let (Input::Resize { columns, rows }, Some(size)) = (&input, &mut self.terminal) {
            *size = (*columns, *rows);
        }
        input
    }

    pub fn printer(&self, json: bool) -> Printer {
        Printer { output: self.output.clone(), json }
    }

    /// All of standard input as text, less the line ending and byte order mark that editors and `echo` add.
    pub async fn secret(&mut self) -> anyhow::Result<String> {
        let mut bytes = Vec::new();
        while bytes.len() <= 2 * SECRET_BYTES {
            match self.read().await {
                Input::Bytes(more) => bytes.extend(more),
                Input::Resize { .. } => {}
                Input::End => break,
            }
        }
        line_of_text(&bytes)
    }

    /// Leaves this with input that has ended.
    pub fn take_input(&mut self) -> mpsc::Receiver<Input> {
        std::mem::replace(&mut self.input, mpsc::channel(1).1)
    }

    pub async fn finish(&mut self, result: anyhow::Result<()>, json: bool) {
        if let Err(error) = &result {
            self.printer(json).aside(super::complaint(error, json)).await;
        }
        self.exit(u8::from(result.is_err())).await;
    }

    pub async fn exit(&mut self, status: u8) {
        let _ = self.output.send(Output::Exit(status)).await;
    }
}

pub fn line_of_text(bytes: &[u8]) -> anyhow::Result<String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed {
        Code::BadArgument.refuse("Standard input is not UTF-8 text.", "Save it as UTF-8.")?;
    }
    Ok(text.trim_end_matches(['\r', '\n']).replace("\r\n", "\n"))
}

impl Printer {
    /// Resolves when the caller has gone.
    pub async fn closed(&self) {
        self.output.closed().await;
    }

    /// Prints `data` as JSON, or else what `text` makes of it, in which no escape acts on the terminal.
    pub async fn data<T: Serialize>(&self, data: &T, text: impl FnOnce(&T) -> String) -> anyhow::Result<()> {
        let text = if self.json { json(data) + "\n" } else { format::lines(&text(data)) };
        self.bytes(text.as_bytes()).await
    }

    /// For a command whose result is only that it worked.
    pub async fn done(&self, text: impl Into<String>) -> anyhow::Result<()> {
        let text = text.into();
        self.data(&serde_json::json!({ "ok": true, "message": text }), |_| text.clone()).await
    }

    pub async fn bytes(&self, bytes: &[u8]) -> anyhow::Result<()> {
        for chunk in bytes.chunks(CHUNK) {
            self.output.send(Output::Stdout(chunk.into())).await?;
        }
        Ok(())
    }

    /// Lines of text on standard error.
    pub async fn tell(&self, text: impl std::fmt::Display) {
        self.aside(format::lines(&text.to_string())).await;
    }

    /// Prints to standard error, escapes included.
    pub async fn aside(&self, text: impl Into<String>) {
        let _ = self.output.send(Output::Stderr(text.into().into())).await;
    }
}

/// For a thread outside the runtime.
impl std::io::Write for Printer {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let (chunk, _) = bytes.split_at(bytes.len().min(CHUNK));
        self.output
            .blocking_send(Output::Stdout(chunk.into()))
            .map_err(|_| std::io::ErrorKind::BrokenPipe)?;
        Ok(chunk.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
