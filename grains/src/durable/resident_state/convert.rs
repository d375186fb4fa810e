//! Making a resident state from the bytes of an earlier layout, by the names of its parts.
//!
//! A new field keeps what the outermost `Default` around it has put there. What a `Default` has in an
//! enum or a `FixedVec` says nothing of the stored contents, so those start from zeros, which are
//! also an option's `None`. `Layout::of_state` marks the fields that so have a default.

use warpgrain_kernels::ir::{Enum, Record, RecordKind, Type, Variant};

use crate::value::layout::{Cursor, Layout};

/// Reads old bytes, and writes new ones over a default or zeros. Both slices may be too long.
type Step = Box<dyn Fn(&[u8], &mut [u8]) + Send + Sync>;

impl Layout {
    /// For a type that this layout has been found to fit, with its `Default` if that is known apart
    /// from the type. The new bytes must start as zeros.
    pub fn conversion(&self, to: &Type, default: Option<fn(&mut [u8])>) -> Step {
        let (_, step) = convert(Cursor::new(self), to, default.is_some());
        over(default, step)
    }
}

fn over(default: Option<fn(&mut [u8])>, step: Step) -> Step {
    let Some(default) = default else { return step };
    Box::new(move |old, new| {
        default(new);
        step(old, new);
    })
}

/// The type as it was, which has the old offsets, and the step from that to `new`.
fn convert(old: Cursor<'_>, new: &Type, has_default: bool) -> (Type, Step) {
    let (was, step) = match new {
        Type::Array(element, length) => array(old, element, *length, has_default),
        Type::Record(of) if of.kind == RecordKind::Vec => vector(old, of, new.size()),
        Type::Record(of) if of.kind == RecordKind::Plain => {
            let default = new.store_default().filter(|_| !has_default);
            let (was, step) = record(old, of, has_default || default.is_some());
            (was, over(default, step))
        }
        Type::Enum(of) => enumeration(old, of, new.size()),
        _ => return copy(new),
    };
    if was == *new { copy(new) } else { (was, step) }
}

fn copy(ty: &Type) -> (Type, Step) {
    let size = ty.size();
    (ty.clone(), Box::new(move |old, new| new[..size].copy_from_slice(&old[..size])))
}

fn array(old: Cursor<'_>, element: &Type, length: usize, has_default: bool) -> (Type, Step) {
    let (was, step) = convert(old.part(0), element, has_default);
    let (from, to) = (was.size(), element.size());
    let step = move |old: &[u8], new: &mut [u8]| {
        (0..length).for_each(|at| step(&old[at * from..], &mut new[at * to..]));
    };
    (Type::Array(was.into(), length), Box::new(step))
}

fn vector(old: Cursor<'_>, new: &Record, size: usize) -> (Type, Step) {
    let (length, items) = (&new.fields[0], &new.fields[1]);
    let Type::Array(element, capacity) = &items.ty else { unreachable!("a `FixedVec` has items") };
    let (item, step) = convert(old.part(0), element, false);
    let (from, to, capacity) = (item.size(), element.size(), *capacity);
    let old_items = Type::Array(item.into(), capacity);
    let fields = vec![(&*length.name, length.ty.clone()), (&*items.name, old_items)];
    let was = Type::record(&new.name, new.kind, fields);
    let (old_start, new_start) = (offsets(&was)[1], items.offset);
    let step = move |old: &[u8], new: &mut [u8]| {
        let length = number(&old[..4]).min(capacity);
        new[..size].fill(0);
        new[..4].copy_from_slice(&length.to_le_bytes()[..4]);
        for at in 0..length {
            step(&old[old_start + at * from..], &mut new[new_start + at * to..]);
        }
    };
    (was, Box::new(step))
}

fn record(old: Cursor<'_>, new: &Record, has_default: bool) -> (Type, Step) {
    let (mut fields, mut steps) = (Vec::new(), Vec::new());
    for (before, now) in in_old_order(old, new.fields.iter().map(|it| &*it.name)) {
        let field = &new.fields[now];
        let (was, step) = convert(old.part(before), &field.ty, has_default);
        fields.push((&*field.name, was));
        steps.push((field.offset, step));
    }
    let was = Type::record(&new.name, new.kind, fields);
    let steps = Vec::from_iter(offsets(&was).into_iter().zip(steps));
    let step = move |old: &[u8], new: &mut [u8]| {
        steps.iter().for_each(|(from, (to, step))| step(&old[*from..], &mut new[*to..]));
    };
    (was, Box::new(step))
}

fn enumeration(old: Cursor<'_>, new: &Enum, size: usize) -> (Type, Step) {
    let (mut variants, mut steps) = (Vec::new(), Vec::new());
    for (before, now) in in_old_order(old, new.variants.iter().map(|it| it.name)) {
        let variant = &new.variants[now];
        let (fields, step) = convert(old.part(before), &variant.fields, false);
        variants.push(Variant { fields, ..*variant });
        steps.push((now, step));
    }
    let was = Type::enumeration(&new.name, variants);
    let Type::Enum(of) = &was else { unreachable!("it was made as an enum") };
    let [(old_tag, from), (new_tag, to)] =
        [&**of, new].map(|it| (it.tag.bits as usize / 8, it.payload));
    let step = move |old: &[u8], new: &mut [u8]| {
        let (tag, step) = &steps[number(&old[..old_tag]).min(steps.len() - 1)];
        new[..size].fill(0);
        new[..new_tag].copy_from_slice(&tag.to_le_bytes()[..new_tag]);
        step(&old[from..], &mut new[to..]);
    };
    (was, Box::new(step))
}

/// The old and the new number of each member that is not new.
fn in_old_order<'a>(old: Cursor<'_>, names: impl Iterator<Item = &'a str>) -> Vec<(usize, usize)> {
    let numbers =
        names.enumerate().filter_map(|(now, name)| Some((old.number_of(name, now)?, now)));
    let mut numbers = Vec::from_iter(numbers);
    numbers.sort_unstable();
    numbers
}

fn offsets(record: &Type) -> Vec<usize> {
    let Type::Record(of) = record else { unreachable!("it was made as a record") };
    of.fields.iter().map(|field| field.offset).collect()
}

fn number(little_endian: &[u8]) -> usize {
    little_endian.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte))
}
