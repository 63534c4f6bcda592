//! The audit log, and the recordings.

use std::collections::VecDeque;
use std::io::{self, BufWriter, Write};

use axum::body::Body;
use futures_util::stream;
use portcullis::limits::LongRead;
use portcullis::ops::{LogItem, LogQuery};
use portcullis::store::audit::{self, Filter, Record};
use portcullis::text::{clip, moment, timestamp};
use portcullis::{Code, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, mpsc};

use super::call::Call;
use super::table::{Api, Download, Nothing};

const MOST_ROWS: u32 = 1000;
const MATCH_BYTES: usize = 1 << 10;

/// Long reads take a core each, and the rest are for consoles.
static READERS: Semaphore = Semaphore::const_new(2);

pub fn routes(api: &mut Api) {
    api.add("GET /audit", "Entries of the audit log, newest first", entries);
    api.add("GET /audit/verify", "Check the whole chain", |c: Call, Nothing {}| async move {
        let folder = c.core.audit_folder(&c.person, None)?;
        read(move || Ok(audit::verify(&folder, None))).await
    });
    api.add("GET /audit/export", "The whole chain, as JSON Lines", export);
    api.add("GET /recordings", "The hosts that have a recording", |c: Call, Nothing {}| async move {
        read(move || Ok(c.core.recorded_hosts(&c.person))).await
    });
    api.add(
        "GET /recordings/{host}",
        "A stretch with its timing",
        |c: Call, Playing { since, offset }| async move {
            c.core.playback(&c.person, c.part("host"), since_ms(since)?, offset).await
        },
    );
    api.add("GET /recordings/{host}/search", "The latest lines that match", search);
    api.add("GET /recordings/{host}/text", "The recording as text", |c: Call, Since { since }| async move {
        let query = LogQuery { since_ms: since_ms(since)?, ..LogQuery::default() };
        let items = c.core.log(&c.person, c.part("host"), query).await?;
        Ok(download(&c, items, |batch| Ok(batch.into_iter().fold(String::new(), add_text).into())))
    });
    api.add(
        "GET /recordings/{host}/asciicast",
        "The recording for asciinema",
        |c: Call, Since { since }| async move {
            let lines = c.core.asciicast(&c.person, c.part("host"), since_ms(since)?).await?;
            Ok(download(&c, lines, |lines| Ok(lines.into())))
        },
    );
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Since {
    /// A span such as `15m`, or a moment.
    since: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Playing {
    /// A span such as `15m`, or a moment.
    since: Option<String>,
    /// The `next_offset` of an earlier answer.
    offset: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Listing {
    host: Option<String>,
    /// The name of an agent or a user.
    actor: Option<String>,
    request_id: Option<String>,
    /// An event's name, or the start of it.
    event: Option<String>,
    /// Text anywhere in the entry.
    text: Option<String>,
    /// A span such as `15m`, or a moment.
    since: Option<String>,
    /// The `seq` of the last entry of an earlier answer.
    before_seq: Option<i64>,
    /// 100 unless given, and at most 1000.
    limit: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Search {
    /// A regular expression.
    pattern: String,
    /// A span such as `15m`, or a moment.
    since: Option<String>,
    /// 100 unless given, and at most 1000.
    limit: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
struct Found {
    /// Newest first.
    matches: Vec<Match>,
    total: usize,
}

#[derive(Serialize, JsonSchema)]
struct Match {
    time: String,
    text: String,
}

fn since_ms(since: Option<String>) -> Result<Option<i64>> {
    since.as_deref().map(moment).transpose()
}

fn rows(limit: Option<u32>) -> u32 {
    limit.unwrap_or(100).min(MOST_ROWS)
}

async fn read<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let place = READERS.acquire().await;
    let done = tokio::task::spawn_blocking(move || (work(), place).0).await;
    done.map_err(|error| Code::Unavailable.because(format!("The read failed: {error}."), "Try again."))?
}

async fn entries(c: Call, listing: Listing) -> Result<Vec<Record>> {
    let Listing { host, actor, request_id, event, text, since, before_seq, limit } = listing;
    let folder = c.core.audit_folder(&c.person, host.as_deref())?;
    let filter = Filter {
        host,
        actor,
        request_id,
        event,
        text,
        since_ms: since_ms(since)?,
        before_seq,
        limit: rows(limit),
    };
    read(move || Ok(audit::list(&folder, &filter)?.into_iter().rev().collect())).await
}

async fn search(c: Call, Search { pattern, since, limit }: Search) -> Result<Found> {
    let query = LogQuery { since_ms: since_ms(since)?, grep: Some(pattern), ..LogQuery::default() };
    let mut items = c.core.log(&c.person, c.part("host"), query).await?;
    let (mut latest, mut total) = (VecDeque::new(), 0);
    while let Some(batch) = items.recv().await {
        for item in batch {
            if let LogItem::Line { at_ms, mut text } = item {
                text.truncate(clip(&text, MATCH_BYTES).len());
                text.shrink_to(MATCH_BYTES);
                latest.push_front((at_ms, text));
                latest.truncate(rows(limit) as usize);
                total += 1;
            }
        }
    }
    let matches = latest.into_iter().map(|(at_ms, text)| Match { time: timestamp(at_ms), text });
    Ok(Found { matches: matches.collect(), total })
}

fn add_text(all: String, item: LogItem) -> String {
    match item {
        LogItem::Line { text, .. } => all + &text + "\n",
        LogItem::Note { at_ms, text } | LogItem::Loss { at_ms, text } => {
            all + &format!("[{} {}]\n", timestamp(at_ms), portcullis::text::visible(&text))
        }
        LogItem::Bytes(_) => all,
    }
}

async fn export(c: Call, Nothing {}: Nothing) -> Result<Download> {
    let (folder, (out, pieces)) = (c.core.audit_folder(&c.person, None)?, mpsc::channel(2));
    let turn = LongRead::begin(c.person.name()).await?;
    tokio::task::spawn_blocking(move || {
        let _turn = turn;
        let mut pipe = BufWriter::with_capacity(64 << 10, Pipe(out.clone()));
        // An error breaks the download off, so that a part cannot pass for the whole.
        if let Err(error) =
            audit::export(&folder, &mut pipe).map_err(io::Error::other).and_then(|()| pipe.flush())
        {
            let _ = out.blocking_send(Err(error));
        }
    });
    Ok(download(&c, pieces, |piece| piece))
}

struct Pipe(mpsc::Sender<io::Result<Vec<u8>>>);

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .blocking_send(Ok(bytes.into()))
            .map(|()| bytes.len())
            .map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// It is broken off if the person's access ends meanwhile.
fn download<T: Send + 'static>(
    c: &Call,
    mut pieces: mpsc::Receiver<T>,
    bytes: fn(T) -> io::Result<Vec<u8>>,
) -> Download {
    let person = c.person.clone();
    let allowed = move |piece| person.still_valid().map_err(io::Error::other).and_then(|()| bytes(piece));
    Download(Body::from_stream(stream::poll_fn(move |context| {
        pieces.poll_recv(context).map(|piece| piece.map(&allowed))
    })))
}
