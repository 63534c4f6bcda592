//! One picture on the display.

use std::convert::Infallible;

use embedded_graphics::pixelcolor::BinaryColor;
use embedded_graphics::prelude::{DrawTarget, OriginDimensions, Pixel, Size};

/// 128 by 64 pixels. It serialises as the Base64 of 1,024 bytes: rows from the top, 16 bytes each, with the
/// leftmost pixel in the highest bit.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Frame([u128; Frame::HEIGHT as usize]);

impl Frame {
    pub const WIDTH: u32 = 128;
    pub const HEIGHT: u32 = 64;
    pub const DARK: Self = Self([0; _]);

    /// Whether each pixel is lit, row by row.
    pub fn pixels(&self) -> impl Iterator<Item = bool> {
        self.0.iter().flat_map(|row| (0..Self::WIDTH).rev().map(move |bit| row >> bit & 1 == 1))
    }
}

impl Default for Frame {
    fn default() -> Self {
        Self::DARK
    }
}

impl serde::Serialize for Frame {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&data_encoding::BASE64.encode(self.0.map(u128::to_be_bytes).as_flattened()))
    }
}

impl OriginDimensions for Frame {
    fn size(&self) -> Size {
        Size::new(Self::WIDTH, Self::HEIGHT)
    }
}

impl DrawTarget for Frame {
    type Color = BinaryColor;
    type Error = Infallible;

    fn draw_iter<I: IntoIterator<Item = Pixel<BinaryColor>>>(&mut self, pixels: I) -> Result<(), Infallible> {
        for Pixel(point, colour) in pixels {
            let bit = u32::try_from(point.x).ok().and_then(|x| (1u128 << 127).checked_shr(x));
            if let Some((row, bit)) = usize::try_from(point.y).ok().and_then(|y| self.0.get_mut(y)).zip(bit) {
                *row = if colour.is_on() { *row | bit } else { *row & !bit };
            }
        }
        Ok(())
    }
}
