//! Finds out how a type is compared.
//!
//! A device calls a comparison that is marked `#[device]`, and otherwise goes field by field. No
//! macro can see whether an unmarked one is derived. So the host tries it on values that differ in
//! one field, and a handler that relies on one that disagrees is not translated.

use std::cmp::Ordering;

use super::Resolved;
use crate::ir::{Comparisons, Constant, Type};
use crate::layout::DeviceData;

/// A type's `PartialEq` or `PartialOrd`.
#[derive(Clone, Copy, Debug)]
pub enum Comparison {
    /// One without `#[device]`, and the test of whether it goes field by field.
    Unmarked(fn() -> bool),
    /// The device function `eq` or `partial_cmp`.
    Own(fn() -> Resolved),
}

/// Whether `agree` holds for pairs of values, and the order that their fields give them.
pub fn agrees<T: DeviceData>(agree: fn(&T, &T, Ordering) -> bool) -> bool {
    let ty = T::ty();
    let records: Vec<(usize, &Type)> = match &ty {
        Type::Enum(of) => of.variants.iter().map(|each| (of.payload, &each.fields)).collect(),
        record => vec![(0, record)],
    };
    let mut samples = Vec::new();
    for (tag, (start, record)) in records.into_iter().enumerate().take(256) {
        let fields = record.fields().iter();
        let fields = fields.filter(|field| !field.ty.is_empty() && !has_own_comparison(&field.ty));
        for changed in fields.map(|field| Some(start + field.offset)).chain([None]) {
            let mut bytes = vec![0; T::SIZE];
            bytes.iter_mut().take(1).for_each(|first| *first = tag as u8);
            changed.into_iter().for_each(|offset| bytes[offset] = 1);
            samples.push((T::load(&bytes), T::load(&bytes).constant()));
        }
    }
    let all =
        || samples.iter().all(|a| samples.iter().all(|b| agree(&a.0, &b.0, order(&a.1, &b.1))));
    crate::cpu::guard(u64::MAX, all).unwrap_or(false)
}

/// Whether a type, or a part of it, has a comparison that is marked `#[device]`.
fn has_own_comparison(ty: &Type) -> bool {
    let Comparisons { equality, order } = ty.comparisons();
    [equality, order].iter().any(|each| matches!(each, Some(Comparison::Own(_))))
        || match ty {
            Type::Array(element, _) => has_own_comparison(element),
            Type::Record(record) => record.fields.iter().any(|field| has_own_comparison(&field.ty)),
            Type::Enum(of) => of.variants.iter().any(|each| has_own_comparison(&each.fields)),
            _ => false,
        }
}

/// No sample holds a negative float, so floats are ordered as their bits are.
fn order(a: &Constant, b: &Constant) -> Ordering {
    match (a, b) {
        (Constant::Scalar(a), Constant::Scalar(b)) => a.cmp(b),
        (Constant::Variant(i, a), Constant::Variant(j, b)) => i.cmp(j).then_with(|| order(a, b)),
        (Constant::Parts(a), Constant::Parts(b)) => {
            a.iter().zip(b).fold(Ordering::Equal, |so_far, (a, b)| so_far.then_with(|| order(a, b)))
        }
        _ => Ordering::Equal,
    }
}
