//! The 40-pin header of a Raspberry Pi.

/// The pin of each BCM line, from line 0.
const PINS: [u8; 28] = [
    27, 28, 3, 5, 7, 29, 31, 26, 24, 21, 19, 23, 32, 33, 8, 10, 36, 11, 12, 35, 38, 40, 15, 16, 18, 22, 37,
    13,
];

/// A line as someone with a jumper wire needs to hear of it.
pub fn describe(line: u32) -> String {
    PINS.get(line as usize).map_or(format!("GPIO {line}"), |pin| format!("GPIO {line} (pin {pin})"))
}

/// The level to which the chip's own resistor pulls a line from power-up until software claims it.
pub fn boot_level(line: u32) -> Option<bool> {
    PINS.get(line as usize).map(|_| line <= 8)
}
