//! A place in a layout, for code that walks a value beside it.

use super::form::{Form, Layout, Member};

/// By default nothing is known of the place, or of its parts. It is never at a newtype.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cursor<'a>(Option<(&'a Layout, &'a Form)>);

impl<'a> Cursor<'a> {
    pub fn new(layout: &'a Layout) -> Self {
        Self::at(layout, 0)
    }

    fn at(layout: &'a Layout, place: u32) -> Self {
        Self(layout.unwrap(place).last().map(|part| (layout, &part.form)))
    }

    /// The field, variant or element with this number. A map's keys and values alternate.
    #[inline]
    pub fn part(self, number: usize) -> Self {
        let Some((layout, form)) = self.0 else { return self };
        let place = match form {
            Form::Option(part) | Form::Sequence(part) => Some(*part),
            Form::Array(part, _) | Form::FixedVec(part, _) => Some(*part),
            Form::Map(key, value) => Some([*key, *value][number % 2]),
            Form::Tuple(parts) => parts.get(number).copied(),
            Form::Struct(members) | Form::Enum(members) => members.get(number).map(|it| it.part),
            Form::Unknown | Form::Newtype(_) | Form::OwnKey(_) => None,
            Form::Scalar(_) | Form::FixedString(_) => None,
        };
        place.map_or_else(Self::default, |place| Self::at(layout, place))
    }

    /// A struct's fields, or an enum's variants.
    #[inline]
    pub fn members(self) -> Option<&'a [Member]> {
        match self.0? {
            (_, Form::Struct(members) | Form::Enum(members)) => Some(members),
            _ => None,
        }
    }

    /// The number of the member with this name, or none if it is new. Parts that have no names keep
    /// the `number` that they have today.
    #[inline]
    pub fn number_of(self, name: &str, number: usize) -> Option<usize> {
        match self.members() {
            Some(members) => members.iter().position(|it| it.names.iter().any(|it| it == name)),
            None => Some(number),
        }
    }
}
