//! What a type is made of, and whether one type can read another's records.

mod compare;
mod cursor;
mod form;
mod own_key;
mod revision;
mod trace;

pub(crate) use compare::{Fit, compare, keeps_host_keys};
pub(crate) use cursor::Cursor;
pub(crate) use form::Layout;
pub(crate) use revision::{Revision, Revisions};
