//! Chains of stages.

use std::num::ParseIntError;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures::{StreamExt, stream};
use warpgrain::{Bridge, ComputeBuffer, ComputeError, ComputeKernel, Device, Pipeline};

use super::fixtures::{add, adding, saxpy};

#[track_caller]
fn failed_stage<T: std::fmt::Debug>(result: Result<T, ComputeError>) -> (String, String) {
    match result {
        Err(ComputeError::Stage { stage, cause, .. }) => (stage, cause.to_string()),
        other => panic!("expected a failed stage, not {other:?}"),
    }
}

super::load::alone_and_under_load! {
    async fn stages_of_every_kind_follow_each_other(device: Device) {
        let bridge = Bridge::new(device).unwrap();
        let mut halve = ComputeKernel::new(&bridge, saxpy()).await.unwrap();
        halve.set_argument(1, 0.5f32).unwrap();
        let pipeline = Pipeline::builder(&bridge)
            .kernel::<u32>("add one", adding(&bridge, 1).await)
            .kernel::<u32>("add ten", adding(&bridge, 10).await)
            .device("drop the first", async |all| all.slice(all.len().min(1)..))
            .host("to floats", |all| Ok(all.into_iter().map(|x| x as f32).collect()))
            .kernel::<f32>("halve", halve)
            .host("print", |all| Ok(all.iter().map(f32::to_string).collect()))
            .build()
            .unwrap();
        assert_eq!(pipeline.run(vec![0u32, 1, 2]).await.unwrap(), ["6", "6.5"]);
        assert!(pipeline.run(vec![]).await.unwrap().is_empty());
        assert_eq!(bridge.memory_used(), 0);
    }

    async fn data_stays_on_the_device_between_its_stages(device: Device) {
        let bridge = Bridge::new(device).unwrap();
        let kept = ComputeBuffer::from_slice(&bridge, &[1u32]).await.unwrap();
        let handed_on = kept.clone();
        let pipeline = Pipeline::<u32, _>::builder(&bridge)
            .device("hand on", move |_| futures::future::ok::<_, ComputeError>(handed_on.clone()))
            .device("write", async |same| same.write(&[2]).await.map(|()| same))
            .build()
            .unwrap();
        pipeline.run(vec![0]).await.unwrap();
        assert_eq!(kept.read().await.unwrap(), [2]);
    }

    async fn a_stream_keeps_order_and_reads_only_a_little_ahead(device: Device) {
        let bridge = Bridge::new(device).unwrap();
        let pipeline = Pipeline::builder(&bridge)
            .host("dawdle", |all: Vec<u32>| {
                std::thread::sleep(Duration::from_millis(u64::from(3 - all[0] % 4)));
                Ok(all)
            })
            .kernel::<u32>("add", adding(&bridge, 100).await)
            .build()
            .unwrap();
        let taken = Arc::new(AtomicUsize::new(0));
        let batches = stream::iter(0..40).map(|number| {
            taken.fetch_add(1, Relaxed);
            vec![if number == 9 { u32::MAX } else { number }; 3]
        });
        let mut results = pipeline.stream(batches);
        for number in 0..40 {
            match (number, results.next().await.unwrap()) {
                (9, result) => assert_eq!(failed_stage(result).0, "add"),
                (_, result) => assert_eq!(result.unwrap(), [number + 100; 3]),
            }
            assert!(taken.load(Relaxed) <= number as usize + 4);
        }
        assert!(results.next().await.is_none());
    }

    async fn errors_name_their_stage(device: Device) {
        let bridge = Bridge::new(device).unwrap();
        let pipeline = Pipeline::builder(&bridge)
            .host("parse", |all: Vec<&str>| all.iter().map(|text| Ok(text.parse::<u32>()?)).collect())
            .kernel::<u32>("add", adding(&bridge, 1).await)
            .host("pick", |all| Ok(vec![all[1]]))
            .build()
            .unwrap();
        let unparsed = pipeline.run(vec!["x"]).await.unwrap_err();
        assert!(matches!(&unparsed, ComputeError::Stage { cause, .. } if cause.is::<ParseIntError>()));
        assert!(unparsed.to_string().starts_with("stage `parse` failed"));
        let (stage, cause) = failed_stage(pipeline.run(vec!["1"]).await);
        assert!(stage == "pick" && cause.contains("panicked"));
        assert_eq!(pipeline.run(vec!["1", "2"]).await.unwrap(), [3]);

        let floats = Pipeline::<f32, _>::builder(&bridge).kernel::<u32>("add", adding(&bridge, 1).await);
        let (stage, cause) = failed_stage(floats.build());
        assert!(stage == "add" && cause.contains("(`a`)"), "{cause}");
        let mut bound = ComputeKernel::new(&bridge, add::KERNEL).await.unwrap();
        bound.set_argument(0, &ComputeBuffer::<u32>::zeroed(&bridge, 1).await.unwrap()).unwrap();
        let (_, cause) = failed_stage(Pipeline::<u32, _>::builder(&bridge).kernel::<u32>("bound", bound).build());
        assert!(cause.contains("one input buffer"), "{cause}");
    }
}
