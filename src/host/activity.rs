//! How much a console printed in each of the last minutes.

use std::collections::VecDeque;

use tokio::time::Instant;

const MINUTES: u64 = 30;

pub(super) struct Activity {
    began: Instant,
    /// Each minute that had output, counted from `began`, with its bytes.
    busy: VecDeque<(u64, u64)>,
}

impl Activity {
    pub fn new(now: Instant) -> Self {
        Self { began: now, busy: VecDeque::new() }
    }

    pub fn add(&mut self, now: Instant, bytes: usize) {
        let minute = self.minute(now);
        match self.busy.back_mut() {
            Some((last, count)) if *last == minute => *count += bytes as u64,
            _ => {
                self.busy.retain(|(old, _)| old + MINUTES > minute);
                self.busy.push_back((minute, bytes as u64));
            }
        }
    }

    /// Oldest first, ending with the present minute.
    pub fn counts(&self, now: Instant) -> Vec<u64> {
        let present = self.minute(now);
        let count =
            |ago| self.busy.iter().find(|(minute, _)| minute + ago == present).map_or(0, |busy| busy.1);
        (0..MINUTES).rev().map(count).collect()
    }

    fn minute(&self, now: Instant) -> u64 {
        now.duration_since(self.began).as_secs() / 60
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn output_moves_back_a_place_each_minute_and_then_drops_out() {
        let began = Instant::now();
        let at = |seconds| began + Duration::from_secs(seconds);
        let mut activity = Activity::new(began);
        for (second, bytes) in [(1, 5), (59, 2), (130, 9)] {
            activity.add(at(second), bytes);
        }
        assert_eq!(activity.counts(at(185))[26..], [7, 0, 9, 0]);
        assert_eq!(activity.counts(at(30 * 60)).iter().sum::<u64>(), 9);
    }
}
