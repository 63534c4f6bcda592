//! Frames of output joined into long passages, for readers that go through much of a recording.

use std::borrow::Borrow;
use std::sync::mpsc::sync_channel;
use std::thread;

use super::{Body, Frame};

/// How much is handed from thread to thread at once, so that waking one costs little beside the work.
const HANDFUL: usize = 512 << 10;

/// A frame. If it is output, the frames of output that follow it in its block are joined on.
#[derive(Debug)]
pub struct Passage {
    pub frame: Frame,
    pub joints: Joints,
}

/// Where each joined frame began.
#[derive(Debug, Default)]
pub struct Joints(pub(super) Vec<Joint>);

#[derive(Debug)]
pub(super) struct Joint {
    pub offset: u64,
    pub at_ms: i64,
    pub synced: bool,
}

impl Joints {
    /// The time of the byte just before `offset`, unless that is in the first frame.
    pub fn time_before(&self, offset: u64) -> Option<i64> {
        self.0[..self.0.partition_point(|joint| joint.offset < offset)].last().map(|joint| joint.at_ms)
    }
}

impl Passage {
    pub(super) fn into_frames(self) -> impl Iterator<Item = Frame> {
        let Passage { mut frame, joints } = self;
        let mut later = Vec::with_capacity(joints.0.len());
        if let Body::Output(bytes) = &mut frame.body {
            for Joint { offset, at_ms, synced } in joints.0.into_iter().rev() {
                let body = Body::Output(bytes.split_off((offset - frame.offset) as usize));
                later.push(Frame { at_ms, synced, offset, body });
            }
        }
        std::iter::once(frame).chain(later.into_iter().rev())
    }

    fn weight(&self) -> usize {
        size_of::<Self>() + if let Body::Output(bytes) = &self.frame.body { bytes.len() } else { 0 }
    }
}

/// Gives each passage to `take`, until that returns `None`, while another thread unpacks the next ones.
pub fn read_ahead<P: Borrow<Passage> + Send>(
    passages: impl Iterator<Item = P> + Send,
    mut take: impl FnMut(P) -> Option<()>,
) -> Option<()> {
    let mut passages = passages.fuse();
    thread::scope(|scope| {
        let ((out, handfuls), passages) = (sync_channel(1), &mut passages);
        let unpack = move || {
            let (mut handful, mut weight) = (Vec::new(), 0);
            for passage in passages {
                weight += passage.borrow().weight();
                handful.push(passage);
                if weight >= HANDFUL {
                    out.send(std::mem::take(&mut handful)).ok()?;
                    weight = 0;
                }
            }
            out.send(handful).ok()
        };
        let _ = thread::Builder::new().name("rec-read".into()).spawn_scoped(scope, unpack);
        handfuls.into_iter().flatten().try_for_each(&mut take)
    })?;
    // All of them are left if no thread could be had.
    passages.try_for_each(take)
}
