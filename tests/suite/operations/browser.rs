//! The page, in headless Chromium.

use serde_json::json;
use warpgrain::{Subscriber, Topic};
use warpgrain_tests::proxy::{Link, Proxy};
use warpgrain_tests::within;

use super::chromium::Page;
use super::*;

const KEY: &str = "<img src=x onerror=alert(1)>";
const MARKUP: Topic<u64> = Topic::new("</code><u>topic</u>");

/// A silo in which a few grains stay busy.
async fn busy() -> Silo {
    let silo = observed(Device::Cpu).metrics_every(Duration::from_secs(1));
    let silo = silo.resident::<Counter>().start().await.unwrap();
    silo.subscribe(&MARKUP, Subscriber::grain(Counter::ADD, 31)).await.unwrap();
    let own = silo.clone();
    tokio::spawn(async move {
        loop {
            for key in [KEY, "customer 4711", &"0123456789".repeat(12)] {
                _ = own.grain::<Clerk>(key).note(1).await;
            }
            _ = own.topic(MARKUP).publish(1).await;
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    });
    silo
}

#[test]
#[ignore = "needs Chromium: see tests/run"]
fn chromium_shows_live_figures_and_keys_as_text() {
    within(240, || async {
        let silo = busy().await;
        let mut page = Page::open(silo.dashboard_address().unwrap()).await;
        page.until_shown("status", "^healthy$").await;
        page.until_shown("hottest", "<img src=x onerror=alert\\(1\\)>").await;
        page.until("['.host.area', '.resident.dashed'].every(it => document.querySelector(it))")
            .await;
        let text = page.text().await;
        let device = silo.bridge().name();
        for shown in [MARKUP.name(), "Counter(31).add", "This silo runs alone.", device] {
            assert!(text.contains(shown), "{shown} is not in {text}");
        }
        assert!(!text.contains("NaN") && !text.contains("undefined"), "{text}");
        assert_eq!(page.run("document.querySelectorAll('img, u').length").await, 0);
        let legend = page.run("document.getElementById('latencies').closest('section').innerText");
        let legend = legend.await.to_string();
        assert!(["resident", "host", "median", "99th"].iter().all(|it| legend.contains(it)));
    });
}

#[test]
#[ignore = "needs Chromium: see tests/run"]
fn chromium_keeps_a_selection_and_never_shows_old_figures_as_live() {
    within(240, || async {
        let silo = busy().await;
        let proxy = Proxy::to(silo.dashboard_address().unwrap()).await;
        let mut page = Page::open(proxy.address).await;
        page.until_shown("hottest", "customer 4711").await;
        page.run(
            "const cells = [...document.querySelectorAll('#hottest code')];
             getSelection().selectAllChildren(cells.find(it => it.innerText.includes('4711')));
             window.before = document.getElementById('tiles').innerText",
        )
        .await;
        page.until("document.getElementById('tiles').innerText != window.before").await;
        assert_eq!(page.run("getSelection().toString()").await, "\"customer 4711\"");
        page.run("getSelection().selectAllChildren(document.body)").await;
        silo.pause().await;
        page.until_shown("status", "^paused$").await;
        silo.resume();

        for link in [Link::Stalled, Link::Cut] {
            page.until_shown("status", "^healthy$").await;
            // The mark must not wait for the request to be given up.
            page.run("AbortSignal.timeout = () => new AbortController().signal").await;
            proxy.set(link);
            page.until_shown("status", "^no answer$").await;
            page.until_shown("cause", r"last answer.*\d:\d\d:\d\d").await;
            assert_eq!(page.run("document.body.className").await, "stale");
            proxy.set(Link::Open);
        }

        // The silo answers, but the thread that collects its figures is stuck.
        page.run(
            "const ask = fetch;
             window.fetch = async (path) =>
               Response.json({ ...await (await ask(path)).json(), age_seconds: 100 })",
        )
        .await;
        page.until_shown("status", "^figures are late$").await;
        assert_eq!(page.run("document.body.className").await, "stale");
    });
}

#[test]
#[ignore = "needs Chromium: see tests/run"]
fn chromium_finds_the_page_readable_at_any_width_in_both_schemes() {
    within(240, || async {
        let silo = busy().await;
        let mut page = Page::open(silo.dashboard_address().unwrap()).await;
        page.until_shown("hottest", "0123456789").await;
        for (width, scheme) in [(390, "light"), (700, "dark"), (900, "light"), (1400, "dark")] {
            assert_readable(&mut page, width, scheme).await;
        }
    });
}

/// No word is broken, cut off or faint.
pub async fn assert_readable(page: &mut Page, width: u32, scheme: &str) {
    let screen = json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
    page.ask("Emulation.setDeviceMetricsOverride", screen).await;
    let features = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
    page.ask("Emulation.setEmulatedMedia", features).await;
    // The page hears of its new width just before the next frame, so no reader sees it earlier.
    page.until(&format!("innerWidth == {width}")).await;
    page.run("window.isDrawn = false; requestAnimationFrame(() => (window.isDrawn = true))").await;
    page.until("window.isDrawn").await;
    assert_eq!(page.run(include_str!("readable.js")).await, json!([]), "{width} px, {scheme}");
}
