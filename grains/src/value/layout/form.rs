//! How a key or a state is built: all of its types, fields and variants.

use serde::{Deserialize, Serialize};
use warpgrain_kernels::grain::{GrainType, TypeInfo};
use warpgrain_kernels::ir::{RecordKind, Type};
use warpgrain_kernels::key::{Key, KeyShape};

use super::own_key::OwnKey;

/// A type's parts. The first is the type itself, and each names others by their places, so a type
/// may contain itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Layout(pub(super) Vec<Part>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Part {
    /// The Rust type with its modules. Empty for Rust's own types.
    pub name: String,
    pub form: Form,
}

/// Stored, so a new form goes at the end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Form {
    /// The type does not tell.
    Unknown,
    /// `u32`, `str`, `unit` and so on.
    Scalar(String),
    Newtype(u32),
    Option(u32),
    Sequence(u32),
    Map(u32, u32),
    Array(u32, u64),
    Tuple(Vec<u32>),
    Struct(Vec<Member>),
    Enum(Vec<Member>),
    FixedVec(u32, u64),
    FixedString(u64),
    OwnKey(OwnKey),
}

/// A field or a variant.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Member {
    /// Its name and its aliases.
    pub names: Vec<String>,
    pub part: u32,
    /// Whether it is a field that is known to have a value for records that lack it.
    pub has_default: bool,
}

impl Layout {
    /// The layout of device data. Its offsets are those that C would choose.
    pub fn of_data(data: TypeInfo) -> Self {
        let mut layout = Self(Vec::new());
        layout.add(&(data.layout)(), false);
        layout
    }

    /// The layout of a resident state, which has a `Default` even where its derive cannot tell.
    pub fn of_state(grain: GrainType) -> Self {
        let mut layout = Self(Vec::new());
        layout.add(&(grain.state.layout)(), true);
        layout
    }

    /// `has_default` says whether a `Default` around the type gives it a value.
    fn add(&mut self, ty: &Type, has_default: bool) -> u32 {
        let place = self.0.len();
        self.0.push(Part { name: String::new(), form: Form::Unknown });
        let has_default = has_default || ty.store_default().is_some();
        let mut member = |name: &str, ty: &Type, has_default| {
            let is_option = matches!(ty, Type::Enum(of)
                if of.name == "Option" && of.variants[0].name == "None");
            let part = self.add(ty, has_default);
            Member { names: vec![name.to_owned()], part, has_default: has_default || is_option }
        };
        let (name, form) = match ty {
            Type::Bool => ("", Form::Scalar("bool".to_owned())),
            Type::Int(int) => {
                ("", Form::Scalar(format!("{}{}", if int.signed { 'i' } else { 'u' }, int.bits)))
            }
            Type::Float(_) => ("", Form::Scalar(format!("f{}", 8 * ty.size()))),
            Type::Array(element, length) => {
                ("", Form::Array(self.add(element, has_default), *length as u64))
            }
            Type::Record(record) => match (record.kind, record.fields.last().map(|it| &it.ty)) {
                (RecordKind::Vec, Some(Type::Array(element, capacity))) => {
                    ("", Form::FixedVec(self.add(element, false), *capacity as u64))
                }
                (RecordKind::String, _) => ("", Form::FixedString(ty.size() as u64)),
                _ => {
                    let fields =
                        record.fields.iter().map(|it| member(&it.name, &it.ty, has_default));
                    // A number is no name: a new field may have taken it from an old one.
                    match record.fields.first().is_some_and(|it| it.name == "0") {
                        true => (&*record.name, Form::Tuple(fields.map(|it| it.part).collect())),
                        false => (&*record.name, Form::Struct(fields.collect())),
                    }
                }
            },
            Type::Enum(of) => {
                let variants = of.variants.iter().map(|it| member(it.name, &it.fields, false));
                let variants = Vec::from_iter(variants);
                // A variant's fields are no type of their own.
                variants.iter().for_each(|it| self.0[it.part as usize].name.clear());
                (&*of.name, Form::Enum(variants))
            }
            _ => unreachable!("`{ty}` is no `DeviceData`"),
        };
        let name = if ty.path().is_empty() { name } else { ty.path() };
        self.0[place] = Part { name: name.to_owned(), form };
        place as u32
    }

    /// The layout of a host grain's key.
    pub fn of_key<K: Key>() -> Self {
        let mut layout = Self(Vec::new());
        layout.add_key(K::key_shape());
        layout
    }

    fn add_key(&mut self, shape: KeyShape) -> u32 {
        let place = self.0.len();
        self.0.push(Part { name: String::new(), form: Form::Unknown });
        self.0[place].form = match shape {
            KeyShape::Single { path: "usize", .. } => Form::Scalar("u64".to_owned()),
            KeyShape::Single { path: "isize", .. } => Form::Scalar("i64".to_owned()),
            KeyShape::Single { path, .. } if is_built_in(path) => {
                Form::Scalar(without_modules(path))
            }
            KeyShape::Single { path, size, read } => {
                self.0[place].name = path.to_owned();
                Form::OwnKey(OwnKey::new(size, read))
            }
            KeyShape::Parts(name, fields) => {
                self.0[place].name = name.to_owned();
                let member = |(name, shape): (&str, _)| Member {
                    names: vec![name.to_owned()],
                    part: self.add_key(shape),
                    has_default: false,
                };
                Form::Struct(fields.into_iter().map(member).collect())
            }
        };
        place as u32
    }

    /// A layout of which nothing is known.
    pub(crate) fn unknown() -> Self {
        Self(Vec::new())
    }

    /// What an error calls a key: the whole of it, as Rust writes it.
    pub fn describe(&self) -> String {
        without_modules(&self.describe_in_full())
    }

    pub fn describe_in_full(&self) -> String {
        format!("`{}`", self.spell(0))
    }

    fn spell(&self, place: u32) -> String {
        match self.part(place) {
            // A key's fields come after it, so even a damaged layout has an end.
            Part { name, form: Form::Struct(fields) }
                if name != "Uuid" && fields.iter().all(|it| it.part > place) =>
            {
                let is_tuple = fields.iter().all(|it| it.names.concat().parse::<u32>().is_ok());
                let field = |it: &Member| match is_tuple {
                    true => self.spell(it.part),
                    false => format!("{}: {}", it.names.concat(), self.spell(it.part)),
                };
                let fields = Vec::from_iter(fields.iter().map(field)).join(", ");
                if is_tuple {
                    format!("{name}({fields})")
                } else {
                    format!("{name} {{ {fields} }}")
                }
            }
            Part { name, form: Form::Tuple(parts) } if parts.iter().all(|&it| it > place) => {
                format!(
                    "{name}({})",
                    Vec::from_iter(parts.iter().map(|&it| self.spell(it))).join(", ")
                )
            }
            Part { form: Form::Array(_, length), .. } => format!("[u8; {length}]"),
            part => part.describe().replace('`', ""),
        }
    }

    /// The layout with every key that encodes itself as one and the same.
    pub(crate) fn without_own_keys(&self) -> Self {
        let blank = |part: &Part| match part.form {
            Form::OwnKey(_) => Part { name: String::new(), form: Form::Scalar(String::new()) },
            _ => part.clone(),
        };
        Self(self.0.iter().map(blank).collect())
    }

    /// A place that the layout lacks is unknown.
    pub(super) fn part(&self, place: u32) -> &Part {
        static UNKNOWN: Part = Part { name: String::new(), form: Form::Unknown };
        self.0.get(place as usize).unwrap_or(&UNKNOWN)
    }

    /// A part, and what its newtypes hold.
    pub(super) fn unwrap(&self, place: u32) -> impl Iterator<Item = &Part> {
        let inside = |part: &&Part| match part.form {
            Form::Newtype(inner) => Some(self.part(inner)),
            _ => None,
        };
        std::iter::successors(Some(self.part(place)), inside).take(self.0.len() + 1)
    }
}

impl Part {
    /// What an error calls it, with its modules.
    pub fn describe(&self) -> String {
        match &self.form {
            Form::Scalar(name) if self.name.is_empty() => format!("`{name}`"),
            Form::Tuple(parts) if !self.name.is_empty() && parts.len() > 1 => {
                format!("`{}` of {} fields", self.name, parts.len())
            }
            _ if !self.name.is_empty() => format!("`{}`", self.name),
            Form::Option(_) => "an option".to_owned(),
            Form::Sequence(_) => "a sequence".to_owned(),
            Form::Map(..) => "a map".to_owned(),
            Form::Array(_, length) => format!("an array of {length}"),
            Form::Tuple(parts) => format!("a tuple of {}", parts.len()),
            Form::Enum(_) => "an enum".to_owned(),
            Form::FixedVec(_, capacity) => format!("a `FixedVec` of {capacity}"),
            Form::FixedString(capacity) => format!("`FixedString<{capacity}>`"),
            _ => "a struct or tuple".to_owned(),
        }
    }
}

/// Whether a key's type has its `Key` from warpgrain.
fn is_built_in(path: &str) -> bool {
    ["alloc::string::String", "uuid::Uuid"].contains(&path)
        || path.starts_with("warpgrain_kernels::")
        || !path.contains("::")
}

/// `Id<User>` for `shop::Id<shop::users::User>`.
pub(super) fn without_modules(path: &str) -> String {
    let is_in_name = |it: char| it.is_alphanumeric() || "_{}".contains(it);
    let mut pieces: Vec<_> = path.split("::").collect();
    let last = pieces.pop();
    pieces.into_iter().map(|piece| piece.trim_end_matches(is_in_name)).chain(last).collect()
}
