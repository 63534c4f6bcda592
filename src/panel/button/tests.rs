use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::ButtonEvent::*;
use super::*;
use crate::gpio::Gpio;

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Plays alternating levels, each for so many milliseconds, and returns the events with their times.
fn play(start: Instant, mut down: bool, spans: &[u64]) -> Vec<(Instant, ButtonEvent)> {
    let (mut button, first) = Debouncer::start(down, start);
    let mut events: Vec<_> = first.map(|event| (start, event)).into_iter().collect();
    let mut now = start;
    for span in spans {
        now += ms(*span);
        while let Some(due) = button.deadline().filter(|due| *due <= now) {
            events.extend(button.tick(due).map(|event| (due, event)));
        }
        down = !down;
        button.edge(down, now);
    }
    events
}

#[test]
fn presses_are_told_apart_by_their_length() {
    let start = Instant::now();
    let events =
        |down, spans| play(start, down, spans).into_iter().map(|(_, event)| event).collect::<Vec<_>>();
    let held = Held { began: start + ms(100) };
    assert_eq!(events(false, &[100, 5, 100]), []);
    assert_eq!(events(false, &[100, 499, 100]), [Tap]);
    assert_eq!(events(false, &[100, 2, 1, 3, 1, 600, 2, 2, 100]), [held]);
    assert_eq!(events(false, &[100, 3000, 100]), [held, LongHold]);
    assert_eq!(events(false, &[100, 40_000, 100]), [held, LongHold, Stuck, Freed]);
    assert_eq!(events(true, &[5000, 3, 5000, 100]), [Stuck, Freed]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn exactly_the_steady_presses_from_a_released_button_fire_once_each(
        down_at_start: bool,
        spans in prop::collection::vec(prop_oneof![0..40u64, 20..600u64, 450..4000u64], 0..60),
    ) {
        let start = Instant::now();
        let (mut now, mut began, mut spent, mut expected) = (start, None, down_at_start, Vec::new());
        for (index, span) in spans.iter().map(|span| ms(*span)).enumerate() {
            if (index % 2 == 0) == down_at_start {
                let began = *began.get_or_insert(now);
                if span >= HOLD && !spent {
                    expected.push((now + HOLD, Held { began }));
                    spent = true;
                }
            } else if span >= SETTLE {
                (began, spent) = (None, false);
            }
            now += span;
        }
        let mut events = play(start, down_at_start, &spans);
        events.retain(|(_, event)| matches!(event, Held { .. }));
        prop_assert_eq!(events, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_line_held_at_start_approves_nothing_until_it_is_pressed_afresh() {
    let (gpio, bench) = Gpio::simulated();
    bench.set_pressed(17, true);
    let (sender, events) = std::sync::mpsc::channel();
    tokio::spawn(watch(gpio.button(17).unwrap(), move |event| sender.send(event).unwrap()));
    let began = tokio::time::Instant::now().into_std() + ms(2000);
    for down in [true, false, true, false] {
        bench.set_pressed(17, down);
        tokio::time::sleep(ms(1000)).await;
    }
    assert_eq!(events.try_iter().collect::<Vec<_>>(), [Stuck, Freed, Held { began }]);
}
