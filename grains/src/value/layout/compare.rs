//! Whether bytes that were written with one layout can be read under another.
//!
//! The forms must agree. Fields and variants go by name, so they can be added and reordered, and a
//! value may gain or lose a newtype. A type may get another name, but only if its old name is
//! nowhere in the new layout and its new name nowhere in the old: else two types have changed
//! places, as from `(Price, Count)` to `(Count, Price)`. The same holds for its path, which tells
//! `users::Id` from `shops::Id`.

use std::collections::{HashSet, VecDeque};

use super::form::{Form, Layout, Member, Part, without_modules};
use crate::envelope::Kind;

/// From best to worst. A text says what differs, and what to write.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fit {
    /// Each layout reads the other's bytes as they are.
    Same,
    /// Every old value can be read by the names of its fields and variants.
    ByName,
    /// Some old values may not read, but none would be misread.
    Doubtful(String),
    Different(String),
}

impl Fit {
    pub fn misfit(&self) -> Option<&str> {
        match self {
            Self::Same | Self::ByName => None,
            Self::Doubtful(difference) | Self::Different(difference) => Some(difference),
        }
    }
}

pub(crate) fn compare(kind: Kind, old: &Layout, new: &Layout) -> Fit {
    let (old_names, new_names) = (names(&old.0), names(&new.0));
    let (mut seen, mut worst, mut unknown) = (HashSet::new(), Fit::Same, None);
    let mut pairs = VecDeque::from([(0, 0, String::new())]);
    while let Some((before, after, path)) = pairs.pop_front() {
        if !seen.insert((before, after)) {
            continue;
        }
        let subject = match path.trim_start_matches('.') {
            "" => "it".to_owned(),
            path => format!("`{path}`"),
        };
        let (was, is) = (Vec::from_iter(old.unwrap(before)), Vec::from_iter(new.unwrap(after)));
        let (inner_was, inner_is) = (was[was.len() - 1], is[is.len() - 1]);
        if inner_was.form == Form::Unknown || inner_is.form == Form::Unknown {
            unknown.get_or_insert(subject);
            continue;
        }
        let (had, has) = (names(was.iter().copied()), names(is.iter().copied()));
        if had.difference(&has).any(|name| new_names.contains(name))
            || has.difference(&had).any(|name| old_names.contains(name))
        {
            return retyped(&subject, was[0], is[0]);
        }
        let (fit, parts) = match (&inner_was.form, &inner_is.form) {
            (Form::Struct(a), Form::Struct(b)) => members(kind, &subject, a, b, "field"),
            (Form::Enum(a), Form::Enum(b)) => members(kind, &subject, a, b, "variant"),
            // Two such keys may well read the samples alike.
            (Form::OwnKey(_), _) if had.is_disjoint(&has) => {
                return retyped(&subject, inner_was, inner_is);
            }
            (a, b) => match parts_of(a, b) {
                Some(parts) => (Fit::Same, parts),
                None => return retyped(&subject, inner_was, inner_is),
            },
        };
        if let Fit::Different(_) = fit {
            return fit;
        }
        worst = worst.max(fit);
        pairs.extend(parts.into_iter().map(|(a, b, to)| (a, b, path.clone() + &to)));
    }
    match (worst, unknown) {
        (Fit::ByName, Some(subject)) => Fit::Doubtful(format!(
            "the catalog cannot follow a change in {subject}; leave that part as it was"
        )),
        (worst, _) => worst,
    }
}

/// The names of the user's types, with and without their modules.
fn names<'a>(parts: impl IntoIterator<Item = &'a Part>) -> HashSet<String> {
    let named = parts.into_iter().filter(|it| !it.name.is_empty());
    named.flat_map(|it| [it.name.clone(), without_modules(&it.name)]).collect()
}

/// Whether every key of a host grain type is the same key under the new layout.
pub(crate) fn keeps_host_keys(old: &Layout, new: &Layout) -> bool {
    let capacity = |layout: &Layout| match &layout.part(0).form {
        Form::Scalar(name) if name == "String" => Some(usize::MAX),
        Form::Scalar(name) => name.strip_prefix("FixedString<")?.strip_suffix('>')?.parse().ok(),
        _ => None,
    };
    old == new || capacity(old).zip(capacity(new)).is_some_and(|(old, new)| old <= new)
}

fn retyped(subject: &str, was: &Part, is: &Part) -> Fit {
    let full = [was.describe(), is.describe()];
    let short = full.each_ref().map(|it| without_modules(it));
    let [was, is] = if short[0] == short[1] { full } else { short };
    Fit::Different(format!("{subject} was {was}, and is {is}; undo that"))
}

/// The places of two parts that must agree, and the step that leads to them.
type Pair = (u32, u32, String);

fn parts_of(was: &Form, is: &Form) -> Option<Vec<Pair>> {
    let one = |a: &u32, b: &u32, step: &str| vec![(*a, *b, step.to_owned())];
    Some(match (was, is) {
        (Form::Scalar(_) | Form::FixedString(_), _) if was == is => Vec::new(),
        (Form::OwnKey(a), Form::OwnKey(b)) if a.is_kept_by(b) => Vec::new(),
        (Form::Option(a), Form::Option(b)) => one(a, b, ".Some"),
        (Form::Sequence(a), Form::Sequence(b)) => one(a, b, "[]"),
        (Form::Array(a, m), Form::Array(b, n)) | (Form::FixedVec(a, m), Form::FixedVec(b, n))
            if m == n =>
        {
            one(a, b, "[]")
        }
        (Form::Map(a, x), Form::Map(b, y)) => [one(a, b, ".key"), one(x, y, "[]")].concat(),
        (Form::Tuple(a), Form::Tuple(b)) if a.len() == b.len() => {
            a.iter().zip(b).enumerate().map(|(at, (a, b))| (*a, *b, format!(".{at}"))).collect()
        }
        _ => return None,
    })
}

fn members(
    kind: Kind,
    subject: &str,
    old: &[Member],
    new: &[Member],
    what: &str,
) -> (Fit, Vec<Pair>) {
    let name = |member: &Member| member.names.join("|");
    let lost = |was: &Member, how: &str| {
        let name = name(was);
        let rename = format!(" (with `#[serde(rename = {name:?})]` if it has a new name)");
        let rename = if kind == Kind::Host { &rename } else { "" };
        format!("{subject} {how} the {what} `{name}`; run a program that has it{rename}")
    };
    let is_same = old.iter().map(|it| &it.names).eq(new.iter().map(|it| &it.names));
    let mut fit = if is_same { Fit::Same } else { Fit::ByName };
    let (mut added, mut pairs) = (Vec::from_iter(new), Vec::new());
    for was in old {
        let shares_name = |is: &&Member| is.names.iter().any(|name| was.names.contains(name));
        let Some(place) = added.iter().position(shares_name) else {
            return (Fit::Different(lost(was, "has lost")), pairs);
        };
        let is = added.remove(place);
        // serde does not say which name is the alias, but a record's fingerprint has the other.
        if is.names != was.names {
            fit = fit.max(Fit::Doubtful(lost(was, "has renamed")));
        }
        pairs.push((was.part, is.part, format!(".{}", name(is))));
    }
    if let Some(bare) = added.iter().find(|it| what == "field" && !it.has_default) {
        let advice = match kind {
            Kind::Host => "give it `#[serde(default)]`",
            Kind::Resident => "give its struct a `Default`, or make it an `Option`",
        };
        let bare = name(bare);
        fit = fit.max(Fit::Doubtful(format!("{subject} has a new field `{bare}`; {advice}")));
    }
    (fit, pairs)
}
