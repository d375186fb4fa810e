//! Failures inside the standard library name the handler's line, with the cause that a GPU gives.

use warpgrain_kernels::cpu::guard;
use warpgrain_kernels::grain::FaultCause::{self, DivisionByZero, IndexOutOfRange, Overflow};
use warpgrain_kernels::print::MslUnit;
use warpgrain_kernels::syntax::{describe, name};
use warpgrain_kernels::{FixedVec, device};

#[device]
fn fail(case: u8, zero: usize, least: i32, bytes: &mut [u8]) -> usize {
    match case {
        0 => i32::abs(least) as usize,
        1 => [least].into_iter().map(i32::abs).sum::<i32>() as usize,
        2 => least.div_euclid(-1) as usize,
        3 => least.rem_euclid(-1) as usize,
        4 => zero.wrapping_div(zero),
        5 => zero.overflowing_rem(zero).0,
        6 => zero.saturating_div(zero),
        7 => zero.next_multiple_of(zero),
        8 => zero.div_ceil(zero),
        9 => zero.rem_euclid(zero),
        10 => bytes.split_at(9).0.len(),
        11 => bytes[zero + 1..zero].len(),
        12 => bytes[..=usize::MAX].len(),
        13 => (bytes.swap(0, 9), 0).1,
        14 => (bytes.copy_from_slice(&[1]), 0).1,
        15 => FixedVec::<usize, 2>::new().remove(zero),
        16 => zero.ilog2() as usize,
        17 => zero.ilog10() as usize,
        18 => least.isqrt() as usize,
        19 => bytes.chunks(zero).count(),
        20 => bytes.chunks_exact_mut(zero).count(),
        21 => bytes.windows(zero).count(),
        22 => bytes.iter().step_by(zero).count(),
        23 => usize::clamp(zero, 1, zero),
        24 => [zero as f32].iter().map(|it| it.clamp(1.0, 0.0)).sum::<f32>() as usize,
        _ => usize::try_from(least).unwrap(),
    }
}

#[test]
fn each_fault_on_the_cpu_is_one_that_the_translation_has() {
    let mut unit = MslUnit::new();
    unit.function(describe::<fail, { name("") }>()).unwrap();
    let (_, translated) = unit.finish();
    let first = include_str!("faults.rs").lines().position(|line| line.contains("0 => i32::abs"));
    for case in 0..26 {
        let fault = guard(100, || fail(case, 0, i32::MIN, &mut [0; 4])).unwrap_err();
        assert_eq!(Some(fault.line as usize - usize::from(case) - 1), first, "{case}: {fault}");
        assert!(translated.contains(&fault), "{case}: {fault}");
        match case {
            0..4 => assert_eq!(fault.cause, Overflow),
            4..10 => assert_eq!(fault.cause, DivisionByZero),
            10..16 => assert_eq!(fault.cause, IndexOutOfRange),
            _ => assert!(matches!(fault.cause, FaultCause::Panic(_)), "{fault}"),
        }
    }
}
