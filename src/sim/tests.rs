use std::os::unix::fs::OpenOptionsExt;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tokio::fs::File;

use super::*;
use crate::gpio::Gpio;

/// Drives a device with no PTY and no clock.
pub(super) struct Rig<M> {
    pub machine: M,
    pub now: i64,
    keys: editor::Keys,
}

impl<M: Machine> Rig<M> {
    pub fn new(make: impl FnOnce(i64) -> M) -> Rig<M> {
        let now = 1_800_000_000_000;
        let mut rig = Rig { machine: make(now), now, keys: editor::Keys::default() };
        rig.wait(0);
        rig
    }

    pub fn send(&mut self, typed: &str) -> String {
        for key in typed.bytes().filter_map(|byte| self.keys.decode(byte)) {
            self.machine.key(key, self.now);
        }
        self.wait(0)
    }

    pub fn wait(&mut self, ms: i64) -> String {
        let end = self.now + ms;
        while let Some(due) = self.machine.deadline().filter(|due| *due <= end) {
            self.now = self.now.max(due);
            self.machine.tick(self.now);
        }
        self.now = end;
        self.machine.screen().take().replace("\r\n", "\n")
    }
}

fn open(device: &Device) -> File {
    let flags = rustix::fs::OFlags::NOCTTY.bits() as i32;
    std::fs::File::options().read(true).write(true).custom_flags(flags).open(device.path()).unwrap().into()
}

async fn read_until(port: &mut File, end: &str) -> String {
    let mut seen = String::new();
    while !seen.ends_with(end) {
        seen.push(port.read_u8().await.unwrap().into());
    }
    seen
}

#[tokio::test]
async fn a_switch_keeps_its_state_when_its_port_is_reopened() {
    let device = switch("sw1").unwrap();
    for (typed, prompt) in [("conf t\r\n", "sw1(config)#"), ("vlan 5\n", "sw1(config-vlan)#")] {
        let mut port = open(&device);
        port.write_all(typed.as_bytes()).await.unwrap();
        assert_eq!(read_until(&mut port, prompt).await.matches(prompt).count(), 1);
    }
}

#[tokio::test]
async fn the_shortest_pulse_on_either_relay_restarts_a_board() {
    let (gpio, bench) = Gpio::simulated();
    let device = board("pi", &bench, 23, 24).unwrap();
    let mut port = open(&device);
    read_until(&mut port, "root@pi:~# ").await;
    for line in [23, 24] {
        gpio.output(line, true).unwrap().set(false).unwrap();
        assert!(read_until(&mut port, "autoboot:").await.contains("U-Boot"));
    }
}

fn typing() -> impl Strategy<Value = Vec<String>> {
    let words = "conf t\r|int g1/0/1\r|no |do |sh |run |vlan 7|reload|exit\r|\r|\r| |?|\t|\x1a|\x1b[A|\x1b[D|echo |'|$|&&";
    let word = prop::sample::select(words.split('|').map(String::from).collect::<Vec<_>>());
    prop::collection::vec(prop_oneof![3 => word, 1 => "[\\x00-\\x7fé]{1,3}"], 0..60)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn after_any_typing_a_prompt_can_be_had_again(typed in typing()) {
        let mut switch = Rig::new(|now| switch::Switch::new("sw1", now).unwrap());
        let mut board = Rig::new(|now| board::Board::new("pi", now).unwrap());
        for text in typed.iter().map(String::as_str).chain(["\x03"]) {
            switch.send(text);
            board.send(text);
        }
        switch.wait(10_000);
        board.wait(10_000);
        prop_assert!(switch.send("\x03\r\x03show clock\r").contains(" UTC "));
        prop_assert!(board.send("\x03echo o''k\r").contains("\nok\n"));
    }
}
