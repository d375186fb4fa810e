//! What only the binary shows: its streams and its exit status.

use std::fs::Permissions;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Output, Stdio};

/// Starts the binary where it can see no GPU.
fn start(arguments: &[&str]) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_warpgrain-samples"));
    command.args(arguments).env("CUDA_VISIBLE_DEVICES", "");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Whether the run succeeded, its stdout and its stderr.
fn run(arguments: &[&str], input: &str) -> (bool, String, String) {
    let mut child = start(arguments);
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
    (status.success(), String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
}

#[test]
fn results_go_to_stdout_and_the_rest_to_stderr() {
    let (ok, out, err) = run(&["monitor", "-"], "timestamp,value\na,1\nb,\nc,1\n");
    assert!(ok, "{err}");
    assert_eq!(out, "series,timestamp,value,score\nstdin,a,1.0,0.0\nstdin,b,,\nstdin,c,1.0,0.5\n");
    assert!(err.contains("device: cpu") && err.contains("empty or NaN values: 1"), "{err}");
    assert_eq!(err.matches("running on the CPU device, because").count(), 1, "{err}");
}

#[test]
fn series_that_look_alike_get_a_warning() {
    for (one, other, warns) in [
        ("a b", "a b ", true),
        ("a b", "a\u{a0}b", true),
        ("Pump", "pumP", true),
        ("Straße", "STRASSE", true),
        ("café", "cafe\u{301}", true),
        ("5 \u{b5}m", "５  \u{3bc}M", true),
        ("café", "cafe", false),
        ("a b", " c", false),
    ] {
        let input = format!("series,timestamp,value\n{one},1,1\n{other},2,1\n");
        let (ok, _, err) = run(&["monitor", "--device=cpu", "-"], &input);
        assert!(ok && err.contains("differ only in blanks") == warns, "{other:?}: {err}");
    }
}

#[test]
fn a_failure_has_a_status_and_a_cause() {
    for (arguments, input, cause) in [
        (["monitor", "--device=cpu", "-"], "timestamp,value\na,b\n", "error: stdin: line 2: "),
        (["monitor", "--device=cpu", "absent.csv"], "", "error: absent.csv: "),
        (["monitor", "--device=cuda", "-"], "", "driver"),
        (["monitor", "--device=tpu", "-"], "", "not a device"),
    ] {
        let (ok, out, err) = run(&arguments, input);
        assert!(!ok && out.is_empty() && err.contains(cause), "{arguments:?}: {err}");
    }
}

#[test]
fn rows_from_a_pipe_are_scored_as_they_come() {
    let mut child = start(&["monitor", "--device=cpu", "-"]);
    let mut input = child.stdin.take().unwrap();
    let output = BufReader::new(child.stdout.take().unwrap());
    let (send, lines) = std::sync::mpsc::channel();
    std::thread::spawn(move || output.lines().try_for_each(|line| send.send(line.unwrap())));
    let next = || lines.recv_timeout(std::time::Duration::from_secs(60)).unwrap();

    input.write_all(b"timestamp,value\r\na,1\r\n").unwrap();
    assert_eq!([next(), next()], ["series,timestamp,value,score", "stdin,a,1.0,0.0"]);
    input.write_all(b"b,1\r\n").unwrap();
    assert_eq!(next(), "stdin,b,1.0,0.5");
    drop(input);
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_bank_node_needs_certificates_or_the_word_insecure() {
    let node = "bank node --listen 127.0.0.1:0 --http 127.0.0.1:0 --store nowhere";
    for (more, cause) in [
        ("", "or else --insecure"),
        ("--ca absent.pem --cert absent.pem --key absent.pem", "absent.pem"),
        ("--insecure", "must look like postgres://"),
    ] {
        let (ok, out, err) =
            run(&Vec::from_iter(node.split(' ').chain(more.split_whitespace())), "");
        assert!(!ok && out.is_empty() && err.contains(cause), "{more}: {err}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_local_bank_on_postgres_serves_and_leaves_nothing_behind() {
    let folder =
        tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_warpgrain-samples"));
    command.args(["bank", "cluster", "--port=0", "--device=cpu"]).env("TMPDIR", folder.path());
    let mut bank = command.stdout(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(bank.stdout.take().unwrap()).lines().take(3).map(Result::unwrap);
    let nodes = Vec::from_iter(lines.map(|line| line.split(['/', ' ']).nth(2).unwrap().to_owned()));
    let deposit = |node: &String| -> std::io::Result<String> {
        let mut stream = TcpStream::connect(node)?;
        let head = "POST /accounts/ada/deposit HTTP/1.0\r\ncontent-length: 13";
        write!(stream, "{head}\r\n\r\n{{\"amount\": 5}}")?;
        std::io::read_to_string(stream)
    };
    let replies = Vec::from_iter(nodes.iter().flat_map(deposit));
    Command::new("sh").args(["-c", &format!("kill -INT {}", bank.id())]).status().unwrap();
    assert!(bank.wait().unwrap().success());
    assert!(replies[2].ends_with(r#"{"balance":15,"turn":3}"#), "{replies:?}");
    assert!(nodes.iter().all(|node| deposit(node).is_err()));
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_fleet_spreads_over_nodes_that_meet_in_postgres() {
    let database = warpgrain_samples::local::Postgres::start().unwrap();
    let node =
        format!("monitor --device=cpu --store={} --listen=127.0.0.1:0 --insecure", database.url());
    let server = start(&Vec::from_iter(node.split(' ').chain(["--serve", "--until-eof"])));
    for _ in 0..2 {
        let (ok, out, err) =
            run(&Vec::from_iter(node.split(' ').chain(["--fleet=200", "--nodes=2"])), "");
        assert!(ok && out.contains("2 of 2 planted anomalies, 0 false"), "{out}{err}");
        assert_eq!(err.matches(": 128 shards of detectors").count(), 2, "{err}");
    }
    let output = server.wait_with_output().unwrap();
    assert!(output.status.success(), "{output:?}");
}
