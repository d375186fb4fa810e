//! The rules for topic names and wildcards.

use warpgrain_kernels::id::{self, MAX_TOPIC_IDS};

use super::TopicError;

/// The longest name, in bytes.
const MAX_NAME_BYTES: usize = 1024;

/// Checks a name. For a wildcard, gives what the names that it matches start with.
pub fn wildcard_prefix(name: &str) -> Result<Option<&str>, TopicError> {
    if name.is_empty() {
        return Err(TopicError::EmptyName);
    }
    if name.len() > MAX_NAME_BYTES {
        return Err(TopicError::NameTooLong { length: name.len(), limit: MAX_NAME_BYTES });
    }
    match name.split_once('*') {
        None => Ok(None),
        Some((prefix, "")) if prefix.is_empty() || prefix.ends_with('.') => Ok(Some(prefix)),
        Some(_) => Err(TopicError::MisplacedWildcard(name.to_owned())),
    }
}

/// The prefixes of all wildcards that match a name.
pub fn prefixes(name: &str) -> impl Iterator<Item = &str> {
    let ends = name.match_indices('.').map(|(at, _)| at + 1).filter(|&end| end < name.len());
    std::iter::once(0).chain(ends).map(|end| &name[..end])
}

pub(crate) fn topic_id(name: &str) -> Result<u32, TopicError> {
    id::topic_id(name).ok_or(TopicError::TooManyNames(MAX_TOPIC_IDS))
}
