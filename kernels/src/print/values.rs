//! Expressions. Each is printed with exactly its own type, whatever C would promote it to.

use super::constants::{has_nan, initializer, literal, record_list, variant_list};
use super::statements::Body;
use super::types::{field_name, payloads};
use super::{Printed, Target};
use crate::ir::{Constant, Float, Kind, Op, Type, Value};

/// A constant up to this many bytes is written out where it is used.
const INLINE_BYTES: usize = 64;

/// The functions of C that Metal lacks, and the prelude's for them.
const NOT_IN_METAL: [(&str, &str); 6] = [
    ("log1p", "ln_1p"),
    ("expm1", "exp_m1"),
    ("cbrt", "cube_root"),
    ("hypot", "hypotenuse"),
    ("erf", "error_function"),
    ("erfc", "error_complement"),
];

impl Body<'_> {
    /// An expression that stands alone.
    pub fn value(&mut self, value: &Value) -> Printed {
        let ty = &value.ty;
        if ty.is_empty() {
            return Ok("Unit{}".to_owned());
        }
        Ok(match &*value.kind {
            Kind::Constant(scalar @ Constant::Scalar(bits), _) => {
                self.printer.ty(ty)?;
                if has_nan(ty, scalar) {
                    format!("{}<{ty}>(u{}({bits:#x}))", self.intrinsic("bit_cast"), 8 * ty.size())
                } else {
                    literal(ty, *bits)
                }
            }
            Kind::Constant(constant, _)
                if (ty.size() <= INLINE_BYTES && !has_nan(ty, constant)) || constant.is_zero() =>
            {
                format!("{}{}", self.printer.ty(ty)?, initializer(ty, constant))
            }
            Kind::Local(local) => self.locals[*local].clone(),
            Kind::Constant(..)
            | Kind::Field(..)
            | Kind::Payload(..)
            | Kind::Index(..)
            | Kind::Deref(_) => {
                let place = self.place(value, ty.is_scalar())?;
                if *ty == Type::Bool { format!("{place} != 0") } else { place }
            }
            Kind::Tag(of) => self.member(of, "tag", true)?,
            Kind::Address(place) => self.address(place)?,
            Kind::Slice { of, start, length } => {
                let (name, first) = (self.printer.ty(ty)?, self.first_element(of, start)?);
                format!("{name}{{{first}, {}}}", self.index(length)?)
            }
            Kind::Length(of) => format!("{}.len", self.operand(of)?),
            Kind::Neg(of) => narrowed(ty, format!("-{}", self.operand(of)?)),
            Kind::Not(of) if *ty == Type::Bool => format!("!{}", self.operand(of)?),
            Kind::Not(of) => narrowed(ty, format!("~{}", self.operand(of)?)),
            Kind::Binary(op @ (Op::Lt | Op::Le | Op::Gt | Op::Ge), left, right)
                if self.misleads_nvrtc(left) && self.misleads_nvrtc(right) =>
            {
                let (a, b) =
                    if matches!(op, Op::Lt | Op::Ge) { (left, right) } else { (right, left) };
                let not = if matches!(op, Op::Le | Op::Ge) { "!" } else { "" };
                format!("{not}{}({}, {})", self.intrinsic("less"), self.value(a)?, self.value(b)?)
            }
            Kind::Binary(op, left, right) => {
                let text =
                    format!("{} {} {}", self.side(*op, left)?, symbol(*op), self.side(*op, right)?);
                let is_bits = matches!(op, Op::BitAnd | Op::BitOr | Op::BitXor);
                if *ty == Type::Bool && is_bits {
                    format!("bool({text})")
                } else {
                    narrowed(ty, text)
                }
            }
            Kind::Select(test, then, otherwise) => {
                let (test, then, otherwise) =
                    (self.operand(test)?, self.arm(then)?, self.arm(otherwise)?);
                let text = format!("{test} ? {then} : {otherwise}");
                match ty {
                    Type::Bool => format!("bool({text})"),
                    _ if self.printer.target == Target::Cuda && !ty.is_scalar() => {
                        format!("{}({text})", self.intrinsic("chosen"))
                    }
                    _ => text,
                }
            }
            Kind::Convert(of) if matches!(ty, Type::Ref(_)) => {
                format!("({}){}", self.printer.ty(ty)?, self.operand(of)?)
            }
            Kind::Convert(of) => format!("{}({})", self.printer.ty(ty)?, self.value(of)?),
            Kind::Intrinsic(name, arguments) => {
                format!("{}({})", self.intrinsic(name), self.list(arguments)?)
            }
            Kind::Cast(name, of) => {
                format!("{}<{}>({})", self.intrinsic(name), self.printer.ty(ty)?, self.value(of)?)
            }
            Kind::Math(name, arguments) => {
                format!("{}({})", self.math(name, ty), self.list(arguments)?)
            }
            Kind::Build(parts) if matches!(ty, Type::Array(..)) => {
                format!("{}{{{{{}}}}}", self.printer.ty(ty)?, self.list(parts)?)
            }
            Kind::Build(fields) => {
                self.printer.ty(ty)? + &record_list(ty, |index| self.value(&fields[index]))?
            }
            Kind::Variant(variant, fields) => self.variant(ty, *variant, fields)?,
            Kind::Turn(name, turn, table) => self.turn(name, turn, table.as_ref(), ty)?,
            Kind::Runtime(name, sizes, arguments) => {
                let sizes = String::from_iter(sizes.iter().map(|size| format!(", {size}")));
                let arguments = match &arguments[..] {
                    [turn, board, key] if *name == "offered" => {
                        format!(
                            "{}, {}, &{}",
                            self.value(turn)?,
                            self.value(board)?,
                            self.key(key, &key.ty)?
                        )
                    }
                    _ => self.list(arguments)?,
                };
                format!("::wg::{name}<{}{sizes}>({arguments})", self.printer.ty(ty)?)
            }
        })
    }

    /// An expression that binds as tightly as a name.
    pub fn operand(&mut self, value: &Value) -> Printed {
        let text = self.value(value)?;
        let mut depth = 0;
        let is_loose = text.starts_with(['-', '*', '&', '!', '~', '('])
            || text.replace("->", ".").chars().any(|c| {
                depth += i32::from("([{".contains(c)) - i32::from(")]}".contains(c));
                depth == 0 && c == ' '
            });
        let is_literal = matches!(*value.kind, Kind::Constant(Constant::Scalar(_), _));
        Ok(if is_loose && !is_literal { format!("({text})") } else { text })
    }

    /// A side of `?:`. Two structs must also agree in their address space, and copies do.
    fn arm(&mut self, value: &Value) -> Printed {
        let name = self.printer.ty(&value.ty)?;
        if self.printer.target == Target::Cuda || value.ty.is_scalar() || name.ends_with('*') {
            return self.operand(value);
        }
        Ok(format!("{name}({})", self.value(value)?))
    }

    /// Whether comparing this with another such value needs the prelude's `less`. A constant and a
    /// count from zero do not, which lets NVRTC drop the checks that a loop's bound implies.
    fn misleads_nvrtc(&self, value: &Value) -> bool {
        let counts = matches!(*value.kind, Kind::Local(local) if self.counters.contains(&local));
        self.printer.target == Target::Cuda
            && matches!(value.ty, Type::Int(_))
            && value.known().is_none()
            && !counts
    }

    /// An operand of `op`, without the parentheses that no reader needs.
    fn side(&mut self, op: Op, value: &Value) -> Printed {
        let is_test = |op| matches!(op, Op::Eq | Op::Ne | Op::Lt | Op::Le | Op::Gt | Op::Ge);
        match (op, &*value.kind) {
            (Op::And | Op::Or, Kind::Binary(inner, ..)) if *inner == op || is_test(*inner) => {
                self.value(value)
            }
            (Op::Add | Op::Sub, Kind::Binary(Op::Mul | Op::Div, ..)) => self.value(value),
            (_, Kind::Deref(_)) if value.ty != Type::Bool => self.value(value),
            _ => self.operand(value),
        }
    }

    pub fn list(&mut self, values: &[Value]) -> Printed {
        Ok(values.iter().map(|value| self.value(value)).collect::<Printed<Vec<_>>>()?.join(", "))
    }

    /// A number whose type does not matter.
    pub fn index(&mut self, index: &Value) -> Printed {
        match index.known() {
            Some(number @ 0..=0x7FFF_FFFF) => Ok(number.to_string()),
            _ => self.value(index),
        }
    }

    /// An lvalue. With `for_number`, no more than a number is read from it.
    pub fn place(&mut self, place: &Value, for_number: bool) -> Printed {
        match &*place.kind {
            Kind::Constant(constant, name) => {
                let copied = self.printer.target == Target::Msl && !for_number;
                self.context |= copied;
                let name = self.printer.global(&place.ty, constant, name, copied)?;
                Ok(if copied { format!("cx.{name}") } else { name })
            }
            Kind::Field(of, index) => self.member(of, &field_name(&of.ty, *index), for_number),
            Kind::Payload(of, variant) => {
                let Type::Enum(all) = &of.ty else { unreachable!("only an enum has a payload") };
                let name = payloads(all).into_iter().find(|(index, _)| index == variant);
                self.member(of, &name.map(|(_, name)| name).unwrap_or_default(), for_number)
            }
            // There is no such element, and the check before this has failed.
            Kind::Index(of, _) if of.ty.is_empty() => Ok(format!("(*{})", self.null(&place.ty)?)),
            Kind::Index(of, index) => {
                Ok(format!("{}[{}]", self.member(of, "at", for_number)?, self.index(index)?))
            }
            Kind::Deref(reference) => Ok(format!("*{}", self.operand(reference)?)),
            _ => self.operand(place),
        }
    }

    fn member(&mut self, of: &Value, name: &str, for_number: bool) -> Printed {
        self.printer.ty(&of.ty)?;
        Ok(match (&*of.kind, &of.ty) {
            (Kind::Deref(slice), Type::Slice(_)) => format!("{}.{name}", self.operand(slice)?),
            (Kind::Deref(pointer), _) => format!("{}->{name}", self.operand(pointer)?),
            _ => format!("{}.{name}", self.place(of, for_number)?),
        })
    }

    fn null(&mut self, to: &Type) -> Printed {
        Ok(format!("({})nullptr", self.printer.ty(&to.clone().reference())?))
    }

    fn address(&mut self, place: &Value) -> Printed {
        if place.ty.is_empty() || matches!(&*place.kind, Kind::Index(of, _) if of.ty.is_empty()) {
            return self.null(&place.ty);
        }
        let address = format!("&{}", self.place(place, false)?);
        self.unconst(place, &place.ty, address)
    }

    fn first_element(&mut self, of: &Value, start: &Value) -> Printed {
        let element = of.ty.element();
        if of.ty.is_empty() || element.is_empty() {
            return self.null(element);
        }
        let all = self.member(of, "at", false)?;
        let all = self.unconst(of, element, all)?;
        Ok(if start.known() == Some(0) { all } else { format!("{all} + {}", self.operand(start)?) })
    }

    /// Pointers do not say `const`, and rustc has seen to it that nothing writes to a constant.
    fn unconst(&mut self, place: &Value, to: &Type, pointer: String) -> Printed {
        if self.printer.target == Target::Cuda && matches!(*place.root().kind, Kind::Constant(..)) {
            return Ok(format!("const_cast<{}*>({pointer})", self.printer.ty(to)?));
        }
        Ok(pointer)
    }

    fn variant(&mut self, ty: &Type, variant: usize, fields: &Value) -> Printed {
        let Type::Enum(of) = ty else { unreachable!("only an enum has variants") };
        let (name, fields, payloads) = (self.printer.ty(ty)?, self.value(fields)?, payloads(of));
        match payloads.iter().find(|(index, _)| *index == variant) {
            Some((_, member)) if payloads.len() > 1 => {
                Ok(format!("{}({fields})", self.printer.constructor(ty, variant, member)?))
            }
            _ => Ok(name + &variant_list(ty, of, variant, fields)),
        }
    }

    fn turn(&mut self, name: &str, turn: &Value, table: Option<&Value>, ty: &Type) -> Printed {
        let (turn, result) = (self.operand(turn)?, self.printer.ty(ty)?);
        let table = table.map(|table| self.value(table)).transpose()?.unwrap_or_default();
        let table = format!("{turn}->table({table})");
        Ok(match (name, ty) {
            ("key", _) => format!("*(const {result}*){turn}->key()"),
            ("padded_key", _) => format!("{turn}->padded_key<{result}>()"),
            ("now", _) => format!("{turn}->now()"),
            (_, Type::Ref(rows)) => {
                format!(
                    "{result}{{({}*){table}.rows, {table}.length}}",
                    self.printer.ty(rows.element())?
                )
            }
            _ => format!("{table}.version"),
        })
    }

    pub fn intrinsic(&mut self, name: &str) -> String {
        self.printer.intrinsics.insert(name.to_owned());
        format!("rust::{name}")
    }

    fn math(&mut self, name: &str, ty: &Type) -> String {
        match (self.printer.target, NOT_IN_METAL.iter().find(|(missing, _)| *missing == name)) {
            (Target::Cuda, _) if *ty == Type::Float(Float::F32) => format!("::{name}f"),
            (Target::Cuda, _) if name == "hypot" => self.intrinsic("hypotenuse"),
            (Target::Cuda, _) => format!("::{name}"),
            (Target::Msl, Some((_, own))) => self.intrinsic(own),
            (Target::Msl, None) => format!("metal::{name}"),
        }
    }
}

/// Undoes C's promotion of small integers.
fn narrowed(ty: &Type, text: String) -> String {
    if matches!(ty, Type::Int(int) if int.bits < 32) { format!("{ty}({text})") } else { text }
}

fn symbol(op: Op) -> &'static str {
    const SYMBOLS: [&str; 18] = [
        "+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>", "==", "!=", "<", "<=", ">", ">=", "&&",
        "||",
    ];
    SYMBOLS[op as usize]
}
