//! Limits on what callers may bring. Each refusal names the limit that was passed.

mod shared;

use std::time::Duration;

pub use shared::LongRead;
pub(crate) use shared::{OutputRoom, room_for_pattern};

use crate::{Code, Result};

pub const HTTP_BODY: usize = 1 << 20;
/// A body from someone who has shown no credential. A longer one from anyone else waits its turn.
pub const SMALL_BODY: usize = 32 << 10;
/// Values in a JSON body. Parsed, each takes about a hundred bytes, however short it was.
pub const JSON_VALUES: usize = 20_000;
pub const COMMAND_BYTES: usize = 4 << 10;
pub const REASON_BYTES: usize = 2 << 10;
pub const PATTERN_BYTES: usize = 1 << 10;
pub const IDEMPOTENCY_KEY_BYTES: usize = 256;
pub const NAME_BYTES: usize = 64;
pub const SECRET_BYTES: usize = 16 << 10;
pub const CONFIG_BYTES: usize = 1 << 20;
pub const BATCH_STEPS: usize = 1000;
pub const KEYS: usize = 256;
/// Requests of one agent that wait for a person.
pub const PENDING_PER_AGENT: usize = 32;
/// Unfinished requests of one agent, cleared ones included.
pub const LIVE_PER_AGENT: usize = 256;
/// Unfinished requests of all callers. The last few places are kept for people.
pub const LIVE: usize = 1024;
pub const LIVE_KEPT_FOR_PEOPLE: usize = 24;
/// The size, as stored, of one caller's unfinished requests, and of all callers'.
pub const LIVE_BYTES_PER_AGENT: usize = 4 << 20;
pub const LIVE_BYTES: usize = 16 << 20;
/// The size, as stored, of one agent's requests that wait for a person or are refused. Each is audited whole.
pub const UNCLEARED_BYTES_PER_DAY: u32 = 32 << 20;
/// A request up to this size is let in whatever the others take.
pub const SMALL_REQUEST: usize = 8 << 10;
pub const TERMINALS_PER_AGENT: usize = 64;
pub const CALLS_PER_SECOND: u32 = 200;
pub const OUTPUT_BYTES: usize = 16 << 20;
/// The output of all running requests together.
pub const ALL_OUTPUT_BYTES: usize = 48 << 20;
/// Log lines kept with one request.
pub const LOG_LINES: usize = 100;
pub const GRANT_MINUTES: u32 = 24 * 60;
/// Output in one result. Some MCP clients cut a result near 10 KB.
pub const PAGE_BYTES: usize = 8 << 10;
pub const MAX_PAGE_BYTES: usize = 1 << 20;
/// MCP clients give up after 60 s.
pub const DEFAULT_WAIT: Duration = Duration::from_secs(25);
pub const MAX_WAIT: Duration = Duration::from_secs(50);

/// Refuses `count` of `unit` in `what` if it is over `limit`.
pub(crate) fn at_most(what: &str, count: usize, limit: usize, unit: &str) -> Result<()> {
    if count <= limit {
        return Ok(());
    }
    let kib =
        if unit == "bytes" && limit >= 1024 { format!(" ({} KiB)", limit >> 10) } else { String::new() };
    Code::Limit.refuse(
        format!("{what} has {count} {unit}, and the limit is {limit}{kib}."),
        "Shorten it, or split it up.",
    )
}

/// Refuses a change that would leave `whose` with `count` `things`, if that is over `limit`.
pub(crate) fn keeps_at_most(whose: &str, count: usize, limit: usize, things: &str) -> Result<()> {
    if count <= limit {
        return Ok(());
    }
    Code::Limit.refuse(
        format!("{whose} would have {count} {things}, and the limit is {limit}."),
        "Remove some that are no longer used.",
    )
}

/// Compiles a caller's regular expression. `^` and `$` match at each line.
pub(crate) fn pattern(argument: &str, text: &str) -> Result<regex::Regex> {
    at_most(&format!("`{argument}`"), text.len(), PATTERN_BYTES, "bytes")?;
    regex::RegexBuilder::new(text).multi_line(true).size_limit(2 << 20).build().map_err(|error| {
        let error = error.to_string();
        let cause =
            error.lines().last().unwrap_or_default().trim_start_matches("error: ").trim_end_matches('.');
        Code::BadArgument.because(
            format!("`{argument}` is not a regular expression: {cause}."),
            "Put a backslash before any of ()[]{}*+?.| that is meant literally.",
        )
    })
}
