//! Prints the statements that copy a value's bytes as `load` and `store` would: any bytes give a
//! valid value, and padding stays zero.

use crate::ir::{RecordKind, Type};

/// Copies a `ty` from the pointer `from` to the zeroed bytes at `to`.
pub(super) fn copy(ty: &Type, to: &str, from: &str) -> String {
    let mut copier = Copier { to, from, depth: 1, text: String::new() };
    copier.value(ty, "", 0);
    copier.text
}

struct Copier<'a> {
    to: &'a str,
    from: &'a str,
    depth: usize,
    text: String,
}

impl Copier<'_> {
    /// The value lies at `offset`, plus the terms in `strides` of the loops around it.
    fn value(&mut self, ty: &Type, strides: &str, offset: usize) {
        let place = if offset == 0 { strides.to_owned() } else { format!(" + {offset}{strides}") };
        let both = format!("{}{place}, {}{place}", self.to, self.from);
        match ty {
            _ if ty.size() == 0 => {}
            _ if is_numbers(ty) => self.line(&format!("bytes::copy({both}, {});", ty.size())),
            Type::Array(element, length) => {
                self.elements(element, &length.to_string(), strides, offset);
            }
            Type::Record(record) => match (record.kind, &record.fields[..]) {
                (RecordKind::String, _) => {
                    self.line(&format!("bytes::text({both}, {});", ty.size()))
                }
                (RecordKind::Vec, [_, items]) if let Type::Array(element, most) = &items.ty => {
                    let length = format!("bytes::count({both}, 4, {most})");
                    self.elements(element, &length, strides, offset + items.offset);
                }
                (_, fields) => {
                    fields
                        .iter()
                        .for_each(|field| self.value(&field.ty, strides, offset + field.offset));
                }
            },
            Type::Enum(of) => {
                let (size, last) = (of.tag.bits / 8, of.variants.len() - 1);
                self.line(&format!("switch (bytes::count({both}, {size}, {last})) {{"));
                for (tag, variant) in of.variants.iter().enumerate() {
                    self.line(&format!("case {tag}:  // {}", variant.name));
                    self.depth += 1;
                    self.value(&variant.fields, strides, offset + of.payload);
                    self.line("break;");
                    self.depth -= 1;
                }
                self.line("}");
            }
            // Data holds no references, so this is a `bool`.
            _ => self.line(&format!("bytes::count({both}, 1, 1);")),
        }
    }

    fn elements(&mut self, element: &Type, length: &str, strides: &str, offset: usize) {
        let (i, n) = (format!("i{}", self.depth), format!("n{}", self.depth));
        self.line(&format!("for (unsigned {i} = 0, {n} = {length}; {i} < {n}; ++{i}) {{"));
        self.depth += 1;
        self.value(element, &format!("{strides} + {i} * {}", element.size()), offset);
        self.depth -= 1;
        self.line("}");
    }

    fn line(&mut self, line: &str) {
        self.text += &format!("{}{line}\n", "    ".repeat(self.depth));
    }
}

/// Whether all bytes of `ty` count, and any of them are valid.
fn is_numbers(ty: &Type) -> bool {
    match ty {
        Type::Array(element, _) => is_numbers(element),
        _ => matches!(ty, Type::Int(_) | Type::Float(_)),
    }
}
