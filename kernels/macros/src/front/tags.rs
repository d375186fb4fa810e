//! What normalising has found out about an expression, left on it as an attribute.

use syn::visit_mut::VisitMut;
use syn::{Attribute, Expr, parse_quote};

/// What an expression is, where its syntax does not say.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tag {
    /// A variable that holds a value.
    Local,
    /// A variable that names a closure.
    Closure,
    /// An iterator: a variable that names one, or a method call that gives one.
    Iterator,
    /// A method call that runs an iterator.
    Consumer,
    /// An `unwrap_or` that was written as `unwrap_or_default`.
    Defaulted,
}

impl Tag {
    pub fn attribute(self) -> Attribute {
        let name = quote::format_ident!("{self:?}");
        parse_quote!(#[__tag::#name])
    }

    pub fn is_in(self, attributes: &[Attribute]) -> bool {
        let name = format!("{self:?}");
        attributes.iter().any(|tag| is_tag(tag) && tag.path().segments[1].ident == name)
    }

    pub fn is_on(self, expr: &Expr) -> bool {
        match super::bare(expr) {
            Expr::Path(path) => self.is_in(&path.attrs),
            Expr::MethodCall(call) => self.is_in(&call.attrs),
            Expr::Range(_) => self == Self::Iterator,
            Expr::Closure(_) => self == Self::Closure,
            _ => false,
        }
    }
}

fn is_tag(attribute: &Attribute) -> bool {
    attribute.path().segments[0].ident == "__tag"
}

/// Takes the tags off.
pub struct Untag;

impl VisitMut for Untag {
    fn visit_attributes_mut(&mut self, attributes: &mut Vec<Attribute>) {
        attributes.retain(|attribute| !is_tag(attribute));
    }
}

/// An expression as its user wrote it.
pub fn untagged(expr: &Expr) -> Expr {
    let mut plain = expr.clone();
    Untag.visit_expr_mut(&mut plain);
    plain
}
