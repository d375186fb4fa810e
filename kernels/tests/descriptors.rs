//! What the macros make, used as a runtime uses it.

use std::any::Any;

use warpgrain_kernels::grain::{Destination, FaultCause, Resident, Tables, Turn, World};
use warpgrain_kernels::layout::DeviceType;
use warpgrain_kernels::{DeviceData, FixedString, FixedVec, kernel, resident};

#[derive(DeviceData, Clone, Debug, Default, PartialEq)]
enum Order {
    #[default]
    Nothing,
    Limit {
        price: f64,
        name: FixedString<5>,
    },
    Batch(FixedVec<(u8, Option<u16>), 3>, bool),
}

#[derive(DeviceData, Default)]
struct Ledger {
    entries: [u32; 4],
}

#[resident(key = u32)]
impl Ledger {
    fn set(&mut self, index: usize, amount: &u32, turn: &mut Turn<u32>) -> u32 {
        self.entries[0] = 9;
        self.entries[index] = *amount;
        turn.key()
    }
}

#[kernel]
fn spread(index: usize, from: &[u16], scale: u16, first: &mut u16, rest: &mut [u8]) {
    *first = from[index] * scale;
    rest[1] = index as u8;
}

struct Alone;

impl World for Alone {
    fn key(&self) -> &[u8] {
        &[7, 0, 0, 0]
    }

    fn now(&self) -> u64 {
        0
    }

    fn send(&mut self, _: &Destination, _: usize, _: usize) -> (&mut [u8], &mut [u8]) {
        (&mut [], &mut [])
    }

    fn wish(&mut self, _: &Destination, _: &Destination, _: bool) {}

    fn delete(&mut self) {}

    fn new_key(&mut self) -> [u8; 16] {
        [0; 16]
    }
}

impl Tables for Alone {
    fn get(&self, _: &str) -> Option<(&dyn Any, u64)> {
        None
    }
}

fn stored<T: DeviceData>(value: &T) -> Vec<u8> {
    let mut bytes = vec![0xAA; T::SIZE];
    value.store(&mut bytes);
    bytes
}

#[test]
fn any_bytes_load_as_a_value_that_stores_and_loads_back() {
    assert_eq!((Order::ty().size(), Order::ty().align()), (Order::SIZE, Order::ALIGN));
    let mut rng = warpgrain_kernels::Rng::new(1);
    for _ in 0..500 {
        let bytes: Vec<u8> =
            (0..Order::SIZE).map(|_| [0, 1, 2, 97, 200][rng.below(5) as usize]).collect();
        let order = Order::load(&bytes);
        assert_eq!(Order::load(&stored(&order)), order);
        assert!(!stored(&order).contains(&0xAA));
    }
}

#[test]
fn a_failed_turn_keeps_the_state_and_names_the_line() {
    let run = Ledger::handlers()[0].run;
    let (mut state, mut reply) = ([0; 16], [0; 4]);
    let fault = run(&mut state, &stored(&(4usize, 5u32)), &mut reply, &mut Alone, &Alone);
    let fault = fault.unwrap_err();
    assert_eq!((fault.cause, &*fault.file), (FaultCause::IndexOutOfRange, file!()));
    let line = include_str!("descriptors.rs").lines().nth(fault.line as usize - 1);
    assert_eq!(line.map(str::trim), Some("self.entries[index] = *amount;"));
    assert_eq!(state, [0; 16]);

    run(&mut state, &stored(&(1usize, 5u32)), &mut reply, &mut Alone, &Alone).unwrap();
    assert_eq!((Ledger::load(&state).entries, u32::load(&reply)), ([9, 5, 0, 0], 7));
}

#[test]
fn a_kernel_runs_a_range_and_reports_the_thread_that_fails() {
    let (from, scale) = (stored(&[1u16, 2, 3]), stored(&10u16));
    let run = spread::KERNEL.cpu(&[&from, &scale]);
    let (mut first, mut rest) = ([0; 4], [0; 4]);
    run(1..3, &mut [&mut first, &mut rest]).unwrap();
    assert_eq!((first, rest), ([20, 0, 30, 0], [0, 1, 0, 2]));
    assert_eq!(run(2..4, &mut [&mut first, &mut rest]).unwrap_err().index, 3);
}

#[test]
fn a_fixed_string_takes_each_text_that_fits_and_has_no_nul() {
    use warpgrain_kernels::FixedStringError::{Nul, TooLong};

    fn check<const N: usize>(text: &str) {
        match FixedString::<N>::try_from(text) {
            Ok(taken) => assert!(taken.as_str() == text && !text.contains('\0'), "{text:?}"),
            Err(Nul { position, .. }) => assert_eq!(text.find('\0'), Some(position)),
            Err(error) => assert!(
                matches!(error, TooLong { length, .. } if length == text.len() && length > N)
            ),
        }
    }

    for filler in ["a", "\u{1}", "\u{80}", "€"] {
        for length in 0..=26 {
            for nul_at in 0..=length {
                let text = String::from_iter(
                    (0..length).map(|at| if at == nul_at { "\0" } else { filler }),
                );
                [check::<0>, check::<5>, check::<8>, check::<16>, check::<23>]
                    .iter()
                    .for_each(|check| check(&text));
            }
        }
    }
}
