//! Handlers of the corpus as helpers of a `#[kernel]` function in another crate.

use fastrand::Rng;
use warpgrain_bridge::{Bridge, ComputeBuffer, ComputeKernel, Device, DeviceData, kernel};
use warpgrain_corpus::Accuracy;
use warpgrain_corpus::realistic::kalman::{Fix, Kalman};
use warpgrain_corpus::realistic::order_book::{Order, OrderBook, Refusal, Report};
use warpgrain_kernels::grain::TypeInfo;
use warpgrain_tests::on_both_devices;

use super::draw::{Draw, Mood};
use super::value::Value;

const THREADS: usize = 301;

#[kernel]
fn track(index: usize, fixes: &[[Fix; 6]], dt: f32, filter: &mut Kalman, path: &mut [(f32, f32)]) {
    for (fix, point) in fixes[index].iter().zip(path) {
        let _ = filter.update(*fix);
        *point = filter.predict(dt);
    }
}

#[kernel]
fn trade(index: usize, orders: &[[Order; 12]], reports: &mut [Result<Report, Refusal>]) {
    let mut book = OrderBook::default();
    for (i, report) in reports.iter_mut().enumerate() {
        *report = book.place(orders[index][i]);
    }
}

fn drawn<T: DeviceData>() -> Vec<T> {
    let (ty, mut rng) = ((TypeInfo::of::<T>().layout)(), Rng::with_seed(4));
    let moods = [Mood::Tame, Mood::Tame, Mood::Mixed].into_iter().cycle();
    moods.take(THREADS).map(|mood| T::load(&Draw::value(&ty, &mut rng, mood))).collect()
}

#[track_caller]
fn assert_same<T: DeviceData>(ours: &[T], theirs: &[T]) {
    let value = |item: &T| {
        let mut bytes = vec![0; T::SIZE];
        item.store(&mut bytes);
        Value::read(&(TypeInfo::of::<T>().layout)(), &bytes)
    };
    assert_eq!(ours.len(), theirs.len());
    for (a, b) in ours.iter().map(value).zip(theirs.iter().map(value)) {
        assert!(a.agrees(&b, Accuracy::Exact), "{a:?} on the host, {b:?} on the device");
    }
}

on_both_devices! {
    async fn kalman_filters_match_the_host_bit_for_bit(device: Device) {
        let fixes = drawn::<[Fix; 6]>();
        let mut filters: Vec<_> = (0..THREADS).map(|_| Kalman::default()).collect();
        let bridge = Bridge::new(device).unwrap();
        let input = ComputeBuffer::from_slice(&bridge, &fixes).await.unwrap();
        let states = ComputeBuffer::from_slice(&bridge, &filters).await.unwrap();
        let paths = ComputeBuffer::<(f32, f32)>::zeroed(&bridge, THREADS * 6).await.unwrap();
        let mut kernel = ComputeKernel::new(&bridge, track::KERNEL).await.unwrap();
        kernel.set_argument(0, &input).unwrap().set_argument(1, 0.1f32).unwrap();
        kernel.set_argument(2, &states).unwrap().set_argument(3, &paths).unwrap();
        kernel.launch().await.unwrap();

        let mut expected = Vec::new();
        for (filter, fixes) in filters.iter_mut().zip(fixes) {
            expected.extend(fixes.map(|fix| (filter.update(fix), filter.predict(0.1)).1));
        }
        assert_same(&expected, &paths.read().await.unwrap());
        assert_same(&filters, &states.read().await.unwrap());

        kernel.set_argument(1, -1.0f32).unwrap();
        let error = kernel.launch().await.unwrap_err().to_string();
        assert!(error.contains("time cannot run backwards") && error.contains("kalman.rs:"), "{error}");
    }

    async fn order_books_match_the_host(device: Device) {
        let orders = drawn::<[Order; 12]>();
        let bridge = Bridge::new(device).unwrap();
        let input = ComputeBuffer::from_slice(&bridge, &orders).await.unwrap();
        let reports = ComputeBuffer::zeroed(&bridge, THREADS * 12).await.unwrap();
        let mut kernel = ComputeKernel::new(&bridge, trade::KERNEL).await.unwrap();
        kernel.set_argument(0, &input).unwrap().set_argument(1, &reports).unwrap();
        kernel.launch_with(warpgrain_bridge::LaunchSize::threads(THREADS)).await.unwrap();

        let mut expected = Vec::new();
        for orders in orders {
            let mut book = OrderBook::default();
            expected.extend(orders.map(|order| book.place(order)));
        }
        assert!(expected.iter().flatten().any(|report| report.makers.len() > 1));
        assert_same(&expected, &reports.read().await.unwrap());
    }
}
