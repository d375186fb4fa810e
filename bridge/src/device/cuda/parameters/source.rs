//! The parameters of a kernel in CUDA C, as its compiler sees them.

use crate::compute::{Element, NumberKind, Parameter, Passing};

/// Goes after the user's source, so that its lines keep their numbers.
pub(crate) const DESCRIBE: &str = include_str!("describe.cuh");

/// The name of a kernel whose mangled form describes `entry`'s parameters.
pub(crate) fn report_name(entry: &str) -> String {
    format!("warpgrain_describe::report<warpgrain_describe::of<decltype(&{entry})>::type>")
}

/// Reads that mangled form, where each number is spelled `Ly…E`.
pub(crate) fn parameters(report: &str) -> Option<Vec<Parameter>> {
    let (_, list) = report.split_once("wg_list")?;
    list.split("Ly").skip(1).map(|rest| parameter(rest.split('E').next()?.parse().ok()?)).collect()
}

fn parameter(word: u64) -> Option<Parameter> {
    let (size, align) = ((word >> 32) as usize, (word >> 8 & 0xFF_FFFF) as usize);
    let element = match word >> 4 & 0xF {
        0 => Element::Struct(size),
        1 => Element::Number(NumberKind::Signed, size),
        2 => Element::Number(NumberKind::Unsigned, size),
        3 => Element::Number(NumberKind::Float, size),
        4 => Element::Number(NumberKind::Bool, size),
        5 => Element::Integer(size),
        _ => Element::Anything,
    };
    let passing = *[Passing::Scalar, Passing::Read, Passing::Written].get(word as usize & 0xF)?;
    Some(Parameter { align, ..Parameter::new(passing, element) })
}
