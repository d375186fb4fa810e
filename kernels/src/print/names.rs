//! C++ names for Rust's.
//!
//! Types and constants start with a capital, and everything else does not, so that a variable
//! never hides a type.

use std::collections::HashSet;

/// Keywords and macros of C++, CUDA, Metal and OpenCL, and the names that the printer uses itself.
const RESERVED: &str = include_str!("reserved.txt");

/// The names taken in one scope.
#[derive(Clone, Default)]
pub struct Names(HashSet<String>);

impl Names {
    pub fn lower(&mut self, name: &str) -> String {
        let mut name = ascii(name);
        let capitals = name.find(|c: char| !c.is_ascii_uppercase()).unwrap_or(name.len());
        name[..capitals].make_ascii_lowercase();
        if !name.starts_with(|c: char| c.is_ascii_lowercase()) {
            name.insert(0, '_');
        }
        self.unique(name)
    }

    pub fn upper(&mut self, name: &str) -> String {
        let mut name = ascii(name);
        name[..1].make_ascii_uppercase();
        if !name.starts_with(|c: char| c.is_ascii_uppercase()) {
            name.insert(0, 'T');
        }
        // Any name in capitals may be a macro of some header.
        if !name.contains(|c: char| c.is_ascii_lowercase()) {
            name.push('_');
        }
        self.unique(name)
    }

    fn unique(&mut self, name: String) -> String {
        let reserved = RESERVED.split_whitespace().any(|word| word == name);
        let first = if reserved { format!("{name}_") } else { name.clone() };
        let numbered = (2..).map(|number| format!("{}_{number}", name.trim_end_matches('_')));
        let free = [first].into_iter().chain(numbered).find(|each| !self.0.contains(each));
        let free = free.unwrap_or(name);
        self.0.insert(free.clone());
        free
    }
}

/// The name's letters and digits, with single underscores between them.
fn ascii(name: &str) -> String {
    let words: Vec<_> =
        name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    if words.is_empty() { "x".to_owned() } else { words.join("_") }
}
