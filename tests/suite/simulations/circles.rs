//! The sample `circles`.

use std::f32::consts::PI;
use std::io::Cursor;

use warpgrain::{Bridge, Device};
use warpgrain_samples::circles::{self, Args};
use warpgrain_tests::on_both_devices;

use super::size;

async fn run(device: Device, text: &[u8], steps: u64) -> Result<String, String> {
    let (folder, mut out) = (tempfile::tempdir().unwrap(), Vec::new());
    let file = folder.path().join("agents.csv");
    std::fs::write(&file, text).unwrap();
    let args = Args { file: Some(file), steps, agents: 1, picture: "unused".into() };
    let ran = circles::run(args, Bridge::new(device).unwrap(), &mut out).await;
    ran.map(|()| String::from_utf8(out).unwrap()).map_err(|error| format!("{error:#}"))
}

fn plain_step(all: &[[f32; 3]]) -> Vec<[f32; 3]> {
    let moved = |own: &[f32; 3]| {
        let (mut sum, mut count) = ([0.0; 3], 0.0_f32);
        for other in all {
            let offset = [other[0] - own[0], other[1] - own[1], other[2] - own[2]];
            let d = (offset[0] * offset[0] + offset[1] * offset[1] + offset[2] * offset[2]).sqrt();
            if d > 0.0 && d < 2.0 {
                (0..3).for_each(|axis| sum[axis] += -0.05 * (PI * d).sin() * offset[axis] / d);
                count += 1.0;
            }
        }
        [0, 1, 2].map(|axis| own[axis] + sum[axis] / count.max(1.0))
    };
    all.iter().map(moved).collect()
}

on_both_devices! {
    async fn agents_move_as_in_a_plain_loop(device: Device) within 200 {
        let mut first = circles::scattered(size(device, [200, 1000, 3000]), 7);
        first.iter_mut().for_each(|position| position[0] -= 4.0);
        first.extend([first[0], [1e6, -1e6, 3.0]]);
        let text = String::from_iter(first.iter().map(|[x, y, z]| format!("{x},{y},{z}\n")));
        let out = run(device, text.as_bytes(), 3).await.unwrap();
        let moved = Vec::from_iter(out.split([',', '\n']).filter_map(|it| it.parse::<f32>().ok()));
        let expected = (0..3).fold(first.clone(), |all, _| plain_step(&all));
        assert_eq!(moved.len(), 3 * first.len());
        let worst = |other: &[[f32; 3]]| moved.iter().zip(other.as_flattened()).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max);
        assert!(worst(&expected) < 1e-3 && worst(&first) > 0.02, "{} {}", worst(&expected), worst(&first));
        assert_eq!(run(device, text.as_bytes(), 3).await.unwrap(), out);
    }
}

#[tokio::test]
async fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let clean = run(Device::Cpu, b"x,y,z\n0.5,0,0\n1,0.25,-1\n", 2).await.unwrap();
    assert!(clean.starts_with("x,y,z\n0.5") && clean.lines().count() == 3, "{clean}");
    let wide = Vec::from_iter(
        "\u{feff}X\tY\tZ\r\n0.5\t0\t0\r\n1\t0.25\t-1".encode_utf16().flat_map(u16::to_le_bytes),
    );
    for saved in [
        &b"\xEF\xBB\xBFMy agents\r\n\r\nname;Z;x;y\r\n\"Zo\xEB; Ada\";0;0,5;0\r\n;;;\r\nBo;-1;1;0,25\r\n"[..],
        b" x , y , z \r\"0,5\",0,0\r\r1,\"0,25\",-1",
        &wide,
    ] {
        assert_eq!(run(Device::Cpu, saved, 2).await.as_ref(), Ok(&clean));
    }
    assert_eq!(run(Device::Cpu, b"", 2).await.unwrap(), "");
}

#[tokio::test]
async fn a_bad_line_is_named() {
    for (text, cause) in [
        ("title\nx,y,z\n1,2,3\n\n\n1,two,3\n", "line 6: `y` is \"two\""),
        ("1,2,3\n1,2\n", "line 2: `z` is missing"),
        ("1,2,3\n1,5,2,3\n", "line 2: expected 3 fields"),
        ("1;2;3\n1;2;inf\n", "line 2: `z` is \"inf\""),
        ("1.5;2;3\n1,500;2;3\n", "line 2: `x` is \"1,500\", and earlier"),
    ] {
        let error = run(Device::Cpu, text.as_bytes(), 1).await.unwrap_err();
        assert!(error.contains(&format!("agents.csv: {cause}")), "{error}");
    }
}

#[tokio::test]
async fn without_a_file_it_draws_its_agents() {
    let folder = tempfile::tempdir().unwrap();
    let picture = folder.path().join("circles.png");
    let args = Args { file: None, steps: 2, agents: 500, picture: picture.clone() };
    circles::run(args, Bridge::new(Device::Cpu).unwrap(), Vec::new()).await.unwrap();
    let mut png =
        png::Decoder::new(Cursor::new(std::fs::read(picture).unwrap())).read_info().unwrap();
    let mut pixels = vec![0; png.output_buffer_size().unwrap()];
    png.next_frame(&mut pixels).unwrap();
    assert!((9 * 150..9 * 350).contains(&pixels.iter().filter(|&&it| it == 1).count()));
}
