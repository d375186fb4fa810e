//! What a random program may name at one point, and the dice that choose from it.

use fastrand::Rng;

/// A Rust type, by name.
pub type Type = &'static str;

pub const INTEGERS: [Type; 9] = ["u8", "i8", "u16", "i16", "u32", "i32", "u64", "i64", "usize"];

/// Few, so that they often shadow each other.
const NAMES: [&str; 4] = ["a", "b", "int", "t0"];

#[derive(Clone)]
pub struct Local {
    pub name: &'static str,
    pub ty: Type,
    pub mutable: bool,
}

pub struct Scope {
    pub rng: Rng,
    /// Innermost last.
    pub locals: Vec<Local>,
    /// How many loops enclose this point; they are labelled `'l0`, `'l1` and so on.
    pub loops: usize,
    /// Inside a closure, where a write could clash with what its iterator borrows.
    pub read_only: bool,
    pub indent: usize,
    doubles: bool,
}

impl Scope {
    pub fn new(seed: u64, doubles: bool) -> Self {
        let rng = Rng::with_seed(seed);
        Self { rng, locals: Vec::new(), loops: 0, read_only: false, indent: 2, doubles }
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    pub fn integer_type(&mut self) -> Type {
        self.pick(&INTEGERS)
    }

    pub fn number_type(&mut self) -> Type {
        match self.rng.u8(..8) {
            0 if self.doubles => "f64",
            0 | 1 => "f32",
            _ => self.integer_type(),
        }
    }

    pub fn any_type(&mut self) -> Type {
        if self.rng.u8(..10) == 0 { "bool" } else { self.number_type() }
    }

    /// Declares a variable, which lasts until the enclosing [`Self::nested`] ends.
    pub fn declare(&mut self, ty: Type, mutable: bool) -> &'static str {
        let name = self.pick(&NAMES);
        self.locals.retain(|local| local.name != name);
        self.locals.push(Local { name, ty, mutable });
        name
    }

    pub fn nested<T>(&mut self, inner: impl FnOnce(&mut Self) -> T) -> T {
        let outer = (self.locals.clone(), self.loops, self.read_only, self.indent);
        let result = inner(self);
        (self.locals, self.loops, self.read_only, self.indent) = outer;
        result
    }

    /// A variable or field of type `ty`. `Values` has no `f64`, so there may be none.
    pub fn place(&mut self, ty: Type, to_write: bool) -> Option<String> {
        let fits = |local: &&Local| local.ty == ty && (local.mutable || !to_write);
        let names: Vec<_> = self.locals.iter().filter(fits).map(|local| local.name).collect();
        if !names.is_empty() && (ty == "f64" || self.rng.u8(..4) > 0) {
            return Some(self.pick(&names).to_owned());
        }
        let owner = self.pick(&["v", "v", "self.kept"]);
        (ty != "f64").then(|| format!("{owner}.{ty}"))
    }
}
