//! Whether bytes that were written with one layout mean the same under another.
//!
//! The forms must agree, and so must the names of fields and variants. An enum may grow at its end,
//! and a value may gain or lose a newtype. A type may get another name, but only if its old name is
//! nowhere in the new layout and its new name nowhere in the old: else two types have changed
//! places, as from `(Price, Count)` to `(Count, Price)`.

use std::collections::{HashSet, VecDeque};

use super::layout::{Form, Layout, Member, Part};

/// The first thing that differs, in words.
pub(super) fn difference(old: &Layout, new: &Layout) -> Option<String> {
    let names =
        |layout: &Layout| HashSet::<_>::from_iter(layout.0.iter().map(|it| it.name.clone()));
    let (old_names, new_names) = (names(old), names(new));
    let mut seen = HashSet::new();
    let mut pairs = VecDeque::from([(0, 0, String::new())]);
    while let Some((before, after, path)) = pairs.pop_front() {
        if !seen.insert((before, after)) {
            continue;
        }
        let (was, is) = (unwrap(old, before), unwrap(new, after));
        let (inner_was, inner_is) = (was[was.len() - 1], is[is.len() - 1]);
        if inner_was.form == Form::Unknown || inner_is.form == Form::Unknown {
            continue;
        }
        let has_moved = |own: &[&Part], other: &[&Part], elsewhere: &HashSet<String>| {
            let mut names = own.iter().map(|part| &part.name).filter(|name| !name.is_empty());
            names.any(|name| elsewhere.contains(name) && other.iter().all(|it| it.name != *name))
        };
        let parts = match has_moved(&was, &is, &new_names) || has_moved(&is, &was, &old_names) {
            true => Err(format!("was {}, and is {}", was[0].describe(), is[0].describe())),
            false => parts_of(inner_was, inner_is),
        };
        match parts {
            Ok(parts) => {
                pairs.extend(parts.into_iter().map(|(a, b, to)| (a, b, path.clone() + &to)))
            }
            Err(how) if path.is_empty() => return Some(format!("it {how}")),
            Err(how) => return Some(format!("`{}` {how}", path.trim_start_matches('.'))),
        }
    }
    None
}

/// Whether every key of a host grain type is the same key under the new layout.
pub(super) fn keeps_host_keys(old: &Layout, new: &Layout) -> bool {
    let capacity = |layout: &Layout| match &layout.part(0).form {
        Form::Scalar(name) if name == "String" => Some(usize::MAX),
        Form::Scalar(name) => name.strip_prefix("FixedString<")?.strip_suffix('>')?.parse().ok(),
        _ => None,
    };
    old == new || capacity(old).zip(capacity(new)).is_some_and(|(old, new)| old <= new)
}

/// A part, and what its newtypes hold.
fn unwrap(layout: &Layout, place: u32) -> Vec<&Part> {
    let inside = |part: &&Part| match part.form {
        Form::Newtype(inner) => Some(layout.part(inner)),
        _ => None,
    };
    std::iter::successors(Some(layout.part(place)), inside).take(layout.0.len() + 1).collect()
}

/// The places of two parts that must agree, and the step that leads to them.
type Pair = (u32, u32, String);

fn parts_of(was: &Part, is: &Part) -> Result<Vec<Pair>, String> {
    let one = |a: &u32, b: &u32, step: &str| Ok(vec![(*a, *b, step.to_owned())]);
    match (&was.form, &is.form) {
        (Form::Scalar(_) | Form::FixedString(_), _) if was.form == is.form => Ok(Vec::new()),
        (Form::Option(a), Form::Option(b)) => one(a, b, ".Some"),
        (Form::Sequence(a), Form::Sequence(b)) => one(a, b, "[]"),
        (Form::Array(a, m), Form::Array(b, n)) | (Form::FixedVec(a, m), Form::FixedVec(b, n))
            if m == n =>
        {
            one(a, b, "[]")
        }
        (Form::Map(a, x), Form::Map(b, y)) => {
            Ok(vec![(*a, *b, ".key".to_owned()), (*x, *y, "[]".to_owned())])
        }
        (Form::Tuple(a), Form::Tuple(b)) if a.len() == b.len() => {
            Ok(a.iter().zip(b).enumerate().map(|(at, (a, b))| (*a, *b, format!(".{at}"))).collect())
        }
        (Form::Struct(a), Form::Struct(b)) if a.len() < b.len() => {
            members(a, b, "field").and(Err(format!("has a new field `{}`", name(&b[a.len()]))))
        }
        (Form::Struct(a), Form::Struct(b)) => members(a, b, "field"),
        (Form::Enum(a), Form::Enum(b)) => members(a, b, "variant"),
        _ => Err(format!("was {}, and is {}", was.describe(), is.describe())),
    }
}

fn members(old: &[Member], new: &[Member], what: &str) -> Result<Vec<Pair>, String> {
    let pair = |(place, was): (usize, &Member)| match new.get(place) {
        Some(is) if is.names.iter().any(|name| was.names.contains(name)) => {
            Ok((was.part, is.part, format!(".{}", name(is))))
        }
        Some(is) => Err(format!("has the {what} `{}` in the place of `{}`", name(is), name(was))),
        None => Err(format!("has lost the {what} `{}`", name(was))),
    };
    old.iter().enumerate().map(pair).collect()
}

fn name(member: &Member) -> String {
    member.names.join("|")
}
