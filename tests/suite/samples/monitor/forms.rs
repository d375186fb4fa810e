//! Files as people save them. Reading happens on the host, so the CPU device is enough.

use warpgrain::Device::Cpu;
use warpgrain_samples::monitor::{Args, Decimal};

use super::{rows, run, run_on, score};

const CLEAN: &str = "timestamp,value\nmon,1.25\ntue,-3\nwed,\nthu,1234.5\n";

#[tokio::test]
async fn every_form_gives_what_the_clean_file_gives() {
    let utf16 =
        |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    let forms: Vec<Vec<u8>> = vec![
        CLEAN.replace(',', ";").into(),
        CLEAN.replace(',', "\t").into(),
        CLEAN.replace(',', ";").replace('.', ",").into(),
        CLEAN.replace(',', ", ").into(),
        CLEAN.replace('\n', "\r\n").into(),
        CLEAN.replace('\n', "\r").into(),
        CLEAN.replace('\n', "\n\n,\n").into(),
        CLEAN.replace('\n', ",\n").into(),
        CLEAN.trim_end().into(),
        format!("\u{feff}{CLEAN}").into(),
        format!("Pump 7; \"value\" by day\n\nsep=,\n{CLEAN}").into(),
        utf16(&format!("\u{feff}{CLEAN}"), u16::to_le_bytes),
        utf16(&format!("\u{feff}{CLEAN}"), u16::to_be_bytes),
        "\"Value\",Note,\"TIMESTAMP\"\n\"1,25\",\"a\nb\",mon\n-3,,tue\n,,wed\n\"1.234,5\",,thu\n"
            .into(),
        "timestamp;value\nmon;1,250\ntue;-3\nwed;\nthu;1 234,5\n".into(),
        "timestamp\tvalue\nmon\t1.250\ntue\t-3\nwed\t\nthu\t1,234.5\n".into(),
        b"timestamp;value\nmon;1,25\ntue;-3\nwed;\nthu;1\xA0234,5\n".into(),
        b"timestamp,value,\xE7\xE0\xEC\xE5\xF2\xEA\xE0\nmon,1.25,\x81\ntue,-3\nwed,\nthu,1234.5\n"
            .into(),
        b"timestamp,value,unit\nmon,1.25,\xB0C\ntue,-3\nwed,\nthu,1234.5\n".into(),
    ];
    let clean = score(Cpu, CLEAN).await;
    assert_eq!(clean[1], ("pump".into(), "tue".into(), Some(-3.0), Some(1.0)));
    for form in forms {
        assert_eq!(score(Cpu, &form).await, clean, "{}", form.escape_ascii());
    }
}

#[tokio::test]
async fn a_bad_file_is_refused_with_its_line_and_cause() {
    let endless = format!("timestamp,value\n1,2\n\"{}", "x\n".repeat(3 << 20));
    for (content, line, cause, good_rows) in [
        ("", 1, "empty", 0),
        ("time,value\n1,2\n", 1, "`timestamp` and `value`", 0),
        ("timestamp,value,Value\n", 1, "two columns", 0),
        ("PK\x03\x04", 1, "workbook", 0),
        ("timestamp,value\r\n\r\n1,2\r\n2,high\r\n", 4, "\"high\" is not a number", 1),
        ("Title\rtimestamp,value\r\"a\rb\",2\r2,-inf\r", 5, "infinite", 1),
        ("timestamp,value\n1,1e999\n", 2, "infinite", 0),
        ("timestamp,value\n1,2\n2\n", 3, "this row has 1", 1),
        ("timestamp,value\n1,2,5\n", 2, "this row has 3", 0),
        ("value,timestamp\n1,\"a\n2,b\n", 2, "never closed", 0),
        ("series,timestamp,value\n,1,2\n", 2, "series is empty", 0),
        ("timestamp;value\n1;1,5\n2;1.5\n", 3, "decimal comma", 1),
        ("timestamp;value\n1;7\n2;1,234\n3;8\n", 3, "could be 1234 or 1.234", 1),
        ("timestamp,value\n1,2\nTotal,2\n", 3, "a sum and no reading", 1),
        (&endless, 3, "over 4 MiB", 1),
    ] {
        let (out, error) = run_on(Cpu, content, Args::default()).await;
        let error = error.expect(cause);
        assert!(
            error.contains(&format!("pump.csv: line {line}: ")) && error.contains(cause),
            "{error}"
        );
        assert_eq!(out.matches("\npump,").count(), good_rows, "{error}");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn an_endless_line_is_refused() {
    let (_, error) = run(Cpu, Args { files: vec!["/dev/zero".into()], ..Args::default() }).await;
    assert!(error.unwrap().contains("line 1: the row is over 4 MiB"));
}

#[tokio::test]
async fn the_decimal_option_settles_a_doubt() {
    for (decimal, value) in [(Decimal::Point, 1234.0), (Decimal::Comma, 1.234)] {
        let args = Args { decimal: Some(decimal), ..Args::default() };
        assert_eq!(rows(run_on(Cpu, "timestamp;value\n1;1,234\n", args).await)[0].2, Some(value));
    }
}

#[tokio::test]
async fn text_stays_text_and_numbers_read_back() {
    let content = "series,timestamp,value\n=A1,-12.5,1e300\n\"a,\"\"b\",-inf,5e-324\n\tx,@y,7\n";
    let expected = "series,timestamp,value,score\n'=A1,-12.5,1.0e+300,0.0\n\
                    \"a,\"\"b\",'-inf,5.0e-324,0.0\n\"'\tx\",'@y,7.0,0.0\n";
    assert_eq!(run_on(Cpu, content, Args::default()).await, (expected.into(), None));
}

#[tokio::test]
async fn damaged_files_give_scores_or_an_error_with_a_line() {
    let mut random = fastrand::Rng::with_seed(9);
    for _ in 0..warpgrain_tests::sized(60, 2000) {
        let mut content = CLEAN.as_bytes().to_vec();
        for _ in 0..3 {
            let byte = *random.choice(b",;\t\"\r\n\0\xFF\xC3 .-e").unwrap();
            content.insert(random.usize(..=content.len()), byte);
        }
        match run_on(Cpu, &content, Args::default()).await {
            (_, Some(error)) => assert!(error.contains("pump.csv: line "), "{error}"),
            scored => assert!(!rows(scored).is_empty(), "{}", content.escape_ascii()),
        }
    }
}

/// Each row is long, so that a few thousand fill several chunks, which are parsed side by side.
fn long_file(values: impl Iterator<Item = &'static str>) -> String {
    let note = format!("\"{}\n\"\"\"", "x".repeat(200));
    let rows = values.enumerate().map(|(row, value)| format!("{row};{value};{note}\r\n"));
    format!("timestamp;value;note\r\n{}", rows.collect::<String>())
}

#[tokio::test]
async fn the_mark_and_the_lines_hold_across_a_long_file() {
    let file = |first, last| {
        long_file([first].into_iter().chain(std::iter::repeat_n("7", 4000)).chain([last]))
    };
    for (last, first) in [("0,5", 1.234), ("0.5", 1234.0)] {
        let rows = score(Cpu, file("1,234", last)).await;
        assert_eq!((rows[0].2, rows[4001].2), (Some(first), Some(0.5)));
        assert!(rows.iter().map(|row| row.1.parse::<u32>().unwrap()).eq(0..4002));
    }
    for (first, last, cause, good_rows) in [
        ("0,5", "0.5", "line 8004: the value \"0.5\" does not fit", 4001),
        ("1,234", "8", "line 2: the value \"1,234\" could be", 0),
        ("1,234", "high", "line 8004: the value \"high\"", 0),
    ] {
        let (out, error) = run_on(Cpu, file(first, last), Args::default()).await;
        assert!(error.as_ref().unwrap().contains(cause), "{error:?}");
        assert_eq!(out.matches("\npump,").count(), good_rows);
    }
}
