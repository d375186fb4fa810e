//! The state of one unit, and the layout of its source.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;

use super::constants::Constants;
use super::names::Names;
use super::statements::Body;
use super::{Printed, Target, Untranslatable, prelude};
use crate::grain::Fault;
use crate::ir::{Function, Type, with_notes};
use crate::lower::{Linker, Lowered};
use crate::syntax::Resolved;

/// How a printed function is called.
#[derive(Clone)]
pub struct Signature {
    pub name: String,
    /// Whether it returns a fault's code, and gives its result through a last parameter.
    pub fails: bool,
    /// Whether it takes the `Context` first.
    pub context: bool,
}

pub struct Printer {
    pub target: Target,
    lowered: Lowered,
    pub names: Names,
    pub types: HashMap<Type, String>,
    pub type_text: String,
    /// The variants for which a constructor has been printed.
    pub constructors: HashMap<(Type, usize), String>,
    pub constants: Constants,
    /// The prelude's functions that are used.
    pub intrinsics: BTreeSet<String>,
    pub signatures: HashMap<usize, Signature>,
    pub function_text: String,
    /// The size of the smallest state whose handlers may take notes of their writes.
    pub notes_from: usize,
    /// Whether any does.
    takes_notes: bool,
}

impl Printer {
    pub fn new(target: Target) -> Self {
        let (lowered, names, types, type_text, constructors) = Default::default();
        let (constants, intrinsics, signatures, function_text) = Default::default();
        Self {
            target,
            lowered,
            names,
            types,
            type_text,
            constructors,
            constants,
            intrinsics,
            signatures,
            function_text,
            notes_from: usize::MAX,
            takes_notes: false,
        }
    }

    /// Lowers and prints a function and all that it calls. Gives its types, with the result last.
    pub fn add(
        &mut self,
        function: Resolved,
        linker: &mut dyn Linker,
    ) -> Printed<(Signature, Vec<Type>)> {
        let number = self.lowered.add(function, linker)?;
        self.print(number)
    }

    /// The same for a grain's method, and the most words that it notes, if it takes notes.
    pub fn add_method(
        &mut self,
        method: Resolved,
        linker: &mut dyn Linker,
    ) -> Printed<(Signature, Vec<Type>, Option<usize>)> {
        let number = self.lowered.add(method, linker)?;
        let functions = &mut self.lowered.program.functions;
        let state = &functions[number].locals[0].ty;
        let is_large = matches!(state, Type::Ref(state) if state.size() >= self.notes_from);
        let noting = is_large.then(|| with_notes(functions, number, [0].into())).flatten();
        self.takes_notes |= noting.is_some();
        let (signature, types) = self.print(noting.map_or(number, |(number, _)| number))?;
        Ok((signature, types, noting.map(|(_, words)| words)))
    }

    fn print(&mut self, number: usize) -> Printed<(Signature, Vec<Type>)> {
        let functions = std::mem::take(&mut self.lowered.program.functions);
        let signature = self.function(&functions, number);
        let Function { locals, parameters, result, .. } = &functions[number];
        let types =
            locals[..*parameters].iter().map(|local| &local.ty).chain([result]).cloned().collect();
        self.lowered.program.functions = functions;
        Ok((signature?, types))
    }

    pub fn function(&mut self, all: &[Function], number: usize) -> Printed<Signature> {
        if let Some(signature) = self.signatures.get(&number) {
            return Ok(signature.clone());
        }
        let function = &all[number];
        let signature = Body::print(self, all, function).map_err(|Untranslatable(why)| {
            Untranslatable(if why.starts_with("in `") {
                why
            } else {
                format!("in `{}`: {why}", function.name)
            })
        })?;
        self.signatures.insert(number, signature.clone());
        Ok(signature)
    }

    pub fn finish(self) -> (String, Vec<Fault>) {
        let faults = self.lowered.program.faults;
        let mut source = prelude::text(self.target, &self.intrinsics);
        source += &self.type_text;
        source += &self.constants.text(self.target, self.takes_notes);
        source += &self.function_text;
        if !faults.is_empty() {
            source += "// The faults, by their codes:\n";
        }
        for (fault, code) in faults.iter().zip(1..) {
            // In quotes and escaped, no message can end the comment or continue it.
            let _ = writeln!(source, "// {code}: {:?}", fault.to_string());
        }
        (source + "}  // namespace warpgrain\n", faults)
    }
}
