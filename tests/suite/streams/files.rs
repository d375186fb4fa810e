//! Files of JSON Lines.

use std::fs;
use std::path::Path;

use warpgrain::job::{
    Job, JsonLinesSink, JsonLinesSource, Route, Sink, Source, check_sink, check_source,
};
use warpgrain::testing::TestSilo;
use warpgrain::{DeviceData, ResidentOptions, resident};

#[derive(DeviceData, Default)]
struct Sum(u64);

#[resident]
impl Sum {
    fn add(&mut self, amount: u64) {
        self.0 += amount;
    }
}

async fn sum(silo: &TestSilo, path: &Path) -> Result<u64, String> {
    let job = Job::new("sum", JsonLinesSource::new(path), |amount, to: &mut Route| {
        to.send(Sum::ADD, 0, amount)
    });
    silo.start_job(job).await.unwrap().finished().await.map_err(|error| error.to_string())?;
    Ok(silo.peek::<Sum>(0).await.unwrap().unwrap_or_default().0)
}

async fn silo() -> TestSilo {
    TestSilo::start(|silo| silo.resident_with::<Sum>(ResidentOptions::checkpointed()))
        .await
        .unwrap()
}

#[tokio::test]
async fn files_as_people_save_them_give_the_same_records() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("in.jsonl");
    // Lines cross the ends of the blocks in which it is read.
    let words = Vec::from_iter((0..900).map(|at| format!("{at}é{}", "x".repeat(10_000))));
    let lines = Vec::from_iter(words.iter().map(|word| format!("\"{word}\"")));
    for text in [lines.join("\n") + "\n", format!("\u{FEFF}\r\n{}", lines.join("\r\n \t\r\n\n"))] {
        fs::write(&path, text).unwrap();
        assert!(check_source::<String>(&JsonLinesSource::new(&path)).await == [&words[..]]);
    }
    for text in ["", "\n", "\u{FEFF}"] {
        fs::write(&path, text).unwrap();
        assert_eq!(check_source::<String>(&JsonLinesSource::new(&path)).await, [[""; 0]]);
    }
}

#[tokio::test]
async fn a_bad_line_is_a_stored_dead_letter_with_its_place() {
    let (directory, mut silo) = (tempfile::tempdir().unwrap(), silo().await);
    let path = directory.path().join("in.jsonl");
    fs::write(&path, [b"1\n\n\"two\"\n30\n\xFF\n", &b"[".repeat(100_000)[..], b"\n400"].concat())
        .unwrap();
    for _ in 0..2 {
        assert_eq!(sum(&silo, &path).await, Ok(431));
        silo.crash().await.unwrap();
        let letters = silo.dead_letters().list(10).await.unwrap();
        assert_eq!(letters.len(), 3);
        assert!(
            letters[0].cause.contains("in.jsonl:3: invalid type: string \"two\""),
            "{letters:?}"
        );
        assert!(
            letters[1].cause.contains("in.jsonl:5: ") && letters[2].cause.contains("in.jsonl:6: "),
            "{letters:?}"
        );
        assert_eq!((&*letters[0].grain, letters[0].is_stored), ("the job sum", true));
    }
}

#[tokio::test]
async fn what_is_no_such_file_is_refused() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name| directory.path().join(name);
    fs::write(path("wide"), b"\xFF\xFE1\0\n\0").unwrap();
    for (path, cause) in [
        (path("wide"), "it is UTF-16"),
        (path("missing"), "missing: No such file"),
        ("/dev/zero".into(), "line 1 is longer than"),
    ] {
        let error = sum(&silo().await, &path).await.unwrap_err();
        assert!(error.contains(cause), "{error}");
    }

    let mut silo = silo().await;
    for (text, expected) in
        [("1\n2\n", Some(3)), ("1\n2\n4\n", Some(7)), ("1\n2\n5\n8\n", None), ("1\n", None)]
    {
        fs::write(path("in"), text).unwrap();
        let sum = sum(&silo, &path("in")).await;
        assert!(
            sum.clone().ok() == expected
                && sum.clone().err().is_none_or(|it| it.contains("is not the file")),
            "{sum:?}"
        );
        silo.restart().await.unwrap();
    }
    assert!(
        Source::<u64>::open(&JsonLinesSource::new(path("in")), "file", Some(b"\xFF"))
            .await
            .is_err()
    );
}

#[tokio::test]
async fn a_sink_has_each_message_once_and_spares_other_files() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name| directory.path().join(name);
    let messages = ["a", "b\nc", "\"d\"", "é"].map(String::from);
    fs::write(path("old"), "0").unwrap();
    for (name, before) in [("new", ""), ("old", "0\n")] {
        check_sink(|| JsonLinesSink::new(path(name)), &messages).await;
        assert_eq!(
            fs::read_to_string(path(name)).unwrap(),
            before.to_owned() + "\"a\"\n\"b\\nc\"\n\"\\\"d\\\"\"\n\"é\"\n"
        );
    }

    let open = async |name, mark: Option<&[u8]>| {
        Sink::<u64>::open(&mut JsonLinesSink::new(path(name)), mark).await
    };
    let (of_empty, of_new, old) = (
        open("empty", None).await.unwrap(),
        open("new", None).await.unwrap(),
        fs::read(path("old")).unwrap(),
    );
    for name in ["old", "deleted"] {
        assert!(
            open(name, Some(&of_new)).await.unwrap_err().to_string().contains("is not the file")
        );
    }
    assert!(!path("deleted").exists());
    open("old", Some(&of_empty)).await.unwrap();
    assert_eq!(fs::read(path("old")).unwrap(), old);

    let mut first = JsonLinesSink::new(path("new"));
    Sink::<u64>::open(&mut first, None).await.unwrap();
    assert!(open("new", None).await.unwrap_err().to_string().contains("another sink"));
}
