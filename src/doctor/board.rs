//! The board, its supply and clock, and what is wired to its header.

use super::{Account, Exam};
use crate::adapters::{entries, read};
use crate::config::{Active, Config};
use crate::gpio::Gpio;
use crate::gpio::header::{boot_level, describe};
use crate::panel::oled;

impl Exam {
    pub(super) fn board(&mut self) {
        let model = rppal::system::DeviceInfo::new().map(|board| board.model().to_string()).ok();
        let model = model.or_else(|| read(&self.system.path("sys/firmware/devicetree/base/model")));
        let kernel = rustix::system::uname().release().to_string_lossy().into_owned();
        self.ok("board", format!("{}, Linux {kernel}", model.as_deref().unwrap_or("not a Raspberry Pi")));
    }

    pub(super) fn supply(&mut self) {
        let mut sensors = entries(&self.system.path("sys/class/hwmon")).into_iter();
        let Some(sensor) = sensors.find(|sensor| read(&sensor.join("name")).as_deref() == Some("rpi_volt"))
        else {
            return;
        };
        match read(&sensor.join("in0_lcrit_alarm")).as_deref() {
            Some("0") => self.ok("supply", "no under-voltage now"),
            Some(_) => self.fault(
                "supply",
                "the 5 V supply is too low, which drops adapters and damages the card",
                "Use the official supply, and put the adapters on a powered hub.",
            ),
            None => {}
        }
    }

    pub(super) fn clock(&mut self) {
        let now = format!("{:.0}", jiff::Timestamp::now());
        match crate::clock::synchronised() {
            true => self.ok("clock", format!("{now}, set from the network")),
            false => self.warn(
                "clock",
                format!(
                    "{now}, not set by systemd-timesyncd since boot; consoles work, but times may be off"
                ),
                "Check `timedatectl`, and that an NTP server can be reached.",
            ),
        }
    }

    pub(super) fn lines(&mut self, config: &Config, account: &Account) {
        let panel = &config.panel;
        let panel =
            [("the button", panel.button), ("the deny button", panel.deny_button), ("the LED", panel.led)];
        let mut uses: Vec<_> =
            panel.into_iter().filter_map(|(part, line)| Some((part.to_owned(), line?, None))).collect();
        for host in config.hosts.values() {
            let power =
                host.power.iter().flat_map(|power| power.gpio.iter().map(|line| (line, power.active)));
            let relays = power.chain(host.reset.map(|reset| (reset.gpio, reset.active)));
            uses.extend(
                relays.map(|(line, active)| (format!("a relay of {}", host.name), line, Some(active))),
            );
        }
        if config.gpio.simulated {
            return self.warn(
                "gpio",
                "the lines are simulated",
                "Remove `simulated` from [gpio] on a real box.",
            );
        }
        let gpio = Gpio::chip(config.gpio.chip.as_deref());
        for (part, line, active) in uses {
            let place = format!("{part} on {}", describe(line));
            match gpio.inspect(line).map(|chip| account.barred_from(&chip)) {
                Err(error) => self.fault("gpio", format!("{part} cannot be used"), format!("Cause: {error}.")),
                Ok(Some(mend)) => self.fault("gpio", format!("{} may not use {place}", account.name), mend),
                Ok(None) if active.is_some_and(|active| boot_level(line) == Some(active == Active::High)) => self.warn(
                    "gpio",
                    format!("{place} is pulled towards its active level while a Pi boots, and may click"),
                    "Use GPIO 4 to 8 for an active-low relay and 9 to 27 for an active-high one, or fit a 10 kΩ resistor.",
                ),
                Ok(None) => self.ok("gpio", place),
            }
        }
    }

    pub(super) fn display(&mut self, config: &Config, account: &Account) {
        if config.panel.display.is_none() || config.gpio.simulated {
            return;
        }
        match (account.barred_from(format!("/dev/i2c-{}", oled::BUS).as_ref()), oled::find()) {
            (Some(mend), _) => {
                self.fault("i2c", format!("{} may not use the display's bus", account.name), mend)
            }
            (_, Err(why)) => self.fault("i2c", "the display cannot be used", format!("Cause: {why}.")),
            (_, Ok((_, address))) => self.ok("i2c", format!("the display answers at {address:#x}")),
        }
    }
}
