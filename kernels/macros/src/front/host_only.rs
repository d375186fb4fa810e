//! Refuses the well-known functions that ask the operating system, and names a device's way.

use syn::{Expr, ExprCall};

use super::{bare, refuse};

const RANDOM: &str = "a device has no global random generator: keep a `warpgrain::Rng` in the \
                      state, and call `below(10)` or `next_f32()` on it";
const CLOCK: &str = "a device cannot ask the system for the time: take a `turn: &mut Turn`, and \
                     call `turn.now()`";
const ID: &str = "a device cannot ask the system for an id: take a `turn: &mut Turn`, and call \
                  `turn.new_key()`";

/// Only a call without values is refused, since a device function of such a name would need a seed.
pub fn check(call: &ExprCall) -> syn::Result<()> {
    let Expr::Path(function) = bare(&call.func) else { return Ok(()) };
    if !call.args.iter().all(|argument| matches!(bare(argument), Expr::Range(_))) {
        return Ok(());
    }
    let names = Vec::from_iter(function.path.segments.iter().map(|each| each.ident.to_string()));
    match Vec::from_iter(names.iter().map(String::as_str))[..] {
        ["fastrand" | "getrandom", _, ..]
        | ["rand", "random" | "random_range" | "rng" | "thread_rng"] => refuse(function, RANDOM),
        [.., "Instant" | "SystemTime" | "Utc" | "Local", "now"] => refuse(function, CLOCK),
        [.., "Uuid", "new_v4" | "now_v7"] => refuse(function, ID),
        _ => Ok(()),
    }
}
