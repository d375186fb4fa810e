//! Values that the host has evaluated.

use super::{Flow, Lower};
use crate::ir::{Constant, Kind, Type, Value};
use crate::syntax::Fact;

impl<'a> Lower<'a> {
    pub(super) fn evaluated(&self, fact: usize) -> (&'a Type, &'a Constant) {
        let Fact::Constant(ty, constant) = &self.source.facts[fact] else {
            unreachable!("the fact is a constant")
        };
        (ty, constant)
    }

    /// A reference in a constant becomes the address of a constant of its own.
    pub(super) fn constant(&mut self, ty: &Type, constant: &Constant, name: &'static str) -> Flow {
        let parts = |this: &mut Self, parts: &[Constant], ty: &Type| {
            let part = |(index, part): (usize, _)| match ty {
                Type::Array(element, _) => this.constant(element, part, name),
                _ => this.constant(&ty.fields()[index].ty, part, name),
            };
            Ok(Value::new(
                ty.clone(),
                Kind::Build(parts.iter().enumerate().map(part).collect::<Flow<_>>()?),
            ))
        };
        match (ty, constant) {
            (Type::Slice(element), Constant::Parts(all)) => {
                let array = self.constant(&(**element).clone().array(all.len()), constant, name)?;
                Ok(self.addressable(array, false).part(Value::usize(0), Value::usize(all.len())))
            }
            _ if !ty.holds_references() => {
                Ok(Value::new(ty.clone(), Kind::Constant(self.linked(constant), name)))
            }
            (Type::Ref(to), _) => {
                let target = self.constant(to, constant, name)?;
                self.borrow_constant(target)
            }
            (_, Constant::Parts(all)) => parts(self, all, ty),
            (_, Constant::Variant(index, fields)) => {
                let payload = self.constant(ty.variant(*index), fields, name)?;
                Ok(Value::new(ty.clone(), Kind::Variant(*index, payload)))
            }
            _ => Err(self.unsupported(format!("a constant of type `{ty}`"))),
        }
    }

    /// Rust lets a reference to a constant outlive its function. One that itself holds references
    /// is built in the function's frame, so it must have no way out.
    pub(super) fn borrow_constant(&mut self, constant: Value) -> Flow {
        let tree = self.source.tree;
        let passes_references = |(_, ty): &(_, usize)| match self.ty(*ty) {
            Type::Ref(to) => to.holds_references(),
            other => other.holds_references(),
        };
        if constant.ty.holds_references()
            && (self.ty(tree.result).holds_references()
                || tree.parameters.iter().any(passes_references))
        {
            return Err(self.unsupported("a reference to a constant that holds references"));
        }
        Ok(self.borrow(constant, false))
    }

    fn linked(&mut self, constant: &Constant) -> Constant {
        match constant {
            Constant::Scalar(value) => Constant::Scalar(*value),
            Constant::Parts(all) => {
                Constant::Parts(all.iter().map(|part| self.linked(part)).collect())
            }
            Constant::Variant(index, fields) => {
                Constant::Variant(*index, self.linked(fields).into())
            }
            Constant::Destination(to) => Constant::Scalar(self.linker.destination(to).into()),
            Constant::Table(name, row) => Constant::Scalar(self.linker.table(name, **row).into()),
        }
    }
}
