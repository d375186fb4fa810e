//! C++ types, with their padding spelled out and their layouts asserted.
//!
//! A value without bytes has the type `Unit`, and is left out of the struct that holds it.

use std::fmt::Write;

use super::names::Names;
use super::printer::Printer;
use super::{Printed, Target, Untranslatable};
use crate::ir::{Enum, Float, Record, RecordKind, Type};

/// A member of a struct.
pub enum Member {
    /// A field's number, and its name in C++.
    Field(usize, String),
    Padding(usize),
}

pub fn members(record: &Type) -> Vec<Member> {
    let (mut names, mut members, mut end) = (Names::default(), Vec::new(), 0);
    for (index, field) in
        record.fields().iter().enumerate().filter(|(_, field)| !field.ty.is_empty())
    {
        members.extend((field.offset > end).then(|| Member::Padding(field.offset - end)));
        members.push(Member::Field(index, names.lower(&field.name)));
        end = field.offset + field.ty.size();
    }
    members.extend((record.size() > end).then(|| Member::Padding(record.size() - end)));
    members
}

pub fn field_name(record: &Type, field: usize) -> String {
    let named = |member| match member {
        Member::Field(index, name) if index == field => Some(name),
        _ => None,
    };
    members(record).into_iter().find_map(named).unwrap_or_default()
}

/// The variants that have bytes. Two or more of them share a union.
pub fn payloads(of: &Enum) -> Vec<(usize, String)> {
    let mut names = Names::default();
    ["tag", "bytes"].into_iter().for_each(|taken| drop(names.lower(taken)));
    let with_bytes =
        of.variants.iter().enumerate().filter(|(_, variant)| !variant.fields.is_empty());
    with_bytes.map(|(index, variant)| (index, names.lower(variant.name))).collect()
}

/// The bytes between the tag and the payload, and those after a payload that stands alone.
pub fn enum_padding(of: &Enum, size: usize) -> (usize, usize) {
    let payload = match payloads(of)[..] {
        [] => 0,
        [(only, _)] => of.variants[only].fields.size(),
        _ => size - of.payload,
    };
    (of.payload - of.tag.bits as usize / 8, size - of.payload - payload)
}

impl Printer {
    /// A type's name in C++. Its definition is printed if it has not been.
    pub fn ty(&mut self, ty: &Type) -> Printed {
        if let Some(name) = self.types.get(ty) {
            return Ok(name.clone());
        }
        let refusal = |why: &str| Err(Untranslatable(why.to_owned()));
        let name = match ty {
            _ if ty.is_empty() => "Unit".to_owned(),
            Type::Float(Float::F64) if self.target == Target::Msl => {
                return refusal("Metal has no `f64`: use `f32`, and give float literals that type");
            }
            Type::Turn if self.target == Target::Msl => {
                return refusal("Metal has no resident runtime, and so no `Turn`: leave it out");
            }
            Type::Turn => "::wg::Turn".to_owned(),
            Type::Bool => "flag".to_owned(),
            Type::Int(_) | Type::Float(_) => ty.to_string(),
            Type::Array(element, length) => format!("Array<{}, {length}>", self.ty(element)?),
            Type::Slice(element) => format!("Slice<{}>", self.ty(element)?),
            Type::Ref(to) if matches!(**to, Type::Slice(_)) => self.ty(to)?,
            Type::Ref(to) => {
                let to = self.ty(to)?;
                self.target.pointer(&to, '*')
            }
            Type::Record(_) => self.record(ty)?,
            Type::Enum(of) => self.enumeration(ty, of)?,
        };
        self.types.insert(ty.clone(), name.clone());
        Ok(name)
    }

    fn record(&mut self, ty: &Type) -> Printed {
        let mut body = String::new();
        for (position, member) in members(ty).into_iter().enumerate() {
            let _ = match member {
                Member::Field(index, name) => {
                    writeln!(body, "  {} {name};", self.ty(&ty.fields()[index].ty)?)
                }
                Member::Padding(bytes) => writeln!(body, "  u8 _pad{position}[{bytes}];"),
            };
        }
        let natural = ty
            .fields()
            .iter()
            .filter(|field| !field.ty.is_empty())
            .map(|field| field.ty.align())
            .max();
        Ok(self.define(ty, natural, &body))
    }

    fn enumeration(&mut self, ty: &Type, of: &Enum) -> Printed {
        let (tag, payloads) = (Type::Int(of.tag), payloads(of));
        let names: Vec<_> =
            of.variants.iter().map(|variant| variant.name.escape_default().to_string()).collect();
        let mut body = format!("  {tag} tag;  // {}\n", names.join(", "));
        let (before, after) = enum_padding(of, ty.size());
        let padding = |name, bytes| {
            if bytes > 0 { format!("  u8 {name}[{bytes}];\n") } else { String::new() }
        };
        body += &padding("_pad0", before);
        let indent = if payloads.len() > 1 { "    " } else { "  " };
        let mut variants = String::new();
        for (index, name) in &payloads {
            let _ = writeln!(variants, "{indent}{} {name};", self.ty(ty.variant(*index))?);
        }
        body += &match payloads.len() {
            0 | 1 => variants + &padding("_pad1", after),
            _ => {
                format!("  union {{\n    u8 bytes[{}];\n{variants}  }};\n", ty.size() - of.payload)
            }
        };
        let natural =
            payloads.iter().map(|(index, _)| ty.variant(*index).align()).chain([tag.align()]).max();
        Ok(self.define(ty, natural, &body))
    }

    fn define(&mut self, ty: &Type, natural: Option<usize>, body: &str) -> String {
        let (name, size, align) = (self.names.upper(&spelling(ty)), ty.size(), ty.align());
        let aligned =
            if natural < Some(align) { format!("alignas({align}) ") } else { String::new() };
        let _ = writeln!(self.type_text, "struct {aligned}{name} {{\n{body}}};");
        if !ty.holds_references() {
            let layout = format!("sizeof({name}) == {size} && alignof({name}) == {align}");
            let _ = writeln!(self.type_text, "static_assert({layout}, \"the host's layout\");");
        }
        self.type_text.push('\n');
        name
    }

    /// The function that makes a variant in a union, which a braced list cannot.
    pub fn constructor(&mut self, ty: &Type, variant: usize, member: &str) -> Printed {
        if let Some(name) = self.constructors.get(&(ty.clone(), variant)) {
            return Ok(name.clone());
        }
        let (whole, fields) = (self.ty(ty)?, self.ty(ty.variant(variant))?);
        let (name, function) =
            (self.names.upper(&format!("Make_{whole}_{member}")), self.target.function());
        let _ = writeln!(
            self.type_text,
            "{function} {whole} {name}({fields} fields) {{\n  {whole} made = {{}};\n  \
             made.tag = {variant};\n  made.{member} = fields;\n  return made;\n}}\n"
        );
        self.constructors.insert((ty.clone(), variant), name.clone());
        Ok(name)
    }
}

/// A name for a type that says what it holds.
fn spelling(ty: &Type) -> String {
    let with = |name: &str, parts: Vec<&Type>| {
        parts.into_iter().fold(name.to_owned(), |name, part| format!("{name}_{}", spelling(part)))
    };
    fn fields(record: &Record) -> Vec<&Type> {
        record.fields.iter().map(|field| &field.ty).collect()
    }
    match ty {
        Type::Array(element, length) => format!("{}x{length}", spelling(element)),
        Type::Slice(element) => with("slice", vec![element]),
        Type::Ref(to) => with("ref", vec![to]),
        Type::Record(record) if record.name.is_empty() => with("Tuple", fields(record)),
        Type::Record(record) if record.kind != RecordKind::Plain => {
            with(&record.name, fields(record).pop().into_iter().collect())
        }
        Type::Enum(of) if of.name == "Option" || of.name == "Result" => {
            let fields = of.variants.iter().flat_map(|variant| variant.fields.fields());
            with(&of.name, fields.map(|field| &field.ty).collect())
        }
        _ => ty.to_string(),
    }
}
