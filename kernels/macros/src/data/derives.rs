//! Finds the traits that a type derives beside `DeviceData`.
//!
//! Nothing in the language tells a derived `impl` from one written by hand, and rustc takes a
//! derive's own list off the item that it hands over. So that list is read from the source file.
//! A derive that is not found only leads to a refusal, never to another result.

use heck::ToSnakeCase;
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::visit::Visit;
use syn::{Attribute, DeriveInput, Path, Token};

type List = Punctuated<Path, Token![,]>;

/// The standard derives in the list that names this one, and in the lists after it.
pub fn standard(input: &DeriveInput) -> Vec<String> {
    let later = input.attrs.iter().filter(|attribute| attribute.path().is_ident("derive"));
    let later = later.filter_map(|list| list.parse_args_with(List::parse_terminated).ok());
    let mut helpers = Attributes(Vec::new());
    helpers.visit_derive_input(input);
    let name = |path: Path| {
        let (first, last) = (&path.segments.first()?.ident, &path.segments.last()?.ident);
        let (is_standard, name) =
            (first == last || first == "std" || first == "core", last.to_string());
        // `#[partial_eq(skip)]` belongs to another crate's derive of that name.
        (is_standard && !helpers.0.contains(&name.to_snake_case())).then_some(name)
    };
    own_list().into_iter().chain(later).flatten().filter_map(name).collect()
}

fn own_list() -> Option<List> {
    let here = proc_macro::Span::call_site();
    let text = std::fs::read_to_string(here.local_file()?).ok()?;
    let text = text.trim_start_matches('\u{feff}');
    let line: usize =
        text.split_inclusive('\n').take(here.line().checked_sub(1)?).map(str::len).sum();
    let (column, _) = text[line..].char_indices().nth(here.column().checked_sub(1)?)?;
    let (before, after) = text.split_at(line + column);
    let ((head, earlier), (later, _)) = (before.rsplit_once('(')?, after.split_once(')')?);
    if !head.trim_end().ends_with("derive") || !after.starts_with(&here.source_text()?) {
        return None;
    }
    List::parse_terminated.parse_str(&format!("{earlier}{later}")).ok()
}

/// The names of all the attributes in an item.
struct Attributes(Vec<String>);

impl Visit<'_> for Attributes {
    fn visit_attribute(&mut self, attribute: &Attribute) {
        self.0.extend(attribute.path().get_ident().map(ToString::to_string));
    }
}
