//! The parameters of a kernel in PTX, which tells floats from integers, and no more.

use crate::compute::{Element, NumberKind, Parameter, Passing, without_comments};

/// The parameters of `.entry ENTRY`, if the text has one that can be read.
pub(crate) fn parameters(text: &str, entry: &str) -> Option<Vec<Parameter>> {
    let text = without_comments(text);
    let rest = text.split(".entry").skip(1).find_map(|rest| {
        let rest = rest.trim_start().strip_prefix(entry)?;
        rest.starts_with(|next: char| next.is_whitespace() || "({".contains(next)).then_some(rest)
    })?;
    let Some(list) = rest.trim_start().strip_prefix('(') else { return Some(Vec::new()) };
    let declarations = list.split_once(')')?.0.split(',');
    declarations.filter(|text| !text.trim().is_empty()).map(parameter).collect()
}

/// Reads `.param .u64 .ptr .align 1 name` or `.param .align 8 .b8 name[24]`.
fn parameter(declaration: &str) -> Option<Parameter> {
    let (declaration, count) = match declaration.split_once('[') {
        Some((before, count)) => (before, count.split_once(']')?.0.trim().parse().ok()?),
        None => (declaration, 1),
    };
    let (kind, bits) = declaration.split(['.', ' ', '\t', '\n']).find_map(|word| {
        let (kind, bits) = word.split_at_checked(1)?;
        Some((kind, bits.parse::<usize>().ok().filter(|_| "usfb".contains(kind))?))
    })?;
    let size = (bits / 8).checked_mul(count)?;
    let element = match kind {
        "f" if count == 1 && size > 2 => Element::Number(NumberKind::Float, size),
        "u" | "s" if count == 1 => Element::Integer(size),
        _ => Element::Bytes(size),
    };
    let may_point = bits == 64 && count == 1 && kind != "f";
    let passing = if may_point { Passing::Either } else { Passing::Scalar };
    let name = declaration.split_whitespace().last().map(str::to_owned);
    Some(Parameter { name, ..Parameter::new(passing, element) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_named_entry_is_read() {
        let text = "// .entry add(.param .u8 no)\n.visible .entry add2(.param .u16 no) {}
            .visible .entry add(.param .u64 .ptr .align 1 out, /* , */ .param .f32 gain,
                .param .align 8 .b8 extra[24], .param .s32 count) {} .entry bare {}";
        let found = parameters(text, "add").unwrap();
        let found: Vec<_> =
            found.iter().map(|it| (it.name.as_deref(), it.passing, it.element)).collect();
        let expected = [
            (Some("out"), Passing::Either, Element::Integer(8)),
            (Some("gain"), Passing::Scalar, Element::Number(NumberKind::Float, 4)),
            (Some("extra"), Passing::Scalar, Element::Bytes(24)),
            (Some("count"), Passing::Scalar, Element::Integer(4)),
        ];
        assert_eq!(found, expected);
        assert!(parameters(text, "bare").unwrap().is_empty());
        assert!(parameters(text, "ad").is_none());
    }
}
