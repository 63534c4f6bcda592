//! An offset as clients hold it: marked with the run of the daemon that gave it out.

use std::sync::LazyLock;

use crate::clock;

/// With the mark above them, a cursor still fits the 53 bits that JSON carries exactly.
const OFFSET_BITS: u32 = 43;

/// Never 0, which a plain offset has.
static RUN: LazyLock<u64> = LazyLock::new(|| {
    (u64::from(crc32fast::hash(clock::boot_id().as_bytes())) + u64::from(std::process::id())) % 1023 + 1
});

#[derive(Clone, Copy)]
pub(crate) struct Cursor(pub u64);

impl Cursor {
    pub fn at(offset: u64) -> Self {
        Self(*RUN << OFFSET_BITS | offset)
    }

    pub fn offset(self) -> u64 {
        self.0 & ((1 << OFFSET_BITS) - 1)
    }

    pub fn is_from_earlier_run(self) -> bool {
        let run = self.0 >> OFFSET_BITS;
        (1..=1023).contains(&run) && run != *RUN
    }
}
