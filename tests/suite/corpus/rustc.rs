//! The CPU device, built without overflow checks, against rustc's build of the unchanged source.

use std::collections::HashSet;
use std::hint::black_box;
use std::mem::discriminant;
use std::path::Path;

use warpgrain_corpus_reference::{self as reference, Panic};
use warpgrain_kernels::grain::{Fault, FaultCause, Turn};

use super::grains::GRAINS;
use super::trace::{Done, Judge, trace};
use super::world::{OneTable, ROWS, Recorder};

#[test]
fn the_two_builds_differ_in_their_overflow_checks() {
    assert!(reference::catch(|| _ = warpgrain_corpus::increment(black_box(u8::MAX))).is_ok());
    assert!(reference::catch(|| _ = reference::increment(black_box(u8::MAX))).is_err());
}

#[test]
fn the_cpu_device_agrees_with_rustc() {
    let rows = ROWS.iter().map(|row| reference::Edge { weight: row.weight, to: row.to }).collect();
    let (mut judge, mut causes, mut failing) = (Judge::default(), HashSet::new(), Vec::new());
    for grain in GRAINS.iter() {
        let methods = reference::methods(grain.ty.name);
        let mut succeeded = vec![false; methods.len()];
        for step in trace(grain) {
            match &step.outcome {
                Ok(_) => succeeded[step.method] = true,
                Err(fault) => {
                    causes.insert(discriminant(&fault.cause));
                    // rustc's build has no budget, and would not return.
                    if fault.cause == FaultCause::LoopBudget && grain.ty.name == "Budget" {
                        continue;
                    }
                }
            }
            let (mut state, mut world) = (step.state.clone(), Recorder::new(step.key));
            let mut reply = vec![0; grain.handlers[step.method].reply.size];
            let ran = reference::catch(|| {
                let tables = OneTable(&rows);
                let turn = &mut Turn::new(&mut world, &tables);
                methods[step.method](&mut state, &step.argument, &mut reply, turn);
            });
            match ran {
                Ok(()) => judge.compare(grain, &step, &Ok(Done { state, reply, sent: world.sent })),
                Err(panic) => {
                    let agrees = step.outcome.as_ref().is_err_and(|fault| explains(fault, &panic));
                    judge.rule(grain, &step, agrees, || format!("{panic:?}"));
                }
            }
        }
        // A method that always fails would show little. Of the random programs, a few do.
        let least = if grain.group == "random" { methods.len() * 3 / 4 } else { methods.len() };
        let count = succeeded.iter().filter(|&&once| once).count();
        failing.extend((count < least).then_some((grain.ty.name, succeeded)));
    }
    judge.conclude();
    assert!(failing.is_empty(), "these never succeed: {failing:?}");
    assert_eq!(causes.len(), 5, "the corpus must fail in every way");
}

/// Whether `fault` has the cause of `panic`, and its line. Where rustc names a line of the standard
/// library, the fault must name one of the corpus.
fn explains(fault: &Fault, panic: &Panic) -> bool {
    let says = |words: &[&str]| words.iter().any(|word| panic.message.contains(word));
    let cause = match &fault.cause {
        FaultCause::Overflow => says(&["with overflow"]),
        FaultCause::DivisionByZero => says(&["divide by zero", "divisor of zero"]),
        FaultCause::IndexOutOfRange => {
            says(&["out of bounds", "out of range for", "starts at", "mid > len", "slice length"])
        }
        // A device formats no values, so a message keeps its braces, or ends before them.
        FaultCause::Panic(message) => {
            let words = message.split(['{', '}']).step_by(2);
            !message.is_empty() && words.into_iter().all(|word| says(&[word]))
        }
        _ => false,
    };
    let is_ours = |file: &str| file.contains("corpus");
    let name = |file| Path::new(file).file_name();
    let same_place = (name(&*fault.file), fault.line) == (name(&panic.file), panic.line);
    cause && is_ours(&fault.file) && (same_place || !is_ours(&panic.file))
}
