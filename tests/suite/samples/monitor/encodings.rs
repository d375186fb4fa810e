//! From a file's bytes to its names.

use warpgrain::Device::Cpu;
use warpgrain_samples::monitor::Args;

use super::stored::stored;
use super::{rows, run_on, score};

/// In Windows-1252, and as text.
const NAMES: [(&[u8], &str); 10] = [
    (b"K\xFChlraum", "Kühlraum"),
    (b"temp\xE9rature", "température"),
    (b"S\xE3o Paulo", "São Paulo"),
    (b"caff\xE8", "caffè"),
    (b"\xB5g/m\xB3", "µg/m³"),
    (b"\xA3 sterling", "£ sterling"),
    (b"\x9Cuf \x96 5 \x80", "œuf – 5 €"),
    (b"\xD8 12", "Ø 12"),
    (b"\xB5S", "µS"),
    (b"\xB0C", "°C"),
];

/// So many rows of each name, all with this value.
fn file<'a>(names: impl Iterator<Item = &'a [u8]>, count: usize, value: &str) -> Vec<u8> {
    let lines =
        names.flat_map(|name| [name, b",t,", value.as_bytes(), b"\n"].concat().repeat(count));
    b"series,timestamp,value\n".iter().copied().chain(lines).collect()
}

#[tokio::test]
async fn a_name_is_one_stored_series_in_windows_1252_and_in_utf8() {
    let directory = tempfile::tempdir().unwrap();
    let first = file(NAMES.iter().map(|it| it.0), 200, "1");
    let first = rows(run_on(Cpu, first, stored(directory.path())).await);
    assert!(first.iter().step_by(200).map(|row| &row.0).eq(NAMES.iter().map(|it| it.1)));
    // A new series would score 0.
    let second = file(NAMES.iter().map(|it| it.1.as_bytes()), 1, "2");
    let second = rows(run_on(Cpu, second, stored(directory.path())).await);
    assert!(second.iter().all(|row| row.3 == Some(1.0)), "{second:?}");
}

#[tokio::test]
async fn the_first_accent_may_come_late() {
    let mut content = file([&b"a pump with a long name"[..]].into_iter(), 12_000, "1");
    content.extend(b"\"caf\xE9\",t,1\n");
    assert_eq!(score(Cpu, content).await[12_000].0, "café");
}

#[tokio::test]
async fn what_cannot_be_decoded_is_refused_with_its_line_and_cause() {
    let text = "series,timestamp,value\na,1,1\nb?,2,2\n";
    let with =
        |bytes: &[u8]| text.as_bytes().split(|&it| it == b'?').collect::<Vec<_>>().join(bytes);
    let lone_surrogate = text.encode_utf16().map(|it| if it == 0x3F { 0xD800 } else { it });
    let wide = text.chars().map(u32::from);
    let cases: [(Vec<u8>, _, _); 8] = [
        (
            [0xFEFF].into_iter().chain(lone_surrogate).flat_map(u16::to_le_bytes).collect(),
            3,
            "damaged",
        ),
        ([b"\xEF\xBB\xBF", &*with(b"\xC3")].concat(), 3, "damaged"),
        (with(b" \xED\xE0\xF1\xEE\xF1 \xE2\xEE\xE4\xFB"), 3, "windows-1251"),
        (with(b" \x83\x7C\x83\x93\x83\x76\x82\xCC\x89\xB7\x93\x78"), 3, "Shift_JIS"),
        (text.encode_utf16().flat_map(u16::to_le_bytes).collect(), 1, "UTF-16 without a BOM"),
        ([0xFEFF].into_iter().chain(wide).flat_map(u32::to_le_bytes).collect(), 1, "UTF-32"),
        ([b"PK\x03\x04\x14\0\0\0pump.csv", text.as_bytes()].concat(), 1, "workbook"),
        (b"\x1F\x8B\x08\0\0\0".into(), 1, "archive"),
    ];
    for (content, line, cause) in cases {
        let (out, error) = run_on(Cpu, content, Args::default()).await;
        let error = error.expect(cause);
        assert!(error.contains(&format!("line {line}: ")) && error.contains(cause), "{error}");
        assert!(error.contains("UTF-8") && !out.contains("\nb"), "{error}");
    }
}
