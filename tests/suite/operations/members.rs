//! What the dashboard of one node shows of its cluster.

use warpgrain::Subscriber;
use warpgrain::cluster::Cluster;
use warpgrain::store::PostgresStore;
use warpgrain_tests::proxy::{Link, Proxy, reserved_address};
use warpgrain_tests::{postgres, within};

use super::browser::assert_readable;
use super::chromium::Page;
use super::metrics::{Crier, ECHOES, expect};
use super::*;

async fn node(url: &str, name: &str) -> Cluster {
    let cluster = Cluster::new(PostgresStore::connect(url).await.unwrap()).insecure();
    cluster.listen(([127, 0, 0, 1], 0).into()).name(name)
}

#[test]
#[ignore = "needs PostgreSQL"]
fn with_postgres_a_node_finds_hot_grains_that_it_calls_on_another() {
    within(120, || async {
        let url = postgres::url();
        let types = |silo: SiloBuilder| silo.resident::<Counter>().resident::<Crier>();
        // The owner of all grains observes nothing.
        let owner = types(Silo::builder().device(Device::Cpu).threads(2).grain::<Clerk>());
        let _owner = owner.cluster(node(&url, "owner").await).start().await.unwrap();
        let cluster = node(&url, "front").await.weight(0).resident_weight(0);
        let front = types(observed(Device::Cpu).metrics_every(Duration::from_millis(200)));
        let front = front.cluster(cluster).start().await.unwrap();
        let load = async || {
            front.grain::<Clerk>("hot").note(1).await.unwrap();
            front.grain::<Counter>(42).add(1).await.unwrap();
        };
        let has_both = |it: &Value| it["hottest"][1].is_object();
        let shown = under_load(load, snapshot_once(&front, has_both)).await;
        let mut keys = [0, 1].map(|row| shown["hottest"][row]["key"].as_str().unwrap());
        keys.sort();
        assert_eq!(keys, ["\"hot\"", "42"]);

        front.subscribe(&ECHOES, Subscriber::grain(Counter::ADD, 1)).await.unwrap();
        let _stream = front.stream(&ECHOES).await.unwrap();
        front.topic(ECHOES).publish_many(&[((), 1); 5]).await.into_result().unwrap();
        expect(&front, &[("subscriber_messages", "", 5.0), ("published_total", "", 5.0)]).await;
    });
}

#[test]
#[ignore = "needs PostgreSQL and Chromium"]
fn with_postgres_the_page_leads_to_other_nodes_and_marks_what_is_silent() {
    within(240, || async {
        let url = postgres::url();
        let server = url.split(['@', '/']).find_map(|part| part.parse::<SocketAddr>().ok());
        let database = Proxy::to(server.unwrap()).await;
        let near = url.replace(&server.unwrap().to_string(), &database.address.to_string());
        let listen = reserved_address();
        let link = Proxy::to(listen).await;
        // No lease ends here, so the marks cannot come from that.
        let start = async |cluster: Cluster| {
            let silo = observed(Device::Cpu).metrics_every(Duration::from_millis(500));
            silo.cluster(cluster.lease(Duration::from_secs(3600))).start().await.unwrap()
        };
        let far = node(&url, "node-10").await.listen(listen).advertise(link.address.to_string());
        let far = start(far).await;
        let own = start(node(&near, "node-9").await).await;

        let mut page = Page::open(own.dashboard_address().unwrap()).await;
        page.until_shown("about", "node-9").await;
        page.until_shown("members", "node-9.*node-10.*ready").await;
        let other = format!("http://{}/", far.dashboard_address().unwrap());
        assert_eq!(page.run("document.querySelector('#members a').href").await, other);
        page.run("getSelection().selectAllChildren(document.body)").await;

        for fault in [Link::Stalled, Link::Cut] {
            page.until_shown("status", "^healthy$").await;
            link.set(fault);
            page.until_shown("members", r"node-10.*no answer.*\d:\d\d:\d\d").await;
            page.until_shown("status", "^a node is silent$").await;
            for (width, scheme) in [(390, "light"), (700, "dark"), (1400, "light")] {
                assert_readable(&mut page, width, scheme).await;
            }
            link.set(Link::Open);
        }
        page.until_shown("status", "^healthy$").await;
        database.set(Link::Stalled);
        page.until_shown("status", "^the database is silent$").await;
        page.until_shown("cause", r"\d:\d\d:\d\d").await;
        database.set(Link::Open);
        page.until_shown("status", "^healthy$").await;
    });
}
