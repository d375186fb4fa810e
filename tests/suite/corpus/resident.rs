//! The whole corpus through the resident runtime, against the CPU device's trace.

use std::num::NonZero;
use std::sync::Arc;
use std::thread::available_parallelism;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use warpgrain_bridge::resident::{Runtime, RuntimeBuilder, Sender};
use warpgrain_bridge::{Bridge, CallError, CallErrorKind, Device, DeviceData, Method, Resident};
use warpgrain_corpus::language::turns::EDGES;
use warpgrain_corpus::{Accuracy, Visitor};
use warpgrain_tests::{on_both_devices, on_emulator};

use super::grains::{GRAINS, Grain};
use super::trace::{Done, Judge, trace};
use super::world::ROWS;

/// A call whose argument and reply are bytes.
type Call = Box<
    dyn Fn(&Sender, u64, &[u8]) -> BoxFuture<'static, Result<Vec<u8>, CallError>> + Send + Sync,
>;

/// The typed side of each grain, in the order of [`GRAINS`].
#[derive(Default)]
struct Typed(Vec<(Register, Vec<Call>)>);
type Register = fn(RuntimeBuilder) -> RuntimeBuilder;

impl Visitor for Typed {
    fn grain<G: Resident<Key = u64>>(&mut self, _: &'static str, _: Accuracy) {
        self.0.push((|builder| builder.grain_with_capacity::<G>(4096), Vec::new()));
    }

    fn method<G: Resident<Key = u64>, A: DeviceData, R: DeviceData>(&mut self, m: Method<G, A, R>) {
        let calls = &mut self.0.last_mut().expect("a grain").1;
        assert_eq!(m.index() as usize, calls.len(), "list.rs has {m:?} out of order");
        calls.push(Box::new(move |sender, key, argument| {
            let call = sender.call(m, key, A::load(argument));
            async {
                let (reply, mut bytes) = (call.await?, vec![0; R::SIZE]);
                reply.store(&mut bytes);
                Ok(bytes)
            }
            .boxed()
        }));
    }
}

on_both_devices! {
    async fn every_turn_has_the_outcome_that_it_has_on_the_cpu(device: Device) within 400 {
        let mut typed = Typed::default();
        warpgrain_corpus::visit(&mut typed);
        // Each core compiles a runtime for its share of the grains; they then run one at a time.
        let parts = available_parallelism().map_or(1, NonZero::get).clamp(2, 12);
        let (judge, mut tasks) = (Arc::new(Mutex::new(Judge::default())), JoinSet::new());
        let mut shares: Vec<Vec<_>> = (0..parts).map(|_| Vec::new()).collect();
        for (index, grain) in GRAINS.iter().zip(typed.0).enumerate() {
            shares[index % parts].push(grain);
        }
        for share in shares {
            let judge = judge.clone();
            tasks.spawn(async move {
                let builder = share.iter().fold(Runtime::builder(), |all, (_, (add, _))| add(all));
                let runtime = builder.start(&Bridge::new(device).unwrap()).await.unwrap();
                if share.iter().any(|(grain, _)| grain.ty.name == "Turns") {
                    runtime.set_table(EDGES, ROWS.clone()).await.unwrap();
                }
                let mut judge = judge.lock().await;
                for (grain, (_, calls)) in &share {
                    replay(&runtime.sender(), grain, calls, &mut judge).await;
                }
                runtime.shutdown().await;
            });
        }
        tasks.join_all().await;
        std::mem::take(&mut *judge.lock().await).conclude();
    }
}

/// A caller sees neither state nor sends. A wrong state shows in the replies that follow it.
async fn replay(sender: &Sender, grain: &Grain, calls: &[Call], judge: &mut Judge) {
    let steps = trace(grain);
    // The emulator is slow, so it gets every tenth key.
    let steps: Vec<_> = steps.iter().filter(|step| !on_emulator() || step.key % 10 == 0).collect();
    for steps in steps.chunks(2_000) {
        let send =
            |step: &&super::trace::Step| calls[step.method](sender, step.key, &step.argument);
        let in_flight: Vec<_> = steps.iter().map(send).collect();
        for (step, call) in steps.iter().zip(in_flight) {
            let unseen = Done { state: step.state.clone(), reply: Vec::new(), sent: Vec::new() };
            let outcome = match call.await {
                Ok(reply) => Ok(Done { reply, ..step.outcome.clone().unwrap_or(unseen) }),
                Err(error) => match error.kind() {
                    CallErrorKind::Failed(fault) => Err(fault.clone()),
                    _ => panic!("{error}"),
                },
            };
            judge.compare(grain, step, &outcome);
        }
    }
}
