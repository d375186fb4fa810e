//! The `ising` sample, by its picture.

use std::io::Cursor;

use warpgrain::{Bridge, Device};
use warpgrain_samples::ising::{self, Args};
use warpgrain_tests::{on_emulator, sized};

/// Whether each magnet points up, row by row.
async fn picture(device: Device, side: u32, steps: u32, seed: u64) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let (picture, mut out) = (folder.path().join("ising.png"), Vec::new());
    let args = Args { picture: picture.clone(), side, steps, seed };
    ising::run(args, Bridge::new(device).unwrap(), &mut out).await.unwrap();

    let mut png =
        png::Decoder::new(Cursor::new(std::fs::read(picture).unwrap())).read_info().unwrap();
    assert_eq!(png.info().size(), (side, side));
    let mut pixels = vec![0; (side * side) as usize];
    png.next_frame(&mut pixels).unwrap();
    let sum: i64 = pixels.iter().map(|&up| i64::from(up) * 2 - 1).sum();
    assert_eq!(String::from_utf8(out).unwrap(), format!("magnetisation: {sum}\n"));
    pixels
}

warpgrain_tests::on_both_devices! {
    async fn the_cold_side_is_ordered_and_a_seed_repeats(device: Device) {
        let (side, steps) = if on_emulator() { (32, 16) } else { sized((48, 40), (300, 200)) };
        let pixels = picture(device, side, steps, 1).await;
        assert!(pixels == picture(Device::Cpu, side, steps, 1).await);
        assert!(pixels != picture(Device::Cpu, side, steps, 2).await);

        // The share of magnets in a band of columns that point as the one below them does.
        let side = side as usize;
        let aligned = |band: usize| {
            let places: Vec<_> = (0..pixels.len() - side).filter(|i| i % side * 4 / side == band).collect();
            places.iter().filter(|&&i| pixels[i] == pixels[i + side]).count() as f64 / places.len() as f64
        };
        assert!(aligned(0) > 0.8 && aligned(3) < aligned(0) - 0.08, "{} {}", aligned(0), aligned(3));
    }
}
