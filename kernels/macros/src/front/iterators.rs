//! The iterators that a device runs, which are told by their syntax.
//!
//! A device computes an iterator's length, and then its element at each position.

use syn::visit::{self, Visit};
use syn::{Block, Expr, ExprMethodCall};

use super::tags::Tag;
use super::{bare, refuse};

/// The methods that start an iterator, and how many arguments each takes.
const SOURCES: [(&str, usize); 9] = [
    ("iter", 0),
    ("iter_mut", 0),
    ("into_iter", 0),
    ("bytes", 0),
    ("chunks", 1),
    ("chunks_mut", 1),
    ("chunks_exact", 1),
    ("chunks_exact_mut", 1),
    ("windows", 1),
];
const ADAPTORS: &str =
    "enumerate zip rev step_by skip take copied cloned map filter filter_map take_while";
/// After these, an element's position is not known.
const FILTERS: &str = "filter filter_map take_while";
const CONSUMERS: &str = "sum product fold reduce count min max min_by max_by min_by_key max_by_key for_each \
                         any all position find";

fn among(list: &str, name: &str) -> bool {
    list.split(' ').any(|known| known == name)
}

/// What a method call is, given that its receiver is already tagged.
pub fn classify(call: &ExprMethodCall) -> syn::Result<Option<Tag>> {
    let name = call.method.to_string();
    if !Tag::Iterator.is_on(&call.receiver) {
        return Ok(SOURCES.contains(&(&name, call.args.len())).then_some(Tag::Iterator));
    }
    let zipped = call.args.first().filter(|_| name == "zip");
    if among("enumerate zip step_by skip take", &name)
        && (follows(&call.receiver, FILTERS) || zipped.is_some_and(|with| follows(with, FILTERS)))
    {
        let advice = format!("on a device, write `{name}` before `filter`, or use `if` in a loop");
        refuse(&call.method, &advice)
    } else if among("step_by skip", &name) && follows(&call.receiver, "map") {
        refuse(&call.method, &format!("on a device, write `{name}` before `map`"))
    } else if among(ADAPTORS, &name) || name == "into_iter" {
        Ok(Some(Tag::Iterator))
    } else if among(CONSUMERS, &name) {
        Ok(Some(Tag::Consumer))
    } else if name == "contains" && matches!(bare(&call.receiver), Expr::Range(_)) {
        Ok(None)
    } else if name == "collect" {
        let advice = "a device has no heap to `collect` into: push onto a `FixedVec` in a `for` \
                      loop, or write `std::array::from_fn`";
        refuse(&call.method, advice)
    } else {
        let all = format!("{ADAPTORS} {CONSUMERS}").replace(' ', ", ");
        let advice =
            format!("a device has no `{name}` for iterators: write a `for` loop, or use {all}");
        refuse(&call.method, &advice)
    }
}

fn follows(chain: &Expr, adaptors: &str) -> bool {
    matches!(bare(chain), Expr::MethodCall(call) if Tag::Iterator.is_in(&call.attrs)
        && (among(adaptors, &call.method.to_string()) || follows(&call.receiver, adaptors)))
}

/// Whether an iterator's method pays the loop budget at each call of its closure.
pub fn pays_in_closure(call: &ExprMethodCall) -> bool {
    Tag::Iterator.is_on(&call.receiver)
        && among("filter filter_map take_while any all position find", &call.method.to_string())
}

/// Whether a `for` loop may end before its iterator does, and so pays round by round.
pub fn may_end_early(body: &Block) -> bool {
    struct Exits(bool);

    impl Visit<'_> for Exits {
        fn visit_expr(&mut self, expr: &Expr) {
            self.0 |= matches!(expr, Expr::Break(_) | Expr::Return(_) | Expr::Try(_))
                || matches!(expr, Expr::Continue(to) if to.label.is_some());
            visit::visit_expr(self, expr);
        }
    }

    let mut exits = Exits(false);
    exits.visit_block(body);
    exits.0
}
