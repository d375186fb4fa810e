//! The simulations' pictures.

use std::fs::File;

/// The colours of the pixels 0 and 1.
const PALETTE: [u8; 6] = [0x14, 0x2B, 0x4D, 0xF4, 0xB9, 0x42];

/// Writes a square PNG.
pub(crate) fn write(file: File, side: u32, pixels: &[u8]) -> Result<(), png::EncodingError> {
    let mut encoder = png::Encoder::new(file, side, side);
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_palette(&PALETTE[..]);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(pixels)?;
    writer.finish()
}
