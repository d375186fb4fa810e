//! Literals, and the constants that need an address.

use std::fmt::Write;

use super::printer::Printer;
use super::types::{Member, enum_padding, members, payloads};
use super::{Printed, Target};
use crate::ir::{Constant, Enum, Float, Type};

/// How much constant memory a unit may take: what a multiprocessor's constant cache holds. A loop
/// over more waits for every line, and is far faster from global memory.
const CONSTANT_MEMORY: usize = 2 << 10;

struct Global {
    name: String,
    ty: Type,
    ty_name: String,
    initializer: String,
    /// Whether it is read where it lies. On Metal only numbers can be.
    direct: bool,
    /// Whether the `Context` has a copy, for pointers in the `thread` address space.
    copied: bool,
}

#[derive(Default)]
pub struct Constants(Vec<Global>);

impl Constants {
    /// The names of those that are too large for constant memory.
    pub fn large(&self) -> Vec<String> {
        let large = self.0.iter().filter(|it| it.direct && it.ty.size() > CONSTANT_MEMORY);
        large.map(|it| it.name.clone()).collect()
    }

    /// The constants, and the `Context` that a turn carries.
    pub fn text(&self, target: Target, with_turn: bool) -> String {
        let (mut text, mut copies, mut room) = (String::new(), String::new(), CONSTANT_MEMORY);
        for Global { name, ty, ty_name, initializer, direct, copied } in &self.0 {
            // Constant memory is fastest when all threads read one element, as they do weights.
            let space = match room.checked_sub(ty.size()) {
                _ if target == Target::Msl => "constant",
                Some(left) if is_floats(ty) => {
                    room = left;
                    "static __constant__ const"
                }
                _ => "static __device__ const",
            };
            if *direct {
                let aligned = if ty.size() >= 64 { "alignas(16) " } else { "" };
                let _ = writeln!(text, "{aligned}{space} {ty_name} {name} = {initializer};\n");
            }
            if *copied {
                let _ = writeln!(copies, "  {ty_name} {name} = {initializer};");
            }
        }
        let rest = if target == Target::Cuda { "  bool covered = false;\n" } else { &copies };
        let turn = if with_turn { "  ::wg::Turn* turn = nullptr;\n" } else { "" };
        format!("{text}struct Context {{\n  u64 budget;  // of loop rounds\n{rest}{turn}}};\n\n")
    }
}

fn is_floats(ty: &Type) -> bool {
    match ty {
        Type::Array(element, _) => is_floats(element),
        Type::Record(record) => record.fields.iter().all(|field| is_floats(&field.ty)),
        _ => matches!(ty, Type::Float(_)),
    }
}

impl Printer {
    /// The name of a constant in memory, which is a member of the `Context` if it is `copied`.
    pub fn global(&mut self, ty: &Type, constant: &Constant, name: &str, copied: bool) -> Printed {
        let (mut ty_name, as_bytes) = (self.ty(ty)?, has_nan(ty, constant));
        if as_bytes {
            ty_name = format!("union {{ u8 bytes[{}]; {ty_name} value; }}", ty.size());
        }
        let initializer = if as_bytes { bytes(ty, constant) } else { initializer(ty, constant) };
        let all = &mut self.constants.0;
        let same = |known: &Global| known.ty == *ty && known.initializer == initializer;
        let index = all.iter().position(same).unwrap_or_else(|| {
            let name = self.names.upper(if name.is_empty() { "CONSTANT" } else { name });
            all.push(Global {
                name,
                ty: ty.clone(),
                ty_name,
                initializer,
                direct: false,
                copied: false,
            });
            all.len() - 1
        });
        all[index].direct |= !copied;
        all[index].copied |= copied;
        Ok(all[index].name.clone() + if as_bytes { ".value" } else { "" })
    }
}

/// Whether a constant holds a NaN. No constant expression gives one with its exact bits in every
/// NVRTC, so it is written as bytes.
pub fn has_nan(ty: &Type, constant: &Constant) -> bool {
    match (ty, constant) {
        (Type::Float(Float::F32), Constant::Scalar(bits)) => f32::from_bits(*bits as u32).is_nan(),
        (Type::Float(Float::F64), Constant::Scalar(bits)) => f64::from_bits(*bits as u64).is_nan(),
        (Type::Enum(_), Constant::Variant(variant, fields)) => {
            has_nan(ty.variant(*variant), fields)
        }
        (Type::Array(element, _), Constant::Parts(parts)) => {
            parts.iter().any(|part| has_nan(element, part))
        }
        (Type::Record(record), Constant::Parts(parts)) => {
            record.fields.iter().zip(parts).any(|(field, part)| has_nan(&field.ty, part))
        }
        _ => false,
    }
}

/// A literal of exactly this type.
pub fn literal(ty: &Type, bits: i128) -> String {
    match ty {
        Type::Bool => (bits != 0).to_string(),
        Type::Int(int) if int.bits == 32 && int.signed && bits >= 0 => bits.to_string(),
        Type::Int(int) if int.bits == 32 && !int.signed => format!("{bits}u"),
        Type::Int(_) => format!("{ty}({})", number(ty, bits)),
        _ if number(ty, bits).starts_with('-') => format!("({})", number(ty, bits)),
        _ => number(ty, bits),
    }
}

/// A literal for a place whose type is known.
pub fn number(ty: &Type, bits: i128) -> String {
    let (shown, suffix) = match ty {
        Type::Float(Float::F32) => (format!("{:?}", f32::from_bits(bits as u32)), "f"),
        Type::Float(Float::F64) => (format!("{:?}", f64::from_bits(bits as u64)), ""),
        _ if bits == i64::MIN.into() => return format!("{} - 1", i64::MIN + 1),
        _ if bits > i64::MAX.into() => return format!("{bits:#x}"),
        _ => return bits.to_string(),
    };
    match &*shown {
        "NaN" => unreachable!("a NaN is printed from its bits"),
        // NVRTC has no names for these without headers.
        "inf" => format!("(1.0{suffix} / 0.0{suffix})"),
        "-inf" => format!("(-1.0{suffix} / 0.0{suffix})"),
        _ => format!("{shown}{suffix}"),
    }
}

/// A braced list, or a number.
pub fn initializer(ty: &Type, constant: &Constant) -> String {
    match (ty, constant) {
        (_, Constant::Scalar(bits)) => number(ty, *bits),
        _ if constant.is_zero() || ty.is_empty() => "{}".to_owned(),
        (Type::Array(element, _), Constant::Parts(parts)) => {
            format!("{{{}}}", wrapped(parts.iter().map(|part| initializer(element, part))))
        }
        (Type::Enum(of), Constant::Variant(variant, fields)) => {
            let payload = if payloads(of).len() > 1 {
                bytes(ty.variant(*variant), fields)
            } else {
                initializer(ty.variant(*variant), fields)
            };
            variant_list(ty, of, *variant, payload)
        }
        (_, Constant::Parts(parts)) => {
            record_list(ty, |index| Ok(initializer(&ty.fields()[index].ty, &parts[index])))
                .unwrap_or_default()
        }
        _ => unreachable!("a constant is linked, and fits its type"),
    }
}

pub fn record_list(ty: &Type, mut field: impl FnMut(usize) -> Printed) -> Printed {
    let member = |member| {
        if let Member::Field(index, _) = member { field(index) } else { Ok("{}".to_owned()) }
    };
    Ok(format!(
        "{{{}}}",
        members(ty).into_iter().map(member).collect::<Printed<Vec<_>>>()?.join(", ")
    ))
}

/// What is left out at the end of a list is zeroed.
pub fn variant_list(ty: &Type, of: &Enum, variant: usize, payload: String) -> String {
    match enum_padding(of, ty.size()) {
        _ if ty.variant(variant).is_empty() => format!("{{{variant}}}"),
        (0, _) => format!("{{{variant}, {payload}}}"),
        _ => format!("{{{variant}, {{}}, {payload}}}"),
    }
}

/// A braced list, on lines of a readable length.
fn wrapped(items: impl Iterator<Item = String>) -> String {
    let (mut text, mut column) = (String::new(), 0);
    for item in items {
        if column > 0 {
            let breaks = column + item.len() > 88;
            text += if breaks { ",\n    " } else { ", " };
            column = if breaks { 0 } else { column };
        }
        column += item.len() + 2;
        text += &item;
    }
    format!("{{{text}}}")
}

/// The initializer of a union whose first member is an array of bytes.
fn bytes(ty: &Type, constant: &Constant) -> String {
    let mut bytes = vec![0; ty.size()];
    encode(ty, constant, &mut bytes);
    format!("{{{}}}", wrapped(bytes.iter().map(u8::to_string)))
}

fn encode(ty: &Type, constant: &Constant, bytes: &mut [u8]) {
    match (ty, constant) {
        (_, Constant::Scalar(bits)) => {
            bytes[..ty.size()].copy_from_slice(&bits.to_le_bytes()[..ty.size()])
        }
        (Type::Enum(of), Constant::Variant(variant, fields)) => {
            encode(&Type::Int(of.tag), &Constant::Scalar(*variant as i128), bytes);
            encode(ty.variant(*variant), fields, &mut bytes[of.payload..]);
        }
        (Type::Array(element, _), Constant::Parts(parts)) => {
            for (index, part) in parts.iter().enumerate() {
                encode(element, part, &mut bytes[index * element.size()..]);
            }
        }
        (_, Constant::Parts(parts)) => {
            for (field, part) in ty.fields().iter().zip(parts) {
                encode(&field.ty, part, &mut bytes[field.offset..]);
            }
        }
        _ => unreachable!("a constant is linked, and fits its type"),
    }
}
