//! Makes choices and streams out of a fuzzer's bytes.

/// In a stream, this and the next byte stand for one of the target's words, which chance would seldom spell.
pub(super) const WORD: u8 = 0xf7;

pub(crate) struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    /// 0 once the input is used up.
    pub fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or_default()
    }

    pub fn bytes(&mut self, most: usize) -> &'a [u8] {
        self.0.split_off(..most.min(self.0.len())).unwrap_or_default()
    }

    pub fn pick<T: Copy>(&mut self, among: &[T]) -> T {
        among[usize::from(self.byte()) % among.len()]
    }

    /// The size of the reads that a stream comes in.
    pub fn read_size(&mut self) -> usize {
        usize::from(self.byte() % 16) + 1
    }

    /// All that is left.
    pub fn stream(mut self, words: &[impl AsRef<[u8]> + Copy]) -> Vec<u8> {
        let mut stream = Vec::new();
        while !self.0.is_empty() {
            match self.byte() {
                WORD => stream.extend(self.pick(words).as_ref()),
                byte => stream.push(byte),
            }
        }
        stream
    }
}
