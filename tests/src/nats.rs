//! A NATS server of one's own. A test that uses it is ignored, and has `nats` in its path.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use warpgrain::job::async_nats::{self, Client, jetstream};

/// It has JetStream, listens on loopback, and is killed when this is dropped.
#[derive(Debug)]
pub struct Nats {
    directory: tempfile::TempDir,
    port: String,
    process: Option<Child>,
}

impl Nats {
    /// Starts it on a free port.
    pub fn start() -> Self {
        let mut server =
            Self { directory: tempfile::tempdir().unwrap(), port: "-1".to_owned(), process: None };
        server.resume();
        server
    }

    /// As `kill -9` does.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            _ = process.kill().and_then(|()| process.wait());
        }
    }

    /// Starts it again, with its port and its streams.
    pub fn resume(&mut self) {
        let mut command = Command::new("nats-server");
        // Debian has it there.
        command.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap_or_default()));
        command
            .args(["-a", "127.0.0.1", "-p", &self.port, "-js", "-sd"])
            .arg(self.directory.path());
        let process =
            self.process.insert(command.stderr(Stdio::piped()).spawn().expect("nats-server"));
        let mut log = BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok);
        let port = log.find_map(|line| {
            Some(line.split_once("client connections on 127.0.0.1:")?.1.to_owned())
        });
        self.port = port.expect("a server that listens");
        std::thread::spawn(move || log.count());
    }

    /// Its URL, without a path.
    pub fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.port)
    }

    /// A new connection.
    pub async fn client(&self) -> Client {
        async_nats::connect(self.url()).await.unwrap()
    }

    /// Makes a stream, which stores the subjects that start with its name and a dot.
    pub async fn stream(
        &self,
        name: &str,
        config: jetstream::stream::Config,
    ) -> jetstream::stream::Stream {
        let config = jetstream::stream::Config {
            name: name.to_owned(),
            subjects: vec![format!("{name}.>")],
            ..config
        };
        jetstream::new(self.client().await).create_stream(config).await.unwrap()
    }

    /// Stores messages, each given with its subject.
    pub async fn publish(&self, messages: impl IntoIterator<Item = (String, String)>) {
        let (context, mut answers) = (jetstream::new(self.client().await), Vec::new());
        let mut messages = messages.into_iter().peekable();
        while messages.peek().is_some() {
            for (subject, text) in messages.by_ref().take(1000) {
                answers.push(context.publish(subject, text.into()).await.unwrap());
            }
            for answer in answers.drain(..) {
                answer.await.unwrap();
            }
        }
    }
}

impl Drop for Nats {
    fn drop(&mut self) {
        self.kill();
    }
}
