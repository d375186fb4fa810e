//! Calls of every kind, from any node and from a client.

use std::time::Duration;

use futures::future::join_all;
use tower::filter::FilterLayer;
use warpgrain::filter::{BoxError, IncomingCall};
use warpgrain::{CallErrorKind, Device, FaultCause, Outcome, StartError};
use warpgrain_tests::on_both_devices;

use super::grains::*;
use super::nodes::*;
use super::with_postgres;

on_both_devices! {
    #[ignore = "needs PostgreSQL"]
    async fn each_grain_lives_once(device: Device) within 180 {
        let site = Site::new();
        let [a, b] = site.nodes(device).await;
        let client = site.client().await;
        assert_eq!(client.members().iter().filter(|member| !member.is_self).count(), 2);
        for (round, silo) in (1..).zip([&a, &b, &client]) {
            let calls = (0..12).map(async |key| {
                assert_eq!(silo.grain::<Tally>(key).next(round).await.unwrap(), round);
                assert_eq!(silo.grain::<Vault>(name(key)).add(2).await.unwrap(), 2 * round);
                assert_eq!(silo.grain::<Ledger>(key).add(3).await.unwrap(), 3 * round);
                let lines = silo.grain::<Notes>(key.to_string()).write("é".into()).await;
                assert_eq!(lines.unwrap() as u64, round);
            });
            join_all(calls).await;
        }

        // More than one frame for each node, and each grain many times.
        let messages: Vec<_> = (0..40_000).map(|at| (100 + at % 500, at / 500 + 1)).collect();
        let replies = client.call_many(Tally::NEXT, &messages).await.into_result().unwrap();
        assert!(replies.iter().eq(messages.iter().map(|(_, number)| number)));
        assert!(a.call_many(Tally::NEXT, &[]).await.is_empty());
        let replies = a.call_many(Ledger::ADD, &[(1, 1), (2, 2), (1, 10)]).await;
        assert_eq!(replies.into_result().unwrap(), [10, 11, 20]);

        for key in 0..12 {
            let (tally, notes) = (b.grain::<Tally>(key), b.grain::<Notes>(key.to_string()));
            let sent = (tally.one_way().next(4), notes.one_way().note(4));
            let (count, lines) = (tally.next(5), notes.read());
            assert_eq!((count.await.unwrap(), &*lines.await.unwrap()[3]), (5, "4"));
            sent.0.await.and(sent.1.await).unwrap();
        }
        for silo in [client, a, b] {
            silo.shutdown().await.unwrap();
            let error = silo.grain::<Tally>(1).add(1).await.unwrap_err();
            assert_eq!((error.kind(), error.outcome()), (&CallErrorKind::ShutDown, Outcome::DidNotRun));
        }
    }

    #[ignore = "needs PostgreSQL"]
    async fn resident_turns_reach_grains_on_any_node(device: Device) within 180 {
        let [a, b] = Site::new().nodes(device).await;
        a.grain::<Tally>(0).hop(149).await.unwrap();
        let echoes: Vec<_> = (100..110).map(|key| (key, key)).collect();
        b.call_many(Tally::ECHO, &echoes).await.into_result().unwrap();
        a.settle().await.unwrap();
        let ring: Vec<_> = (0..50).map(|key| (key, 0)).collect();
        assert_eq!(b.call_many(Tally::ADD, &ring).await.into_result().unwrap(), [3; 50]);
        for key in 100..110 {
            assert_eq!(a.grain::<Ledger>(key).add(0).await.unwrap(), key);
        }

        // A failure without a caller is reported, on whichever node it was.
        for key in 0..10 {
            a.grain::<Tally>(key).one_way().divide(0).await.unwrap();
        }
        let failures = b.settle().await.unwrap_err().to_string();
        assert!(failures.starts_with("10 messages") && failures.contains("division"), "{failures}");
        a.settle().await.unwrap();
    }
}

with_postgres! {
    async fn errors_and_context_cross() {
        let site = Site::new();
        let (node, client) = (site.node(Device::Cpu).await, site.client().await);
        let is_division = |kind: &CallErrorKind| {
            matches!(kind, CallErrorKind::Failed(fault) if fault.cause == FaultCause::DivisionByZero)
        };
        let replies = client.call_many(Tally::DIVIDE, &[(1, 1), (1, 0), (2, 0), (1, 1)]).await;
        let failed: Vec<_> = replies.iter().map(|it| it.is_err_and(|it| is_division(it.kind()))).collect();
        assert_eq!(failed, [false, true, true, false]);

        let notes = client.grain::<Notes>("a");
        assert!(is_division(notes.divide(0).await.unwrap().unwrap_err().kind()));
        let error = notes.tear().await.unwrap_err();
        assert_eq!((error.kind(), error.outcome()), (&CallErrorKind::Panicked("torn".into()), Outcome::Ran));
        assert_eq!(notes.with_request("tenant", "acme").tenant().await.unwrap().unwrap(), "acme");

        let error = notes.write("x".repeat(17 << 20)).await.unwrap_err();
        assert!(matches!(error.kind(), CallErrorKind::CannotCross(_)), "{error}");
        assert_eq!(error.outcome(), Outcome::DidNotRun);
        assert_eq!(notes.write("x".repeat(1 << 20)).await.unwrap(), 1);

        // What cannot cross still works where its grain is.
        assert_eq!(node.grain::<Anchored>(1).take(Handle).await.unwrap(), 1);
        assert_eq!(node.grain::<Anchored>(1).motto().await.unwrap(), "here");
        let error = client.grain::<Anchored>(1).take(Handle).await.unwrap_err();
        assert!(error.to_string().contains("Handle` cannot go to another"), "{error}");
        assert_eq!(error.outcome(), Outcome::DidNotRun);

        // A call that is late on the grain's node never runs.
        let napping = notes.nap(Duration::from_secs(1));
        let error = notes.with_timeout(Duration::from_millis(20)).note(1).await.unwrap_err();
        assert!(matches!(error.kind(), CallErrorKind::Timeout(_)), "{error}");
        napping.await.unwrap();
        assert_eq!(notes.read().await.unwrap().len(), 1);
    }

    async fn a_call_without_a_node_waits_for_one() {
        let site = Site::new();
        let client = site.client().await;
        let hasty = client.with_timeout(Duration::from_millis(50));
        let error = hasty.grain::<Tally>(1).add(1).await.unwrap_err();
        assert!(error.to_string().contains("no node has the grain"), "{error}");
        assert_eq!(error.outcome(), Outcome::DidNotRun);

        let waiting = (client.grain::<Tally>(1).add(10), client.grain::<Ledger>(1).add(10));
        let _node = site.node(Device::Cpu).await;
        assert_eq!((waiting.0.await.unwrap(), waiting.1.await.unwrap()), (10, 10));
    }

    async fn filters_see_calls_across_nodes() {
        let site = Site::new();
        let filtered = async |cluster, refused: &'static str| {
            let filter = move |call: IncomingCall| match call.grain() == refused {
                true => Err(BoxError::from("not today")),
                false => Ok(call),
            };
            let silo = with_grains(builder(Device::Cpu)).layer(FilterLayer::new(filter));
            silo.cluster(cluster).start().await.unwrap()
        };
        let _node = filtered(site.cluster().await, "Ledger").await;
        let client = filtered(site.cluster().await.client(), "Vault").await;
        let refused = CallErrorKind::Rejected("not today".into());
        assert_eq!(*client.grain::<Ledger>(1).add(1).await.unwrap_err().kind(), refused);
        assert_eq!(*client.grain::<Vault>(name(1)).add(1).await.unwrap_err().kind(), refused);
        client.grain::<Tally>(1).one_way().add(1).await.unwrap();
        assert_eq!(client.grain::<Tally>(1).add(1).await.unwrap(), 2);
    }

    async fn unfit_settings_are_refused() {
        let site = Site::new();
        let (bare, good) = (site.bare().await, site.cluster().await);
        let taken = std::net::TcpListener::bind(any_port()).unwrap();
        let unfit = [
            (bare.clone().listen(any_port()), "insecure()"),
            (bare.insecure(), "`listen`"),
            (good.clone().listen(([0, 0, 0, 0], 0).into()), "`advertise`"),
            (good.clone().advertise("nowhere"), "host:port"),
            (good.clone().listen(taken.local_addr().unwrap()), "cannot listen"),
            (good.clone().tls(warpgrain::cluster::Tls::from_pem("", "", "")), "certificates"),
        ];
        for (cluster, hint) in unfit {
            let error = builder(Device::Cpu).cluster(cluster).start().await.unwrap_err();
            assert!(matches!(&error, StartError::Cluster(why) if why.contains(hint)), "{error}");
        }
        let error = builder(Device::Cpu).fall_back_to_cpu().cluster(good).start().await.unwrap_err();
        assert!(matches!(error, StartError::Options(_)), "{error}");
    }
}
