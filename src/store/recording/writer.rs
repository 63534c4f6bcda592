//! Appending to one console's newest segment.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Seek, SeekFrom};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};

use super::block::{Batch, Flaw};
use super::segment::{self, Segment};

/// A segment's new length, for the keeper.
#[derive(Debug)]
pub(super) struct Written {
    pub folder: PathBuf,
    pub segment: Segment,
    pub length: u64,
}

/// Holds no file open, so an idle console costs no descriptor and a deleted folder is noticed.
#[derive(Debug)]
pub(super) struct Writer {
    folder: PathBuf,
    /// The segment to append to, and its length.
    open: Option<(Segment, u64)>,
    /// The highest segment number used.
    number: u64,
    /// The console's offset after all that is stored.
    end: u64,
}

impl Writer {
    /// Picks up where the last run stopped, reading only the end of the newest segment. Also returns what
    /// was wrong with that, if anything.
    pub fn resume(folder: PathBuf) -> (Writer, Option<String>) {
        let mut writer = Writer { folder, open: None, number: 0, end: 0 };
        let damage = writer.recover().unwrap_or_else(|error| {
            Some(format!("the end of the last recording could not be checked: {error}"))
        });
        (writer, damage)
    }

    fn recover(&mut self) -> io::Result<Option<String>> {
        let Some((number, segment)) = Segment::list(&self.folder)?.pop_last() else { return Ok(None) };
        (self.number, self.end) = (number, segment.offset);
        let mut blocks = segment.read_end(&self.folder, |_| true)?;
        let mut whole = blocks.position();
        while let Some(block) = blocks.next() {
            match block {
                Ok(block) => (self.end, whole) = (block.index.end(), blocks.position()),
                Err(Flaw::Newer) => whole = blocks.position(),
                Err(Flaw::Cut | Flaw::Corrupt) => {}
            }
        }
        if segment.latest_ms.is_some() {
            return Ok(None);
        }
        let torn = blocks.position() - whole;
        let aside = segment.torn_path(&self.folder);
        if torn > 0 {
            let mut file = OpenOptions::new().read(true).write(true).open(segment.path(&self.folder))?;
            file.seek(SeekFrom::Start(whole))?;
            io::copy(&mut file, &mut segment::private().append(true).open(&aside)?)?;
            file.set_len(whole)?;
        }
        self.open = Some((segment, whole));
        let name = aside.file_name().unwrap_or_default().display();
        Ok((torn > 0).then(|| format!("the last {torn} stored bytes were torn, and are set aside in {name}")))
    }

    pub fn end(&self) -> u64 {
        self.end
    }

    /// Stores a batch whole, or not at all.
    pub fn append(&mut self, batch: &Batch, written: &mut Vec<Written>) -> io::Result<()> {
        let reopened = self.open.and_then(|(segment, length)| {
            Some((OpenOptions::new().write(true).open(segment.path(&self.folder)).ok()?, segment, length))
        });
        let (file, segment, length) = match reopened {
            Some(reopened) => reopened,
            None => self.begin(written).map(|(file, segment)| (file, segment, 0))?,
        };
        let block = batch.encode(length, None)?;
        if let Err(error) = file.write_all_at(&block, length) {
            // If this fails too, the next attempt writes over the part that did get there.
            let _ = file.set_len(length);
            return Err(error);
        }
        self.end = batch.index.end();
        self.advance(segment, length + block.len() as u64, written);
        Ok(())
    }

    /// Begins the next segment if the open one has reached `limit`. Doing so at once keeps the console's
    /// offset in a file's name even if all its output is evicted.
    pub fn roll(&mut self, limit: u64, written: &mut Vec<Written>) -> io::Result<()> {
        if self.open.is_some_and(|(_, length)| length >= limit) {
            self.open = None;
            self.begin(written)?;
        }
        Ok(())
    }

    fn begin(&mut self, written: &mut Vec<Written>) -> io::Result<(File, Segment)> {
        create_folder(&self.folder)?;
        if self.number == 0 {
            // The folder may have been unreadable at start, rather than empty.
            self.number = Segment::list(&self.folder)?.into_keys().next_back().unwrap_or(0);
        }
        let segment = Segment { number: self.number.saturating_add(1), offset: self.end, latest_ms: None };
        let file = segment::private().create_new(true).open(segment.path(&self.folder))?;
        self.number = segment.number;
        self.advance(segment, 0, written);
        Ok((file, segment))
    }

    fn advance(&mut self, segment: Segment, length: u64, written: &mut Vec<Written>) {
        self.open = Some((segment, length));
        written.pop_if(|last| last.segment == segment && last.folder == self.folder);
        written.push(Written { folder: self.folder.clone(), segment, length });
    }
}

fn create_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}
