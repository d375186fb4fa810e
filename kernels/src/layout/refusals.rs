//! What a device cannot do with a type.
//!
//! A device copies and compares field by field, as the standard derives do, or calls a comparison
//! that is marked `#[device]`. Any other `impl` is code that no macro has seen. The derive records
//! those here, and a device function that would need one fails to compile.

/// Something that a device function does with a value.
#[derive(Clone, Copy)]
pub enum Use {
    /// Having one at all, which lets rustc call `Deref` and `Drop` where no call is written.
    Hold,
    /// `clone`, and the methods that call it.
    Clone,
    /// `==`, and the methods that call it.
    PartialEq,
    /// `<` and its kin.
    PartialOrd,
    /// The least and the greatest.
    Ord,
}

/// For each [`Use`] of a type that a device lacks, what to tell the user.
#[derive(Clone, Copy)]
pub struct Refusals([Option<&'static str>; Use::Ord as usize + 1]);

impl Refusals {
    /// A type that is fit for every use.
    pub const NONE: Self = Self([None; _]);

    /// Those of a type that is made of `parts`, and hands each use on to them.
    pub const fn of(mut parts: &[Self]) -> Self {
        let mut all = Self::NONE;
        while let [part, rest @ ..] = parts {
            let mut index = 0;
            while index < all.0.len() {
                if all.0[index].is_none() {
                    all.0[index] = part.0[index];
                }
                index += 1;
            }
            parts = rest;
        }
        all
    }

    /// The same, but with a use that the type does not hand on: it is `allowed`, or refused.
    pub const fn with(mut self, what: Use, allowed: bool, refusal: &'static str) -> Self {
        self.0[what as usize] = if allowed { None } else { Some(refusal) };
        self
    }

    /// The same, but refusing to hold a value if `refused`.
    pub const fn never_if(self, refused: bool, refusal: &'static str) -> Self {
        if refused && self.0[Use::Hold as usize].is_none() {
            return self.with(Use::Hold, false, refusal);
        }
        self
    }

    /// Panics if this use is refused, which in a constant is a compile error.
    #[track_caller]
    pub const fn check(self, what: Use) {
        if let Some(refusal) = self.0[what as usize] {
            panic!("{}", refusal);
        }
    }
}
