//! The page, in headless Chromium.

use std::process::Stdio;

use tokio::process::Command;
use warpgrain::{Subscriber, Topic};
use warpgrain_tests::within;

use super::*;

const KEY: &str = "<img src=x onerror=alert(1)>";
const MARKUP: Topic<u64> = Topic::new("</code><u>topic</u>");

/// The page's markup without its script and style, after the script has run for a while.
async fn rendered(address: SocketAddr) -> String {
    let profile = tempfile::tempdir().unwrap();
    let mut browser =
        Command::new(std::env::var("WARPGRAIN_CHROMIUM").unwrap_or("chromium".into()));
    browser.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run"]);
    browser.args(["--disable-background-networking", "--disable-component-update"]);
    browser.args(["--disable-sync", "--virtual-time-budget=2500", "--dump-dom"]);
    // It does not start as root otherwise.
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::uid(&profile.path().metadata().unwrap()) == 0 {
        browser.arg("--no-sandbox");
    }
    browser.arg(format!("--user-data-dir={}", profile.path().display()));
    browser.arg(format!("http://{address}/")).stdin(Stdio::null()).kill_on_drop(true);
    let output = browser.output().await.expect("chromium on the PATH");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().split("<style>").next().unwrap().to_owned()
}

#[test]
#[ignore = "needs Chromium: see tests/run"]
fn chromium_shows_live_figures_and_keys_as_text() {
    within(240, || async {
        let silo = observed(Device::Cpu).metrics_every(Duration::from_secs(1));
        let silo = silo.resident::<Counter>().start().await.unwrap();
        silo.subscribe(&MARKUP, Subscriber::grain(Counter::ADD, 31)).await.unwrap();
        let traffic = async {
            loop {
                silo.grain::<Clerk>(KEY).note(1).await.unwrap();
                silo.topic(MARKUP).publish(1).await.unwrap();
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        let look = async {
            snapshot_once(&silo, |it| it["hottest"][1].is_object()).await;
            rendered(silo.dashboard_address().unwrap()).await
        };
        let page = tokio::select! {
            page = look => page,
            () = traffic => unreachable!(),
        };
        for shown in [
            r#"class="pill good" role="status">healthy<"#,
            r#">"&lt;img src=x onerror=alert(1)&gt;"</code>"#,
            ">&lt;/code&gt;&lt;u&gt;topic&lt;/u&gt;</code>",
            ">Counter(31).add</span>",
            ">Clerk</code>",
            r#"<path class="host area" d="M"#,
            r#"<path class="resident dashed" d="M"#,
            "This silo runs alone.",
            silo.bridge().name(),
            ">Process memory</dt>",
        ] {
            assert!(page.contains(shown), "{shown} is not in {page}");
        }
        for absent in ["<img", "<u>", "NaN", "undefined"] {
            assert!(!page.contains(absent), "{absent} is in {page}");
        }
    });
}
