//! The C++ that generated code leans on.
//!
//! A prelude file is paragraphs of one function each, which may use those before it. Only the
//! functions that a unit uses are printed.

use std::collections::BTreeSet;

use super::Target;

const TYPES: &str = include_str!("prelude/types.h");
const NUMBERS: &str = include_str!("prelude/numbers.h");

pub fn text(target: Target, used: &BTreeSet<String>) -> String {
    let (head, own, space) = match target {
        Target::Cuda => (include_str!("prelude/cuda_head.h"), include_str!("prelude/cuda.h"), ""),
        Target::Msl => {
            (include_str!("prelude/msl_head.h"), include_str!("prelude/msl.h"), "thread ")
        }
    };
    let mut needed: BTreeSet<&str> = used.iter().map(String::as_str).collect();
    let mut kept = Vec::new();
    for paragraph in NUMBERS.rsplit("\n\n").chain(own.rsplit("\n\n")) {
        let declared = paragraph.split_once("FUNCTION").and_then(|(_, rest)| rest.split_once('('));
        if declared
            .and_then(|(head, _)| words(head).last())
            .is_some_and(|name| needed.contains(name))
        {
            needed.extend(words(paragraph));
            kept.push(paragraph.trim_end());
        }
    }
    kept.reverse();
    let functions = match &kept[..] {
        [] => String::new(),
        _ => format!("namespace rust {{\n\n{}\n\n}}  // namespace rust\n\n", kept.join("\n\n")),
    };
    format!("{head}{TYPES}\n{functions}")
        .replace("FUNCTION", target.function())
        .replace("THREAD ", space)
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}
