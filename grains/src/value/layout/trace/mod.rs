//! The layout of a host grain's state, from its `Deserialize`.
//!
//! A value shows only the variants and elements that it has, so the type is asked instead. Each
//! `probe` leads `deserialize` along a path to one part, notes what that part asks for, and stops.
//! Struct fields and variants are reached by name. Only to pass a tuple's earlier elements or a
//! map's key does it need a value, which `filler` makes up; if the type refuses that, what lies
//! behind stays unknown. A struct's defaults show in the fields that it does not miss.

mod filler;
mod probe;

use std::collections::{HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};

use probe::{Found, Probe, Request};
use serde::de::value::Error;
use serde::de::{DeserializeOwned, Error as _};

use super::form::{Form, Layout, Member, Part};
use crate::limits::{DEEPEST_LAYOUT, LARGEST_LAYOUT};

/// serde's tuples end here, so a longer one is an array.
const LONGEST_TUPLE: usize = 16;

/// Stands for a type whose name serde does not tell.
const UNNAMED: &str = "_";

impl Layout {
    pub fn of_serde<S: DeserializeOwned>() -> Self {
        trace(|probe| drop(probe.enter(std::marker::PhantomData::<S>)))
    }
}

fn trace(deserialize: fn(Probe<'_>)) -> Layout {
    let mut tracer =
        Tracer { deserialize, parts: Vec::new(), known: HashMap::new(), open: [].into() };
    tracer.place_of(Vec::new(), tracer.probe(&[]));
    while let Some((place, path, request)) = tracer.open.pop_front() {
        tracer.parts[place].form = tracer.form(&path, request);
    }
    Layout(tracer.parts)
}

struct Tracer {
    deserialize: fn(Probe<'_>),
    parts: Vec<Part>,
    /// The places of the types that have been met.
    known: HashMap<(&'static str, &'static str, Request), u32>,
    /// Parts whose own parts are yet to be found, nearest first.
    open: VecDeque<(usize, Vec<usize>, Request)>,
}

impl Tracer {
    fn probe(&self, path: &[usize]) -> Found {
        self.probe_with(path, Found::default())
    }

    fn probe_with(&self, path: &[usize], mut found: Found) -> Found {
        if path.len() <= DEEPEST_LAYOUT && self.parts.len() < LARGEST_LAYOUT {
            // The type may panic at a value that was made up.
            let probe = Probe { path, found: &mut found };
            _ = catch_unwind(AssertUnwindSafe(|| (self.deserialize)(probe)));
        }
        found
    }

    fn place_of(&mut self, path: Vec<usize>, found: Found) -> u32 {
        let Found { ty, visitor, value, request, .. } = found;
        let place = self.parts.len() as u32;
        // A variant's contents have no type of their own.
        if !ty.is_empty() {
            let known = *self.known.entry((ty, visitor, request)).or_insert(place);
            if known != place {
                return known;
            }
        }
        let name = [ty, value].into_iter().find_map(users_name).unwrap_or_default();
        self.parts.push(Part { name, form: Form::Unknown });
        self.open.push_back((place as usize, path, request));
        place
    }

    fn part(&mut self, path: &[usize], step: usize) -> u32 {
        let path = [path, &[step]].concat();
        let found = self.probe(&path);
        self.place_of(path, found)
    }

    fn form(&mut self, path: &[usize], request: Request) -> Form {
        match request {
            Request::Unknown => Form::Unknown,
            Request::Scalar(name) => Form::Scalar(name.to_owned()),
            Request::Newtype => Form::Newtype(self.part(path, 0)),
            Request::Option => Form::Option(self.part(path, 0)),
            Request::Sequence => Form::Sequence(self.part(path, 0)),
            Request::Map => Form::Map(self.part(path, 0), self.part(path, 1)),
            Request::Tuple(length) if length > LONGEST_TUPLE => {
                Form::Array(self.part(path, 0), length as u64)
            }
            Request::Tuple(length) | Request::TupleStruct(length) => {
                Form::Tuple((0..length).map(|step| self.part(path, step)).collect())
            }
            Request::Struct(names) => {
                let mut fields = self.members(path, names);
                if let Some(required) = self.required(path, names) {
                    for field in &mut fields {
                        field.has_default = !field.names.iter().any(|it| required.contains(&&**it));
                    }
                }
                Form::Struct(fields)
            }
            Request::Enum(names) => Form::Enum(self.members(path, names)),
        }
    }

    /// A struct's fields that have no default. None if it refuses a value that is made up for one.
    fn required(&self, path: &[usize], names: &[&'static str]) -> Option<Vec<&'static str>> {
        let mut required = Vec::new();
        loop {
            let offer = Found { offered: Some(required.clone()), ..Found::default() };
            let Err(error) = self.probe_with(path, offer).answer? else { return Some(required) };
            let missing = names.iter().find(|name| error == Error::missing_field(name));
            required.push(*missing.filter(|name| !required.contains(name))?);
        }
    }

    /// serde lists a member's aliases beside its name.
    fn members(&mut self, path: &[usize], names: &[&str]) -> Vec<Member> {
        let (mut members, mut previous) = (Vec::<Member>::new(), None);
        for (step, &name) in names.iter().enumerate() {
            let path = [path, &[step]].concat();
            let found = self.probe(&path);
            let is_alias = found.member.is_some() && found.member == previous;
            previous = found.member;
            match members.last_mut() {
                Some(member) if is_alias => member.names.push(name.to_owned()),
                _ => {
                    let part = self.place_of(path, found);
                    members.push(Member { names: vec![name.to_owned()], part, has_default: false });
                }
            }
        }
        members
    }
}

/// None for Rust's own types, which can stand for each other, and for those that serde generates.
fn users_name(path: &str) -> Option<String> {
    let (krate, _) = path.split_once("::")?;
    let is_users =
        !["core", "alloc", "std"].contains(&krate) && !krate.starts_with(['(', '[', '&']);
    (is_users && !path.contains("::__")).then(|| path.to_owned())
}
