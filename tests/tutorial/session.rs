//! Does what the tutorial tells its reader to do with the server.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use warpgrain_tests::DEADLINE_SECONDS;

const PAGE: &str = include_str!("../../docs/tutorial.md");

struct Server {
    process: Child,
    address: String,
}

impl Server {
    fn start(directory: &Path) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tutorial"));
        command.arg("127.0.0.1:0").current_dir(directory).stdout(Stdio::piped());
        let mut server = Self { process: command.spawn().unwrap(), address: String::new() };
        let mut line = String::new();
        BufReader::new(server.process.stdout.take().unwrap()).read_line(&mut line).unwrap();
        server.address = line.trim().strip_prefix("listening on ").unwrap().to_owned();
        server
    }

    /// The status and the body of the reply.
    fn record(&self, meter: &str, value: &str) -> (u16, String) {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(DEADLINE_SECONDS))).unwrap();
        let headers = format!("Content-Type: application/json\r\nContent-Length: {}", value.len());
        let request = format!("POST /meters/{meter} HTTP/1.0\r\n{headers}\r\n\r\n{value}");
        stream.write_all(request.as_bytes()).unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        (head.split(' ').nth(1).unwrap().parse().unwrap(), body.to_owned())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

#[test]
fn the_page_shows_this_server() {
    assert!(PAGE.contains(&format!("```rust,no_run\n{}```", include_str!("server.rs"))));
    assert_eq!(PAGE.matches("no_run").count(), 1);
}

#[test]
fn a_meter_outlives_a_killed_server() {
    let directory = tempfile::tempdir().unwrap();
    let session = [("20", r#"{"count":1,"mean":20.0}"#), ("30", r#"{"count":2,"mean":25.0}"#)];
    for (value, reply) in session {
        let server = Server::start(directory.path());
        assert_eq!(server.record("boiler", value), (200, reply.to_owned()));
        assert!(PAGE.contains(reply));
        assert_eq!(server.record(&"x".repeat(33), value).0, 400);
    }
}
