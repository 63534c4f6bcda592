use std::path::PathBuf;

use super::chip::choose;
use super::*;

fn chips(labels: &[&str]) -> Vec<(PathBuf, String)> {
    labels
        .iter()
        .enumerate()
        .map(|(n, label)| (format!("/dev/gpiochip{n}").into(), label.to_string()))
        .collect()
}

#[test]
fn the_default_chip_is_the_header_or_the_only_one() {
    let pi5 = chips(&["gpio-brcmstb@107d508500", "ftdi-cbus", "pinctrl-rp1"]);
    assert_eq!(choose(None, &pi5, None), Ok("/dev/gpiochip2".into()));
    assert_eq!(choose(Some("ftdi-cbus"), &pi5, None), Ok("/dev/gpiochip1".into()));
    assert_eq!(choose(None, &chips(&["9030000.pl061"]), None), Ok("/dev/gpiochip0".into()));
}

#[test]
fn a_chip_is_never_guessed() {
    let twins = chips(&["ftdi-cbus", "ftdi-cbus"]);
    assert!(matches!(choose(None, &twins, None), Err(GpioError::AmbiguousChip { .. })));
    assert!(matches!(choose(Some("ftdi-cbus"), &twins, None), Err(GpioError::AmbiguousChip { .. })));
    let unknown = choose(Some("rp1"), &chips(&["pinctrl-rp1"]), None).unwrap_err();
    assert!(unknown.to_string().ends_with("/dev/gpiochip0 (pinctrl-rp1)"));
    assert_eq!(choose(None, &[], None), Err(GpioError::NoChip));
    let denied = GpioError::Permission { chip: "/dev/gpiochip1".into() };
    assert_eq!(choose(None, &chips(&["ftdi-cbus"]), Some(denied.clone())), Err(denied));
}

#[test]
fn an_output_starts_at_its_level_and_is_released_without_an_edge() {
    let (gpio, bench) = Gpio::simulated();
    let level = bench.level(23);
    let mut relay = gpio.output(23, true).unwrap();
    assert_eq!(*level.borrow(), Some(true));
    relay.set(false).unwrap();
    relay.set(false).unwrap();
    drop(relay);
    assert_eq!(*level.borrow(), None);
    let _again = gpio.output(23, false).unwrap();
    assert_eq!(bench.edges(23), [true, false]);
}

#[test]
fn a_held_line_is_refused_and_left_as_it_was() {
    let (gpio, bench) = Gpio::simulated();
    let _relay = gpio.output(4, false).unwrap();
    assert!(matches!(gpio.output(4, true), Err(GpioError::Busy { line: 4, .. })));
    assert!(matches!(gpio.button(4), Err(GpioError::Busy { line: 4, .. })));
    assert_eq!(*bench.level(4).borrow(), Some(false));
}

#[tokio::test]
async fn a_spike_is_reported_with_the_level_after_it() {
    let (gpio, bench) = Gpio::simulated();
    let mut button = gpio.button(17).unwrap();
    bench.set_pressed(17, true);
    bench.set_pressed(17, false);
    assert_eq!(button.changed().await, Ok(false));
}
