//! Drives headless Chromium through its DevTools protocol, on a pair of pipes.

use std::net::SocketAddr;
use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::time::Instant;

/// One tab of a browser of its own.
pub struct Page {
    _browser: Child,
    commands: ChildStdin,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    sent: u64,
    _profile: TempDir,
}

impl Page {
    pub async fn open(address: SocketAddr) -> Self {
        let profile = tempfile::tempdir().unwrap();
        let mut browser = Command::new("sh");
        // The protocol is on the descriptors 3 and 4.
        browser.args(["-c", r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#]);
        browser.arg(std::env::var("WARPGRAIN_CHROMIUM").unwrap_or("chromium".into()));
        browser.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run"]);
        browser.args(["--disable-background-networking", "--disable-component-update"]);
        browser.args(["--disable-sync", "--remote-debugging-pipe"]);
        // It does not start as root otherwise.
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::uid(&profile.path().metadata().unwrap()) == 0 {
            browser.arg("--no-sandbox");
        }
        browser.arg(format!("--user-data-dir={}", profile.path().display()));
        browser.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        let mut browser = browser.spawn().unwrap();
        let mut page = Self {
            commands: browser.stdin.take().unwrap(),
            replies: BufReader::new(browser.stdout.take().unwrap()),
            _browser: browser,
            session: None,
            sent: 0,
            _profile: profile,
        };
        let tab = page.ask("Target.createTarget", json!({"url": "about:blank"})).await;
        let tab = json!({"targetId": tab["targetId"], "flatten": true});
        page.session = Some(page.ask("Target.attachToTarget", tab).await["sessionId"].take());
        page.ask("Page.navigate", json!({"url": format!("http://{address}/")})).await;
        page.until("document.querySelector('.tile') != null").await;
        page
    }

    pub async fn ask(&mut self, method: &str, params: Value) -> Value {
        self.sent += 1;
        let mut command = json!({"id": self.sent, "method": method, "params": params});
        if let Some(session) = &self.session {
            command["sessionId"] = session.clone();
        }
        self.commands.write_all(format!("{command}\0").as_bytes()).await.unwrap();
        loop {
            let mut reply = Vec::new();
            self.replies.read_until(0, &mut reply).await.unwrap();
            assert_eq!(reply.pop(), Some(0), "Chromium has ended; is it on the PATH?");
            let mut reply: Value = serde_json::from_slice(&reply).unwrap();
            if reply["id"] == self.sent {
                assert!(reply["error"].is_null(), "{method}: {reply}");
                return reply["result"].take();
            }
        }
    }

    /// The value of a script's last expression.
    pub async fn run(&mut self, script: &str) -> Value {
        let script = json!({"expression": script, "returnByValue": true});
        let mut reply = self.ask("Runtime.evaluate", script).await;
        assert!(reply["exceptionDetails"].is_null(), "{reply}");
        reply["result"]["value"].take()
    }

    /// All that a reader sees.
    pub async fn text(&mut self) -> String {
        self.run("document.body.innerText").await.as_str().unwrap().to_owned()
    }

    /// Waits until an expression is true, which it must be within a minute.
    pub async fn until(&mut self, condition: &str) {
        let deadline = Instant::now() + Duration::from_secs(60);
        while self.run(condition).await != true {
            assert!(Instant::now() < deadline, "not {condition}:\n{}", self.text().await);
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    /// Waits until the text of the element with this id matches a regular expression.
    pub async fn until_shown(&mut self, id: &str, pattern: &str) {
        self.until(&format!("/{pattern}/s.test(document.getElementById('{id}')?.innerText)")).await;
    }
}
