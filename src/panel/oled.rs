//! An SSD1306 on the header's I2C bus. Every call blocks: a frame takes about 0.1 s at 100 kHz.

use embedded_graphics::prelude::{Dimensions, DrawTarget};
use rppal::i2c::I2c;
use ssd1306::mode::BufferedGraphicsMode;
use ssd1306::prelude::{DisplayConfig, DisplayRotation, DisplaySize128x64, I2CInterface};
use ssd1306::{I2CDisplayInterface, Ssd1306};

use super::Frame;

/// The bus on pins 3 and 5 of every 40-pin header.
pub const BUS: u8 = 1;
/// A solder bridge on the module picks one.
const ADDRESSES: [u8; 2] = [0x3c, 0x3d];
const SILENT: &str = "it does not answer; check that SDA is on pin 3, SCL on pin 5, and that it has power";

pub struct Oled(Ssd1306<I2CInterface<I2c>, DisplaySize128x64, BufferedGraphicsMode<DisplaySize128x64>>);

impl Oled {
    pub fn open() -> Result<Self, String> {
        let (bus, address) = find()?;
        let interface = I2CDisplayInterface::new_custom_address(bus, address);
        let mut display = Ssd1306::new(interface, DisplaySize128x64, DisplayRotation::Rotate0)
            .into_buffered_graphics_mode();
        display.init().map_err(|_| SILENT)?;
        Ok(Self(display))
    }

    /// A dark frame switches the panel off.
    pub fn show(&mut self, frame: &Frame) -> Result<(), String> {
        let sent = self.0.fill_contiguous(&frame.bounding_box(), frame.pixels().map(Into::into));
        let sent =
            sent.and_then(|()| self.0.flush()).and_then(|()| self.0.set_display_on(*frame != Frame::DARK));
        sent.map_err(|_| SILENT.into())
    }
}

impl Drop for Oled {
    /// The display keeps its picture by itself, and a stopped box must not look armed.
    fn drop(&mut self) {
        let _ = self.0.set_display_on(false);
    }
}

/// The bus, and the address that answers. It changes nothing on the display.
pub fn find() -> Result<(I2c, u8), String> {
    let mut bus = I2c::with_bus(BUS).map_err(|error| {
        format!("/dev/i2c-{BUS} cannot be opened ({error}); add `dtparam=i2c_arm=on` to config.txt, and load `i2c-dev`")
    })?;
    // A control byte that announces commands, and none.
    let answers =
        |address: &u8| bus.set_slave_address((*address).into()).and_then(|()| bus.write(&[0])).is_ok();
    let address = ADDRESSES.into_iter().find(answers).ok_or(SILENT)?;
    Ok((bus, address))
}
