//! Console recordings: everything that each device printed, with when, kept under a quota.
//!
//! A console's folder holds numbered segments, each a run of checksummed blocks of frames. The newest is
//! appended to; the others are compressed. Order comes from numbers and offsets, never from the clock.
//! What is typed is not recorded, since unechoed typing holds passwords.
//!
//! A [`Track`] only fills a bounded buffer. One thread empties the buffers into segments, and a second does
//! the slow work of syncing, compressing and evicting, so that it never delays the first.

mod block;
mod buffer;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod keeper;
mod passage;
mod reader;
mod recorder;
mod segment;
#[cfg(test)]
mod tests;
mod writer;

use serde::{Deserialize, Serialize};

pub use passage::{Joints, Passage, read_ahead};
pub use reader::{exists, passages, read};
pub use recorder::{Recorder, Track};

/// Something that happened to a console, other than output.
// Stored by position: add new variants at the end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Note {
    Online,
    Offline(String),
    Resize {
        columns: u16,
        rows: u16,
    },
    Mark(String),
    /// So many bytes of output are not in the recording. They still count towards offsets.
    Gap(u64),
}

/// Where reading begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// The oldest frame that is still kept.
    Beginning,
    /// Exactly this byte of output, or a [`Note::Gap`] if it is no longer kept.
    Offset(u64),
    /// The first frame stamped at or after this time, in Unix milliseconds. All that was recorded later
    /// follows, even if the clock went back meanwhile.
    Time(i64),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    /// The wall clock when the frame began, in Unix milliseconds.
    pub at_ms: i64,
    /// Whether that clock had been synchronised.
    pub synced: bool,
    /// How many bytes the console had printed before this frame.
    pub offset: u64,
    pub body: Body,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Body {
    Output(Vec<u8>),
    Note(Note),
    /// Part of the recording cannot be read, and why. The next frame's offset shows how much output went.
    Damaged(String),
}
