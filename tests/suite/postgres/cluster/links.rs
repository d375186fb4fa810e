//! Who may connect, and what a node does with frames and types that it does not know.

use std::future::poll_fn;
use std::pin::pin;
use std::time::Duration;

use tonic::Code;
use tonic::codegen::{Body, http};
use tonic::transport::Endpoint;
use tower::ServiceExt;
use warpgrain::cluster::Tls;
use warpgrain::{CallError, CallErrorKind, Device, Outcome};
use warpgrain_tests::postgres::Certificates;

use super::grains::*;
use super::nodes::*;
use super::with_postgres;

/// Sends bytes as the body of a link, and gives the status with which the node ends it.
async fn answer_to(address: &str, bytes: &str) -> Code {
    let channel = Endpoint::from_shared(format!("http://{address}")).unwrap().connect().await;
    let request =
        http::Request::post("/warpgrain.Node/Link").header("content-type", "application/grpc");
    let request = request.body(tonic::body::Body::new(bytes.to_owned())).unwrap();
    let mut body = pin!(channel.unwrap().oneshot(request).await.unwrap().into_body());
    loop {
        let frame = poll_fn(|cx| body.as_mut().poll_frame(cx)).await.unwrap().unwrap();
        if let Some(trailers) = frame.trailers_ref() {
            return Code::from_bytes(trailers["grpc-status"].as_bytes());
        }
    }
}

/// The same names, in a program of another version.
mod other {
    use warpgrain::{DeviceData, grain, resident};

    #[derive(Default, DeviceData)]
    pub struct Tally(u64);

    #[resident]
    impl Tally {
        pub fn newer(&self) {}

        pub fn add(&mut self, amount: u64) -> u64 {
            amount
        }

        pub fn next(&mut self, _number: i64) -> u64 {
            0
        }

        pub fn divide(&self, _by: u64) -> f64 {
            0.0
        }
    }

    #[derive(Default)]
    pub struct Notes;

    #[grain(key = String)]
    impl Notes {
        pub fn write(&mut self, line: Vec<u8>) -> usize {
            line.len()
        }
    }

    #[derive(Default)]
    pub struct Novel;

    #[grain]
    impl Novel {
        pub fn open(&self) {}
    }
}

with_postgres! {
    async fn only_peers_of_the_authority_are_served() {
        let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let [ours, theirs] = folders.each_ref().map(|it| Certificates::create(it.path(), "warpgrain").unwrap());
        let tls = |own: &Certificates| Tls::from_files(&ours.ca, &own.certificate, &own.key).unwrap();
        let site = Site::new();
        let cluster = site.cluster().await;
        let nodes = [(); 2].map(|()| start(Device::Cpu, cluster.clone().tls(tls(&ours))));
        let nodes = futures::future::join_all(nodes).await;
        balanced(&nodes).await;

        for stranger in [cluster.clone().tls(tls(&theirs)), cluster.clone().insecure()] {
            let stranger = start(Device::Cpu, stranger.client()).await;
            let hasty = stranger.with_timeout(Duration::from_millis(300));
            let error = hasty.grain::<Tally>(1).add(1).await.unwrap_err();
            assert!(matches!(error.kind(), CallErrorKind::Unreachable(_)), "{error}");
            assert_eq!(error.outcome(), Outcome::DidNotRun);
        }
        let client = start(Device::Cpu, cluster.tls(tls(&ours)).client()).await;
        let ones = Vec::from_iter((0..20).map(|key| (key, 1)));
        for (silo, total) in [&client, &nodes[0], &nodes[1]].into_iter().zip(1..) {
            assert_eq!(silo.call_many(Tally::ADD, &ones).await.into_result().unwrap(), [total; 20]);
        }
    }

    async fn bad_frames_end_only_their_link() {
        let site = Site::new();
        let (node, client) = (site.node(Device::Cpu).await, site.client().await);
        let address = own(&node).address;
        // A frame is a flag, four bytes of length, and its contents.
        assert_eq!(answer_to(&address, "\0\x7f\0\0\0").await, Code::OutOfRange);
        assert_eq!(answer_to(&address, "\0\0\0\0\x07rubbish").await, Code::InvalidArgument);
        let endless_name = format!("\0\0\0\0\x10\0\0\0\0\x01\0\0\0{}", "\x7f".repeat(8));
        assert_eq!(answer_to(&address, &endless_name).await, Code::InvalidArgument);
        let other_protocol = format!("\0\0\0\0\x29\0\0\0\0\x63\0\0\0{}", "\0".repeat(33));
        assert_eq!(answer_to(&address, &other_protocol).await, Code::FailedPrecondition);
        assert_eq!(client.grain::<Tally>(1).add(5).await.unwrap(), 5);
    }

    async fn calls_whose_types_differ_are_refused() {
        let site = Site::new();
        let node = site.node(Device::Cpu).await;
        let newer = builder(Device::Cpu).resident::<other::Tally>().grain::<other::Notes>();
        let newer = newer.grain::<other::Novel>().cluster(site.cluster().await.client());
        let newer = newer.start().await.unwrap();
        let refused = |error: CallError, why: &str| {
            assert!(matches!(error.kind(), CallErrorKind::Mismatch(how) if how.contains(why)), "{error}");
            assert_eq!(error.outcome(), Outcome::DidNotRun);
        };
        let tally = newer.grain::<other::Tally>(1);
        refused(tally.newer().await.unwrap_err(), "lacks this method");
        refused(tally.next(1).await.unwrap_err(), "another key or argument");
        refused(tally.divide(1).await.unwrap_err(), "another reply");
        refused(newer.peek::<other::Tally>(1).await.err().unwrap(), "another key or state");
        refused(newer.grain::<other::Notes>("a").write(vec![65]).await.unwrap_err(), "argument");
        refused(newer.grain::<other::Novel>(1).open().await.unwrap_err(), "lacks this grain type");
        drop(tally.one_way().newer());
        assert!(newer.settle().await.unwrap_err().to_string().contains("lacks this method"));
        // A method that has only changed its place is the same.
        assert_eq!(tally.add(5).await.unwrap(), 5);
        assert_eq!(node.grain::<Tally>(1).add(1).await.unwrap(), 6);
    }
}
