//! The printed CUDA and MSL, run as C++ under UBSan, against the CPU device.

use std::fmt::Write;

use warpgrain_corpus::language::turns::{EDGES, Edge};
use warpgrain_kernels::DeviceData;
use warpgrain_kernels::grain::Fault;
use warpgrain_kernels::print::CudaHandler;

use super::grains::{GRAINS, Grain};
use super::print::{self, Printed};
use super::trace::{Done, Judge, Step, trace};
use super::world::ROWS;
use crate::cpp::{Program, check_address_spaces};

#[test]
#[ignore = "needs clang"]
fn the_cuda_agrees_with_the_cpu_device() {
    // At every size, so that each turn also shows that its notes undo it.
    let printed = print::cuda_noting_from(0, GRAINS.iter());
    let handlers = printed.grains.iter().flat_map(|(_, handlers)| handlers);
    assert!(handlers.filter(|handler| handler.notes > Some(0)).count() > 50);
    let undo = include_str!("../../../kernels/src/runtime/undo.cuh");
    let mut rows = vec![0; ROWS.len() * Edge::SIZE];
    ROWS.iter().zip(rows.chunks_mut(Edge::SIZE)).for_each(|(row, bytes)| row.store(bytes));
    let rows: Vec<_> = rows.iter().map(u8::to_string).collect();
    let slot = printed.links.tables.iter().position(|&name| name == EDGES.name()).unwrap();
    let head = format!(
        "#include \"cuda.h\"
         namespace wg::rt {{ typedef unsigned u32; typedef unsigned long long u64; }}
         #define memcpy __builtin_memcpy
         {undo}
         #undef memcpy
         #include \"turn.h\"
         alignas(16) const unsigned char ROWS[] = {{{}}};
         wg::Table wg::table_at(unsigned n) {{ return n == {slot} ? Table{{ROWS, {}, 1}} : Table{{}}; }}
         wg::Turn the_turn;\n",
        rows.join(", "),
        ROWS.len(),
    );
    agree(&printed, &head, "the_turn, ");
}

#[test]
#[ignore = "needs clang"]
fn the_msl_agrees_with_the_cpu_device() {
    agree(&print::msl(GRAINS.iter()), "#include \"driver.h\"\n", "");
}

#[test]
#[ignore = "needs clang"]
fn the_msl_has_its_address_spaces_right() {
    if let Err(log) = check_address_spaces(&print::msl(GRAINS.iter()).source) {
        panic!("{log}");
    }
}

#[test]
#[ignore = "needs clang"]
fn the_address_space_check_can_fail() {
    let source = print::msl(GRAINS.iter().filter(|grain| grain.ty.name == "References")).source;
    check_address_spaces(&source).unwrap();
    for (planted, complaint) in [
        ("void f(thread uint* a, device uint* b) { a = b; }", "address space"),
        ("constant uint C = 1; uint f() { thread const uint* p = &C; return *p; }", "__constant"),
        ("uint f(uint& a) { return a; }", "no address space"),
        ("uint f(thread uint* a) { uint* b = a; return *b; }", "no address space"),
        ("float f(double a) { return a; }", "double"),
    ] {
        let log = check_address_spaces(&format!("{source}\n{planted}")).unwrap_err();
        assert!(log.contains(complaint), "{planted}: {log}");
    }
    let moved = source.replace("(thread References& self", "(device References& self");
    assert!(check_address_spaces(&moved).unwrap_err().contains("__global"));
}

#[test]
#[ignore = "needs clang"]
fn a_planted_difference_and_undefined_behaviour_are_caught() {
    let grain = GRAINS.iter().filter(|grain| grain.ty.name == "HyperLogLog");
    let failure = |from: &str, to: &str| {
        let mut printed = print::msl(grain.clone());
        assert!(printed.source.contains(from));
        printed.source = printed.source.replace(from, to);
        let run = std::panic::AssertUnwindSafe(|| agree(&printed, "#include \"driver.h\"\n", ""));
        std::panic::catch_unwind(run).unwrap_err().downcast::<String>().unwrap()
    };
    assert!(failure(">> 31", ">> 1").contains("HyperLogLog::insert"));
    assert!(failure(">> 31", ">> 99").contains("shift exponent"));
}

/// Builds `head`, the unit and a driver into one program, and has it take each grain's trace.
fn agree(printed: &Printed, head: &str, turn: &str) {
    let mut source = format!("{head}{}\nvoid (*const ENTRIES[])() = {{\n", printed.source);
    for (grain, names) in &printed.grains {
        for (handler, names) in grain.handlers.iter().zip(names) {
            let CudaHandler { function, state, argument, reply, notes, .. } = names;
            let [s, a, r] = [grain.ty.state, handler.argument, handler.reply].map(|ty| ty.size);
            let call = format!("[](auto&... parts) {{ return {function}({turn}parts...); }}");
            let undone = notes.map(|notes| format!("wg::undone<{notes}>({turn}{call})"));
            let call = undone.unwrap_or(call);
            let types = format!("{state}, {argument}, {reply}, {s}, {a}, {r}");
            writeln!(source, "[] {{ driver::turn<{types}>({call}); }},").unwrap();
        }
    }
    let program = Program::build(&(source + "};\nint main() { return driver::serve(ENTRIES); }\n"));

    let (mut judge, mut first_entry) = (Judge::default(), 0);
    for &(grain, _) in &printed.grains {
        let steps = trace(grain);
        let mut input = Vec::new();
        for step in &steps {
            let entry = (first_entry + step.method) as u32;
            let parts =
                [&entry.to_le_bytes()[..], &step.key.to_le_bytes(), &step.state, &step.argument];
            input.extend(parts.concat());
        }
        first_entry += grain.handlers.len();

        let output = program.run(&input);
        let mut bytes = &output.stdout[..];
        for step in &steps {
            let Some(outcome) = outcome(&mut bytes, printed, grain, step) else {
                let log = String::from_utf8_lossy(&output.stderr);
                judge.rule(grain, step, false, || format!("{}: {log}", output.status));
                break;
            };
            judge.compare(grain, step, &outcome);
        }
    }
    judge.conclude();
}

/// Reads what `cpp/driver.h` wrote; nothing if the program ended before.
fn outcome(
    bytes: &mut &[u8],
    printed: &Printed,
    grain: &Grain,
    step: &Step,
) -> Option<Result<Done, Fault>> {
    let mut take = |size: usize| bytes.split_off(..size).map(<[u8]>::to_vec);
    let number = |bytes: Vec<u8>| u32::from_le_bytes(bytes.try_into().unwrap()) as usize;
    if let Some(fault) = number(take(4)?).checked_sub(1) {
        return Some(Err(printed.faults[fault].clone()));
    }
    let (state, reply) =
        (take(grain.ty.state.size)?, take(grain.handlers[step.method].reply.size)?);
    let mut sent = Vec::new();
    while let Some(blank) = printed.links.destinations.get(number(take(4)?)) {
        let message = sent.push_mut(blank.clone());
        (message.key, message.message) = (take(blank.key.len())?, take(blank.message.len())?);
    }
    Some(Ok(Done { state, reply, sent }))
}
