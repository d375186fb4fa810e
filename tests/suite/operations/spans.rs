//! The spans of a call.

use std::path::Path;
use std::sync::Arc;

use tracing_subscriber::fmt::format::FmtSpan;
use warpgrain_tests::process::{given_directory, pass_again};
use warpgrain_tests::within;

use super::*;

#[test]
fn a_call_is_followed_through_host_grains_to_a_resident_one() {
    if given_directory().is_none() {
        return pass_again(Path::new("."), "");
    }
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().with_writer(Arc::new(log.reopen().unwrap()));
    subscriber.with_max_level(tracing::Level::DEBUG).with_span_events(FmtSpan::CLOSE).init();
    within(60, || async {
        let silo = Silo::builder().device(Device::Cpu).grain::<Clerk>().resident::<Counter>();
        let silo = silo.start().await.unwrap();
        let clerk = silo.grain::<Clerk>("first").with_request("traceparent", "00-ab");
        let call = tracing::info_span!("request").in_scope(|| clerk.pass_on(1));
        assert_eq!(call.await.unwrap().unwrap(), 1);
        silo.shutdown().await.unwrap();
    });
    let chain = [
        "request",
        r#"turn{grain=Clerk("first") method="pass_on" traceparent="00-ab"}"#,
        r#"turn{grain=Clerk("clerk 1") method="pass_on" traceparent="00-ab"}"#,
        "call{method=Counter::add key=7 messages=1}",
    ];
    let log = std::fs::read_to_string(&log).unwrap();
    assert!(log.contains(&chain.join(":")), "{log}");
}
