//! The batch, stream and buffer grains.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use warpgrain::{
    BatchError, BatchGrain, Bridge, BufferGrain, ComputeBuffer, ComputeError, Device, Pipeline,
    Silo, StreamError, StreamGrain,
};

use super::fixtures::adding;

type Batcher = BatchGrain<u32, u32>;
type Stream = StreamGrain<u32, u32>;
type Sizes = Arc<Mutex<Vec<usize>>>;

/// A silo whose grains add 1,000, and the size of each batch that they have run.
async fn start(device: Device, max_size: usize, max_wait: Duration) -> (Silo, Sizes) {
    let (bridge, sizes) = (Bridge::new(device).unwrap(), Sizes::default());
    let noted = sizes.clone();
    let pipeline = Pipeline::builder(&bridge)
        .host("note", move |batch: Vec<u32>| {
            noted.lock().unwrap().push(batch.len());
            Ok(batch.into_iter().filter(|&request| request != SWALLOWED).collect())
        })
        .kernel("add", adding(&bridge, 1000).await)
        .build()
        .unwrap();
    let streamed = pipeline.clone();
    let silo = Silo::builder()
        .bridge(bridge)
        .grain_with(move |_| Batcher::new(pipeline.clone()).max_size(max_size).max_wait(max_wait))
        .grain_with(move |_| Stream::new(streamed.clone()).depth(2))
        .grain::<BufferGrain<u32>>();
    (silo.start().await.unwrap(), sizes)
}

/// A request of which the pipeline makes no result.
const SWALLOWED: u32 = 999_999;
const NEVER: Duration = Duration::from_secs(3600);

super::load::alone_and_under_load! {
    async fn full_batches_leave_at_once_and_each_caller_gets_its_own(device: Device) {
        let (silo, sizes) = start(device, 250, NEVER).await;
        let callers = (0..1000).map(|request| {
            let grain = silo.grain::<Batcher>("a");
            tokio::spawn(async move { grain.submit(request).await.unwrap().unwrap() })
        });
        assert_eq!(try_join_all(callers).await.unwrap(), (1000..2000).collect::<Vec<_>>());
        assert_eq!(*sizes.lock().unwrap(), [250; 4]);
        silo.shutdown().await.unwrap();
    }

    async fn a_batch_that_is_not_full_leaves_in_time(device: Device) {
        let (silo, sizes) = start(device, 250, Duration::from_millis(2)).await;
        for request in 0..3 {
            assert_eq!(silo.grain::<Batcher>("a").submit(request).await.unwrap().unwrap(), request + 1000);
        }
        assert_eq!(*sizes.lock().unwrap(), [1; 3]);
        silo.shutdown().await.unwrap();
    }

    async fn batches_grow_with_the_load_and_share_both_ways_in(device: Device) {
        let (silo, sizes) = start(device, 1024, Duration::ZERO).await;
        let grain = silo.grain::<Batcher>("a");
        let batcher = grain.batcher().await.unwrap();
        let callers = (0..500).map(|caller| {
            let (grain, batcher) = (grain.clone(), batcher.clone());
            tokio::spawn(async move {
                assert_eq!(batcher.submit(caller).await.unwrap(), caller + 1000);
                assert_eq!(grain.submit(caller + 500).await.unwrap().unwrap(), caller + 1500);
            })
        });
        try_join_all(callers).await.unwrap();
        assert_eq!(sizes.lock().unwrap().iter().sum::<usize>(), 1000);
        assert!(sizes.lock().unwrap().len() < 1000);
        silo.shutdown().await.unwrap();
    }

    async fn requests_keep_their_order_as_their_sender_changes_threads(device: Device) {
        let (bridge, seen) = (Bridge::new(device).unwrap(), Arc::new(Mutex::new(Vec::new())));
        let noted = seen.clone();
        let note = move |batch: Vec<u32>| {
            noted.lock().unwrap().push(batch.clone());
            Ok(batch)
        };
        let pipeline = Pipeline::builder(&bridge).host("note", note).build().unwrap();
        let make = move |_: &String| Batcher::new(pipeline.clone()).max_size(7).max_wait(NEVER);
        let silo = Silo::builder().bridge(bridge).grain_with(make).start().await.unwrap();
        let batcher = silo.grain::<Batcher>("a").batcher().await.unwrap();
        let elsewhere = |request| {
            std::thread::scope(|scope| scope.spawn(|| batcher.submit(request)).join().unwrap())
        };
        let all: Vec<u32> = (0..70).collect();
        assert_eq!(try_join_all(all.iter().copied().map(elsewhere)).await.unwrap(), all);
        // Two batches run at once, so either may be noted first.
        seen.lock().unwrap().sort();
        assert_eq!(*seen.lock().unwrap(), all.chunks(7).collect::<Vec<_>>());
        silo.shutdown().await.unwrap();
    }

    async fn a_batch_is_answered_when_the_first_callers_runtime_is_gone(device: Device) {
        let (silo, _) = start(device, 100, NEVER).await;
        let batcher = silo.grain::<Batcher>("a").batcher().await.unwrap();
        let other = tokio::runtime::Builder::new_multi_thread().worker_threads(1).build().unwrap();
        let first = {
            let _inside = other.enter();
            batcher.submit(0)
        };
        other.shutdown_background();
        let rest = try_join_all((1..100).map(|request| batcher.submit(request)));
        assert_eq!(rest.await.unwrap(), (1001..1100).collect::<Vec<_>>());
        assert_eq!(first.await.unwrap(), 1000);
        silo.shutdown().await.unwrap();
    }

    async fn a_batcher_has_a_limit_and_answers_all_at_shutdown(device: Device) {
        let (silo, _) = start(device, usize::MAX, NEVER).await;
        let batcher = silo.grain::<Batcher>("a").batcher().await.unwrap();
        let taken: Vec<_> = (0..65_536).map(|request| batcher.submit(request)).collect();
        assert!(matches!(batcher.submit(0).await, Err(BatchError::Full { limit: 65_536, .. })));
        silo.shutdown().await.unwrap();
        for (expected, result) in (1000..).zip(taken) {
            assert_eq!(result.await.unwrap(), expected);
        }
        assert!(matches!(batcher.submit(0).await, Err(BatchError::Stopped)));
    }

    async fn a_batch_that_hangs_or_panics_fails_and_the_next_runs(device: Device) {
        let bridge = Bridge::new(device).unwrap();
        let stage = async |requests: ComputeBuffer<u32>| match requests.read().await?[..] {
            [0] => std::future::pending().await,
            [1] => panic!("on purpose"),
            _ => Ok::<_, ComputeError>(requests),
        };
        let pipeline = Pipeline::builder(&bridge).device("moody", stage).build().unwrap();
        let silo = Silo::builder().bridge(bridge).grain_with(move |_| Batcher::new(pipeline.clone()));
        let silo = silo.start().await.unwrap();
        let grain = silo.grain::<Batcher>("a");
        let panicked = grain.submit(1).await.unwrap().unwrap_err().to_string();
        assert_eq!(panicked, "stage `moody` failed: it panicked: on purpose");
        silo.bridge().set_compute_timeout(Duration::from_millis(300));
        assert!(matches!(grain.submit(0).await, Ok(Err(BatchError::TimedOut(_)))));
        silo.bridge().set_compute_timeout(NEVER);
        assert_eq!(grain.submit(2).await.unwrap().unwrap(), 2);
        silo.shutdown().await.unwrap();
    }

    async fn a_bad_request_fails_alone(device: Device) {
        let (silo, _) = start(device, 16, NEVER).await;
        let grain = silo.grain::<Batcher>("a");
        let requests = (0..16).map(|request| if request % 7 == 3 { u32::MAX } else { request });
        let replies = join_all(requests.clone().map(|request| grain.submit(request))).await;
        for (request, reply) in requests.zip(replies) {
            assert_eq!(reply.unwrap().ok(), request.checked_add(1000));
        }

        let (swallowed, other) = (grain.submit(SWALLOWED), grain.submit(1));
        grain.flush().await.unwrap();
        for reply in [swallowed.await, other.await] {
            assert!(matches!(reply, Ok(Err(BatchError::Unmatched { requests: 2, results: 1, .. }))));
        }
        silo.shutdown().await.unwrap();
    }

    async fn a_stream_keeps_the_order_of_pushes_that_wait(device: Device) {
        let (silo, _) = start(device, 1, NEVER).await;
        // The last push waits for all the others, however busy the device is.
        let stream = silo.grain::<Stream>("a").with_timeout(NEVER);
        let batch = |number| vec![if number == 5 { u32::MAX } else { number }; 2];
        let pushes = try_join_all((0..200).map(|number| stream.push(batch(number))));
        let closed = stream.close();
        let pulls = try_join_all((0..201).map(|_| stream.pull()));
        for (number, pulled) in (0..).zip(pulls.await.unwrap()) {
            match number {
                5 => assert!(matches!(pulled, Err(StreamError::Pipeline(ComputeError::Stage { .. })))),
                200 => assert_eq!(pulled.unwrap(), None),
                _ => assert_eq!(pulled.unwrap(), Some(vec![number + 1000; 2])),
            }
        }
        assert!(pushes.await.unwrap().iter().all(Result::is_ok) && closed.await.unwrap().is_ok());
        assert!(matches!(stream.push(batch(0)).await, Ok(Err(StreamError::Closed))));
        stream.reset().await.unwrap();
        stream.push(batch(0)).await.unwrap().unwrap();
        silo.shutdown().await.unwrap();
    }

    async fn a_stream_holds_back_and_loses_nothing_to_a_deadline(device: Device) {
        let (silo, sizes) = start(device, 1, NEVER).await;
        let stream = silo.grain::<Stream>("a");
        let hasty = stream.with_timeout(Duration::from_secs(1));
        assert!(matches!(hasty.pull().await, Ok(Err(StreamError::NotReady))));
        for number in [1, 2] {
            stream.push(vec![number]).await.unwrap().unwrap();
        }
        assert!(matches!(hasty.push(vec![3]).await, Ok(Err(StreamError::Full))));
        // Both have started although nobody has pulled, and the third has not.
        assert_eq!(sizes.lock().unwrap().len(), 2);
        stream.close().await.unwrap().unwrap();
        for expected in [Some(vec![1001]), Some(vec![1002]), None] {
            assert_eq!(stream.pull().await.unwrap().unwrap(), expected);
        }
        silo.shutdown().await.unwrap();
    }

    async fn a_buffer_grain_keeps_its_data_on_the_device(device: Device) {
        let (silo, _) = start(device, 1, NEVER).await;
        let [a, b] = ["a", "b"].map(|key| silo.grain::<BufferGrain<u32>>(key));
        assert!(a.read().await.unwrap().unwrap().is_empty());
        a.write(vec![1, 2, 3]).await.unwrap().unwrap();
        a.resize(4).await.unwrap().unwrap();
        a.write_at(1, vec![20]).await.unwrap().unwrap();
        assert!(matches!(a.write_at(3, vec![0, 0]).await, Ok(Err(ComputeError::OutOfRange { .. }))));
        b.resize(4).await.unwrap().unwrap();

        let mut kernel = adding(silo.bridge(), 100).await;
        kernel.set_argument(0, &a.buffer().await.unwrap().unwrap()).unwrap();
        kernel.set_argument(2, &b.buffer().await.unwrap().unwrap()).unwrap().launch().await.unwrap();
        assert_eq!(b.read_range(1..4).await.unwrap().unwrap(), [120, 103, 100]);

        silo.bridge().set_memory_budget(40);
        assert!(matches!(a.write(vec![0; 9]).await, Ok(Err(ComputeError::OverBudget { .. }))));
        assert_eq!(a.read().await.unwrap().unwrap(), [1, 20, 3, 0]);
        drop(kernel);
        a.clear().await.unwrap();
        assert_eq!(silo.bridge().memory_used(), 16);
        silo.shutdown().await.unwrap();
    }
}
