//! The chat sample, as processes behind HTTP.

use std::io::{self, BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use clap::Parser;
use futures::{StreamExt, stream};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use warpgrain::{Bridge, Device};
use warpgrain_samples::chat;
use warpgrain_tests::{process, sized};

use crate::postgres::bank::client::{eventually, request};

/// In a node's process, its command line, an argument on each line.
const ARGUMENTS: &str = "WARPGRAIN_TEST_CHAT";

#[derive(Parser)]
struct Cli {
    #[command(flatten)]
    args: chat::Args,
}

/// Runs a test. Its nodes are the same test in other processes, where this runs the sample.
fn with_nodes<F: Future<Output = ()>>(test: impl FnOnce() -> F + Send + 'static) {
    let Ok(arguments) = std::env::var(ARGUMENTS) else { return warpgrain_tests::within(600, test) };
    let node = chat::run(
        Cli::parse_from(arguments.lines()).args,
        Bridge::new(Device::Cpu).unwrap(),
        io::stdout(),
    );
    tokio::runtime::Runtime::new().unwrap().block_on(node).unwrap();
}

/// A drop is `kill -9`.
struct Node(SocketAddr, Child);

impl Node {
    fn start(arguments: &str) -> Self {
        let mut command = process::again(&std::env::temp_dir(), "");
        command.env(ARGUMENTS, format!("chat\n--until-eof\n--http=127.0.0.1:0\n{arguments}"));
        let mut process = command.stdin(Stdio::piped()).spawn().unwrap();
        let mut output =
            BufReader::new(process.stdout.take().unwrap()).lines().map_while(Result::ok);
        let http = output.find_map(|line| line.split_once("http://")?.1.parse().ok()).unwrap();
        std::thread::spawn(move || output.count());
        Self(http, process)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        _ = self.1.kill();
        _ = self.1.wait();
    }
}

/// What a browser's `EventSource` does: it gives the last id that it has seen when it connects again.
#[derive(Default)]
struct Browser {
    last: Option<u64>,
    lines: Vec<Value>,
}

impl Browser {
    /// Reads until `is_enough`, or the connection ends.
    async fn read(
        &mut self,
        node: SocketAddr,
        user: &str,
        is_enough: impl Fn(&[Value]) -> bool,
    ) -> io::Result<()> {
        let mut connection = TcpStream::connect(node).await?;
        let last = self.last.map(|id| format!("last-event-id: {id}\r\n")).unwrap_or_default();
        connection
            .write_all(format!("GET /users/{user}/events HTTP/1.0\r\n{last}\r\n").as_bytes())
            .await?;
        let (mut reply, mut id, mut data) =
            (tokio::io::BufReader::new(connection).lines(), None, None);
        while !is_enough(&self.lines)
            && let Some(line) = reply.next_line().await?
        {
            match line.split_once(": ") {
                Some(("id", text)) => id = text.parse().ok(),
                Some(("data", text)) => data = serde_json::from_str(text).ok(),
                _ if line.is_empty()
                    && let Some(data) = data.take() =>
                {
                    self.last = id;
                    self.lines.push(data);
                }
                _ => {}
            }
        }
        Ok(())
    }
}

async fn say(node: SocketAddr, user: &str, room: &str, text: &str) -> (u16, Value) {
    request(node, "POST", &format!("/users/{user}/rooms/{room}/lines"), text).await
}

#[test]
fn one_node_keeps_members_and_lines_through_a_kill() {
    with_nodes(async || {
        let folder = tempfile::tempdir().unwrap();
        let start = || Node::start(&format!("--store={}", folder.path().display()));
        let node = start();
        for (method, room) in [("PUT", "caf%C3%A9"), ("PUT", "hall"), ("DELETE", "hall")] {
            assert_eq!(
                request(node.0, method, &format!("/users/ada/rooms/{room}"), "").await.0,
                204
            );
        }
        assert_eq!(request(node.0, "PUT", "/users/ada/rooms/a.*", "").await.0, 400);
        let long = "<é>\n\ndata: ".repeat(10_000);
        assert_eq!(say(node.0, "bo", "caf%C3%A9", &long).await.1["number"], 1);
        let (status, refusal) = say(node.0, "bo", "caf%C3%A9", &"x".repeat((256 << 10) + 1)).await;
        assert!(
            status == 413 && refusal["error"].as_str().unwrap().contains("262144"),
            "{refusal}"
        );
        let mut browser = Browser::default();
        browser.read(node.0, "ada", |lines| lines.len() == 1).await.unwrap();

        drop(node);
        let node = start();
        say(node.0, "bo", "hall", "unheard").await;
        say(node.0, "bo", "caf%C3%A9", "again").await;
        browser.read(node.0, "ada", |lines| lines.len() == 2).await.unwrap();
        assert_eq!(
            Vec::from_iter(browser.lines.iter().map(|it| it["text"].as_str().unwrap())),
            [&long, "again"]
        );
        assert_eq!(
            request(node.0, "GET", "/users/ada/rooms", "").await.1,
            serde_json::json!(["café"])
        );
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn every_user_gets_every_line_in_order_though_a_node_is_killed_postgres() {
    with_nodes(async || {
        let (users, rooms) = sized((100, 10), (1000, 100));
        let arguments = format!(
            "--store={}\n--listen=127.0.0.1:0\n--insecure\n--lease=5",
            warpgrain_tests::postgres::url()
        );
        let mut nodes = Vec::from_iter((0..3).map(|_| Node::start(&arguments)));
        let addresses = Vec::from_iter(nodes.iter().map(|node| node.0));
        let join = async |user: usize| {
            let path = format!("/users/u{user}/rooms/r{}", user % rooms);
            eventually(async || {
                (request(addresses[user % 3], "PUT", &path, "").await.0 == 204).then_some(())
            })
            .await;
        };
        stream::iter(0..users).for_each_concurrent(16, join).await;

        let listen = |user: usize| {
            let addresses = addresses.clone();
            tokio::spawn(async move {
                let (mut browser, has_ended) = (Browser::default(), |it: &[Value]| {
                    it.last().is_some_and(|it| it["text"] == "end")
                });
                for attempt in user.. {
                    _ = browser.read(addresses[attempt % 3], &format!("u{user}"), has_ended).await;
                    if has_ended(&browser.lines) {
                        break;
                    }
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
                browser.lines
            })
        };
        let browsers = Vec::from_iter((0..users).map(listen));

        // Each room's acknowledged lines, with their numbers.
        let (said, is_killed) =
            (Arc::new(Mutex::new(vec![Vec::new(); rooms])), AtomicBool::new(false));
        let talk = async |room: usize| {
            let (mut after_kill, name) = (0, format!("r{room}"));
            for attempt in room.. {
                let text =
                    if after_kill < 3 { format!("line {attempt}") } else { "end".to_owned() };
                let counts = is_killed.load(SeqCst);
                let (status, reply) = say(addresses[attempt % 3], "someone", &name, &text).await;
                if status == 200 {
                    said.lock().unwrap()[room]
                        .push((reply["number"].as_u64().unwrap(), text.clone()));
                    after_kill += usize::from(counts);
                    if text == "end" {
                        break;
                    }
                }
            }
        };
        let kill = async {
            eventually(async || {
                (said.lock().unwrap().iter().map(Vec::len).sum::<usize>() > 3 * rooms).then_some(())
            })
            .await;
            drop(nodes.remove(1));
            is_killed.store(true, SeqCst);
        };
        tokio::join!(futures::future::join_all((0..rooms).map(talk)), kill);

        for (user, browser) in browsers.into_iter().enumerate() {
            let (lines, said) = (browser.await.unwrap(), &said.lock().unwrap()[user % rooms]);
            assert!(
                lines
                    .iter()
                    .map(|line| line["number"].as_u64().unwrap())
                    .eq(1..=lines.len() as u64),
                "u{user}: {lines:?}"
            );
            // An "end" that was not acknowledged may come before the one that was.
            for (number, text) in said.iter().filter(|it| it.1 != "end") {
                assert_eq!(lines[*number as usize - 1]["text"], *text, "u{user}");
            }
        }
    });
}
