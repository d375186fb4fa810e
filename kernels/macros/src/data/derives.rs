//! Finds the traits that a type derives beside `DeviceData`.
//!
//! Nothing in the language tells a derived `impl` from one written by hand, and rustc takes a
//! derive's own list, and those before it, off the item that it hands over. So these are read from
//! the source file.
//! A derive that is not found only leads to a refusal, never to another result.

use heck::ToSnakeCase;
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::visit::Visit;
use syn::{Attribute, DeriveInput, Path, Token};

type List = Punctuated<Path, Token![,]>;

/// The standard derives of the type, and whether all its lists could be read.
pub fn standard(input: &DeriveInput) -> (Vec<String>, bool) {
    let hidden = hidden_lists();
    let later = input.attrs.iter().filter_map(list_of);
    let mut helpers = Attributes(Vec::new());
    helpers.visit_derive_input(input);
    let name = |path: Path| {
        let (first, last) = (&path.segments.first()?.ident, &path.segments.last()?.ident);
        let (is_standard, name) =
            (first == last || first == "std" || first == "core", last.to_string());
        // `#[partial_eq(skip)]` belongs to another crate's derive of that name.
        (is_standard && !helpers.0.contains(&name.to_snake_case())).then_some(name)
    };
    let is_whole = hidden.is_some();
    (hidden.into_iter().flatten().chain(later).flatten().filter_map(name).collect(), is_whole)
}

fn list_of(attribute: &Attribute) -> Option<List> {
    let derive = Some(attribute).filter(|it| it.path().is_ident("derive"))?;
    derive.parse_args_with(List::parse_terminated).ok()
}

/// The list that names this derive, and those before it.
fn hidden_lists() -> Option<Vec<List>> {
    let here = proc_macro::Span::call_site();
    let text = std::fs::read_to_string(here.local_file()?).ok()?;
    let text = text.trim_start_matches('\u{feff}');
    let line: usize =
        text.split_inclusive('\n').take(here.line().checked_sub(1)?).map(str::len).sum();
    let (column, _) = text[line..].char_indices().nth(here.column().checked_sub(1)?)?;
    let (before, after) = text.split_at(line + column);
    let ((head, earlier), (later, _)) = (before.rsplit_once('(')?, after.split_once(')')?);
    let head = head.trim_end().strip_suffix("derive")?;
    if !after.starts_with(&here.source_text()?) {
        return None;
    }
    let own = List::parse_terminated.parse_str(&format!("{earlier}{later}")).ok()?;
    let above = head.strip_suffix("#[").map(attributes_above).unwrap_or_default();
    Some(above.iter().filter_map(list_of).chain([own]).collect())
}

/// The attributes at the end of `text` that start their lines, up to the first line of anything else.
fn attributes_above(text: &str) -> Vec<Attribute> {
    let (mut found, mut lines) = (Vec::new(), String::new());
    for line in text.lines().rev().map(str::trim).filter(|line| !line.starts_with("//")) {
        lines = format!("{line}\n{lines}");
        if line.starts_with("#[") {
            let Ok(attributes) = Attribute::parse_outer.parse_str(&lines) else { break };
            found.extend(attributes);
            lines.clear();
        } else if line.contains([';', '{', '}']) {
            break;
        }
    }
    found
}

/// The names of all the attributes in an item.
struct Attributes(Vec<String>);

impl Visit<'_> for Attributes {
    fn visit_attribute(&mut self, attribute: &Attribute) {
        self.0.extend(attribute.path().get_ident().map(ToString::to_string));
    }
}
