//! Sorting and searching, for which the CPU must call the kernels crate's steps and not the standard
//! library's.
//!
//! A macro cannot tell a slice from a type of the user's. So each such call gets another name, which a
//! trait gives to slices, and which a user's `#[device]` method of that name gets too.

use quote::format_ident;
use syn::Ident;

/// Each with its number of arguments.
const METHODS: [(&str, usize); 10] = [
    ("sort", 0),
    ("sort_by", 1),
    ("sort_by_key", 1),
    ("sort_unstable", 0),
    ("sort_unstable_by", 1),
    ("sort_unstable_by_key", 1),
    ("binary_search", 1),
    ("binary_search_by", 1),
    ("binary_search_by_key", 2),
    ("partition_point", 1),
];

/// The name by which the CPU calls a method with so many arguments, if it is another.
pub fn name_on_cpu(method: &Ident, arguments: usize) -> Option<Ident> {
    let is_it = |(name, count): &(&str, usize)| method == name && arguments == *count;
    METHODS.iter().any(is_it).then(|| format_ident!("{method}_on_device", span = method.span()))
}
