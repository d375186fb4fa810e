//! Moves checks out of small branches.
//!
//! A GPU runs `if c { n += 1 }` without a jump, unless the addition's check stands inside it. Then
//! the threads of a warp part and wait for each other, in every round of a loop.

use crate::ir::{Op, Stmt};

/// A branch of more assignments is jumped over in any case.
const MOST_ASSIGNMENTS: usize = 4;

/// Turns `if c { if bad { fail }; … }` into `if c && bad { fail } else if c { … }`.
pub(super) fn lift_check(statement: &mut Stmt) {
    let Stmt::If(test, then, otherwise) = statement else { return };
    let [Stmt::If(bad, fail, passed), rest @ ..] = &then[..] else { return };
    // The value of a branch is an assignment too, also where it is `()`.
    let is_small = |block: &[Stmt]| {
        block.len() <= MOST_ASSIGNMENTS && block.iter().all(|each| matches!(each, Stmt::Assign(..)))
    };
    if let ([Stmt::Fail(fault)], []) = (&fail[..], &passed[..])
        && rest.iter().any(|each| matches!(each, Stmt::Assign(place, _) if !place.ty.is_empty()))
        && is_small(rest)
        && is_small(otherwise)
    {
        let (both, fail) = (test.clone().op(Op::And, bad.clone()), Stmt::Fail(*fault));
        let rest = Stmt::If(test.clone(), then.split_off(1), std::mem::take(otherwise));
        *statement = Stmt::If(both, vec![fail], vec![rest]);
    }
}
