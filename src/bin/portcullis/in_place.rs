//! Keeps a key's echo on one thread.
//!
//! Futures that share a task and talk through channels wake that task while it runs. Tokio answers by
//! queueing it and rousing another thread, which costs more than handling the key does.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;

const IDLE: u8 = 0;
const POLLING: u8 = 1;
const WOKEN: u8 = 2;
/// After this many, other tasks get their turn.
const POLLS_IN_A_ROW: usize = 4;

#[derive(Default)]
struct Relay {
    state: AtomicU8,
    task: AtomicWaker,
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        if self.state.compare_exchange(POLLING, WOKEN, SeqCst, SeqCst) == Err(IDLE) {
            self.task.wake();
        }
    }
}

/// Runs `work`, and polls it again at once if it is woken while it is being polled.
pub fn in_place<T>(work: impl Future<Output = T>) -> impl Future<Output = T> {
    let (mut work, relay) = (Box::pin(work), Arc::new(Relay::default()));
    let waker = Waker::from(relay.clone());
    poll_fn(move |task| {
        relay.task.register(task.waker());
        for _ in 0..POLLS_IN_A_ROW {
            relay.state.store(POLLING, SeqCst);
            let poll = work.as_mut().poll(&mut Context::from_waker(&waker));
            if relay.state.swap(IDLE, SeqCst) != WOKEN || poll.is_ready() {
                return poll;
            }
        }
        task.waker().wake_by_ref();
        Poll::Pending
    })
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::sync::{mpsc, oneshot};

    use super::*;

    #[test]
    fn a_message_to_an_earlier_future_of_the_same_task_needs_no_second_turn() {
        let (sender, receiver) = oneshot::channel();
        let both = futures_util::future::join(receiver, async { sender.send(7) });
        assert_eq!(in_place(both).now_or_never(), Some((Ok(7), Ok(()))));
    }

    #[tokio::test]
    async fn no_wake_from_another_thread_is_lost() {
        let (sender, mut receiver) = mpsc::channel(1);
        std::thread::spawn(move || (0..2000).try_for_each(|number| sender.blocking_send(number)));
        for number in 0..2000 {
            assert_eq!(in_place(receiver.recv()).await, Some(number));
        }
    }
}
