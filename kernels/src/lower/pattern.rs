//! Patterns: a test without effects, and the variables to make if it holds.

use super::emit::number;
use super::equality::equals_constant;
use super::{Binding, Flow, Lower};
use crate::ir::{Constant, Float, Op, Stmt, Type, Value};
use crate::syntax::{Bound, Pat};

/// A variable of a pattern, and what it is given.
pub(super) struct Capture {
    name: &'static str,
    mutable: bool,
    value: Value,
}

impl Lower<'_> {
    /// The test of a pattern, and its variables.
    pub(super) fn test(&mut self, pattern: &Pat, subject: &Value) -> Flow<(Value, Vec<Capture>)> {
        let mut captures = Vec::new();
        let test = self.matches(pattern, subject.clone(), false, &mut captures)?;
        Ok((test, captures))
    }

    /// The subject of `patterns`, in a form that they can take apart, and borrow from.
    pub(super) fn subject<'p>(
        &mut self,
        value: Value,
        patterns: impl IntoIterator<Item = &'p Pat>,
    ) -> Value {
        if patterns.into_iter().any(borrows) {
            let place = self.addressable(value, true);
            return self.simple(place);
        }
        self.simple(value)
    }

    pub(super) fn bind(&mut self, captures: Vec<Capture>) {
        for Capture { name, mutable, value } in captures {
            let variable = self.variable(name, value.ty.clone(), mutable);
            self.emit(Stmt::Let(number(&variable), Some(value)));
            self.scope.push((name, Binding::Value(variable)));
        }
    }

    pub(super) fn bind_irrefutable(&mut self, pattern: &Pat, value: &Value) -> Flow<()> {
        let subject = match *pattern {
            Pat::Typed(inner, ty) => {
                return self.bind_irrefutable(inner, &self.coerce(value.clone(), &self.ty(ty))?);
            }
            Pat::Any | Pat::Bind { by_ref: false, and: None, .. } => value.clone(),
            _ => self.subject(value.clone(), [pattern]),
        };
        let (_, captures) = self.test(pattern, &subject)?;
        self.bind(captures);
        Ok(())
    }

    /// With `borrowed`, a reference was passed on the way here, so names bind by reference.
    fn matches(
        &mut self,
        pattern: &Pat,
        place: Value,
        borrowed: bool,
        captures: &mut Vec<Capture>,
    ) -> Flow {
        let behind = borrowed || matches!(place.ty, Type::Ref(_));
        match *pattern {
            Pat::Any | Pat::Rest => Ok(Value::bool(true)),
            Pat::Bind { name, by_ref, mutable, and } => {
                let value = if by_ref || borrowed { place.address() } else { place.clone() };
                captures.push(Capture { name, mutable: mutable && !by_ref, value });
                self.matches(and.unwrap_or(&Pat::Any), place, borrowed, captures)
            }
            Pat::Typed(inner, ty) => {
                self.matches(inner, self.coerce(place, &self.ty(ty))?, borrowed, captures)
            }
            Pat::Deref(inner) => self.matches(inner, place.deref(), false, captures),
            Pat::Equal(ref bound) => {
                let constant = self.bound(bound, &place.peeled().ty)?;
                equals_constant(&place, &constant)
                    .ok_or_else(|| self.unsupported("this constant as a pattern"))
            }
            Pat::Range { start, end, inclusive } => {
                let (place, below) = (place.peeled(), if inclusive { Op::Le } else { Op::Lt });
                let mut test = Value::bool(true);
                for (op, bound) in [(Op::Ge, start), (below, end)] {
                    if let Some(Constant::Scalar(bound)) =
                        bound.map(|at| self.bound(at, &place.ty)).transpose()?
                    {
                        test =
                            test.op(Op::And, place.clone().op(op, Value::scalar(&place.ty, bound)));
                    }
                }
                Ok(test)
            }
            Pat::Or(cases) => self.alternatives(cases, &place, borrowed, captures),
            Pat::Slice(parts) => self.slice_pattern(parts, &place.peeled(), behind, captures),
            Pat::Named(name) => {
                let place = place.peeled();
                match self.variant_number(&place.ty, name)? {
                    Some(variant) => Ok(place.is(variant)),
                    None if place.ty.is_empty() => Ok(Value::bool(true)),
                    None => Err(self.unsupported(format!("`{name}`, a constant not in capitals"))),
                }
            }
            Pat::Fields { name, names, fields } => {
                let place = place.peeled();
                let (mut test, record) = match self.variant_number(&place.ty, name)? {
                    Some(variant) => (place.is(variant), place.payload(variant)),
                    None => (Value::bool(true), place),
                };
                let rest = fields.iter().position(|field| matches!(field, Pat::Rest));
                for (at, field) in fields.iter().enumerate().filter(|(at, _)| Some(*at) != rest) {
                    let index = match names.get(at) {
                        Some(name) => self.field_number(&record.ty, name)?,
                        None if rest.is_some_and(|rest| rest < at) => {
                            record.ty.fields().len() - (fields.len() - at)
                        }
                        None => at,
                    };
                    test = test
                        .op(Op::And, self.matches(field, record.field(index), behind, captures)?);
                }
                Ok(test)
            }
        }
    }

    /// Each variable takes its value from the first case that holds.
    fn alternatives(
        &mut self,
        cases: &[Pat],
        place: &Value,
        borrowed: bool,
        captures: &mut Vec<Capture>,
    ) -> Flow {
        let (mut any, mut later): (_, Vec<Capture>) = (Value::bool(false), Vec::new());
        for case in cases.iter().rev() {
            let mut own = Vec::new();
            let test = self.matches(case, place.clone(), borrowed, &mut own)?;
            for capture in &mut own {
                if let Some(other) = later.iter().find(|other| other.name == capture.name) {
                    capture.value = test.clone().select(capture.value.clone(), other.value.clone());
                }
            }
            (any, later) = (test.op(Op::Or, any), own);
        }
        captures.append(&mut later);
        Ok(any)
    }

    fn slice_pattern(
        &mut self,
        parts: &[Pat],
        of: &Value,
        borrowed: bool,
        captures: &mut Vec<Capture>,
    ) -> Flow {
        let rest = parts
            .iter()
            .position(|part| matches!(part, Pat::Rest | Pat::Bind { and: Some(Pat::Rest), .. }));
        let fixed = parts.len() - usize::from(rest.is_some());
        let mut test =
            of.length().op(if rest.is_some() { Op::Ge } else { Op::Eq }, Value::usize(fixed));
        for (at, part) in parts.iter().enumerate() {
            let place = match (rest, &of.ty) {
                (Some(rest), Type::Array(element, length)) if rest == at => {
                    let array = (**element).clone().array(length - fixed).reference();
                    let first =
                        if *length > fixed { of.index(Value::usize(at)) } else { of.clone() };
                    first.address().convert(&array).deref()
                }
                (Some(rest), _) if rest == at => {
                    of.part(Value::usize(at), of.length().op(Op::Sub, Value::usize(fixed)))
                }
                (Some(rest), _) if rest < at => {
                    of.index(of.length().op(Op::Sub, Value::usize(parts.len() - at)))
                }
                _ => of.index(Value::usize(at)),
            };
            test = test.op(Op::And, self.matches(part, place, borrowed, captures)?);
        }
        Ok(test)
    }

    fn bound(&self, bound: &Bound, ty: &Type) -> Flow<Constant> {
        let number = match (bound, ty) {
            (Bound::Constant(fact), _) => return Ok(self.evaluated(*fact).1.clone()),
            (Bound::Number(text), Type::Float(Float::F32)) => {
                text.parse::<f32>().ok().map(|x| x.to_bits().into())
            }
            (Bound::Number(text), Type::Float(Float::F64)) => {
                text.parse::<f64>().ok().map(|x| x.to_bits().into())
            }
            (Bound::Number(text), _) => text.parse().ok(),
        };
        number.map(Constant::Scalar).ok_or_else(|| self.unsupported("this number as a pattern"))
    }
}

/// Whether a pattern takes the address of its subject, or of a part of it.
fn borrows(pattern: &Pat) -> bool {
    match *pattern {
        Pat::Bind { by_ref: true, .. } | Pat::Bind { and: Some(Pat::Rest), .. } => true,
        Pat::Bind { and: Some(inner), .. } | Pat::Typed(inner, _) => borrows(inner),
        Pat::Or(parts) | Pat::Slice(parts) | Pat::Fields { fields: parts, .. } => {
            parts.iter().any(borrows)
        }
        _ => false,
    }
}
