//! The functions by which the outside calls a handler, a helper or a kernel.

use std::fmt::Write;

use super::printer::{Printer, Signature};
use super::types::field_name;
use super::unit::Unlinked;
use super::{CudaHandler, Export, Linker, Printed, Target};
use crate::ir::Type;
use crate::kernel::{CudaKernel, KernelFn, ParameterKind};
use crate::syntax::Resolved;

impl Printer {
    pub fn handler(
        &mut self,
        method: Resolved,
        budget: u64,
        linker: &mut dyn Linker,
    ) -> Printed<CudaHandler> {
        let (signature, types, notes) = self.add_method(method, linker)?;
        self.turn_entry((&signature, &types, notes), &[0], budget)
    }

    /// For a function whose parameters at the places `grains` are grains.
    pub fn transaction(
        &mut self,
        function: Resolved,
        grains: &[usize],
        budget: u64,
        linker: &mut dyn Linker,
    ) -> Printed<CudaHandler> {
        let (signature, types) = self.add(function, linker)?;
        self.turn_entry((&signature, &types, None), grains, budget)
    }

    fn turn_entry(
        &mut self,
        (signature, types, notes): (&Signature, &[Type], Option<usize>),
        grains: &[usize],
        budget: u64,
    ) -> Printed<CudaHandler> {
        let (reply, parameters) = types.split_last().expect("the result is the last type");
        let name_of =
            |grain: usize| if grain == 0 { "self".to_owned() } else { format!("grain{grain}") };
        let referent = |ty: &Type| if let Type::Ref(to) = ty { (**to).clone() } else { ty.clone() };
        let others = (0..parameters.len()).filter(|place| !grains.contains(place));
        let parts: Vec<Type> = others
            .map(|place| referent(&parameters[place]))
            .filter(|ty| *ty != Type::Turn)
            .collect();
        let argument = match &parts[..] {
            [only] => only.clone(),
            _ => Type::tuple(parts.clone()),
        };
        let (mut passed, mut part) = (Vec::new(), 0);
        for (place, parameter) in parameters.iter().enumerate() {
            if let Some(grain) = grains.iter().position(|&it| it == place) {
                passed.push(format!("&{}", name_of(grain)));
                continue;
            }
            if referent(parameter) == Type::Turn {
                passed.push("&turn".to_owned());
                continue;
            }
            let place = match &parts[..] {
                [_] => "argument".to_owned(),
                _ => format!("argument.{}", field_name(&argument, part)),
            };
            passed.push(match (parameter, parts[part].is_empty()) {
                (Type::Ref(_), true) => "nullptr".to_owned(),
                (Type::Ref(_), false) => format!("({})&{place}", self.ty(parameter)?),
                (_, true) => "Unit{}".to_owned(),
                (Type::Bool, _) => format!("{place} != 0"),
                (_, false) => place,
            });
            part += 1;
        }

        let mut declared =
            Vec::from_iter((self.target == Target::Cuda).then(|| "::wg::Turn& turn".to_owned()));
        let mut states = Vec::new();
        for (grain, &place) in grains.iter().enumerate() {
            let state = referent(&parameters[place]);
            let name = self.ty(&state)?;
            declared.push(format!("{} {}", self.target.pointer(&name, '&'), name_of(grain)));
            states.push(self.qualified(&state)?);
        }
        let name = format!("const {}", self.ty(&argument)?);
        declared.push(format!("{} argument", self.target.pointer(&name, '&')));
        let context = format!("{budget}u{}", notes.map_or("", |_| ", false, &turn"));
        Ok(CudaHandler {
            function: self.entry(signature, &context, declared, passed, reply)?,
            notes,
            state: states.remove(0),
            other_states: states,
            argument: self.qualified(&argument)?,
            reply: self.qualified(reply)?,
        })
    }

    pub fn export(
        &mut self,
        function: Resolved,
        budget: u64,
        linker: &mut dyn Linker,
    ) -> Printed<Export> {
        let (signature, mut types) = self.add(function, linker)?;
        let result = types.pop().unwrap_or(Type::Bool);
        let passed: Vec<_> = (0..types.len()).map(|index| format!("_{index}")).collect();
        let declared =
            types.iter().zip(&passed).map(|(ty, name)| Ok(format!("{} {name}", self.ty(ty)?)));
        let declared = declared.collect::<Printed<_>>()?;
        Ok(Export {
            function: self.entry(&signature, &format!("{budget}u"), declared, passed, &result)?,
            parameters: types.iter().map(|ty| self.qualified(ty)).collect::<Printed<_>>()?,
            result: self.qualified(&result)?,
        })
    }

    /// Prints a function that returns a fault's code, whether or not `inner` can fail.
    fn entry(
        &mut self,
        inner: &Signature,
        context: &str,
        mut declared: Vec<String>,
        mut passed: Vec<String>,
        result: &Type,
    ) -> Printed {
        let (name, gives) = (self.names.lower(&format!("run_{}", inner.name)), !result.is_empty());
        let result = self.ty(result)?;
        declared.push(format!("{} out", self.target.pointer(&result, '&')));
        let mut body = String::new();
        if inner.context {
            body = format!("  Context cx = {{{context}}};\n");
            passed.insert(0, "cx".to_owned());
        }
        passed.extend((inner.fails && gives).then(|| "out".to_owned()));
        let call = format!("warpgrain::{}({})", inner.name, passed.join(", "));
        body += &match (inner.fails, gives) {
            (true, _) => format!("  return {call};\n"),
            (false, true) => format!("  out = {call};\n  return 0;\n"),
            (false, false) => format!("  {call};\n  return 0;\n"),
        };
        let (qualifier, declared) = (self.target.function(), declared.join(", "));
        let _ = writeln!(self.function_text, "{qualifier} u32 {name}({declared}) {{\n{body}}}\n");
        Ok(format!("warpgrain::{name}"))
    }

    /// A type's name outside the namespace.
    fn qualified(&mut self, ty: &Type) -> Printed {
        let name = self.ty(ty)?;
        Ok(match ty {
            _ if ty.is_empty() => format!("warpgrain::{name}"),
            Type::Turn => name,
            Type::Array(element, length) => {
                format!("warpgrain::Array<{}, {length}>", self.qualified(element)?)
            }
            Type::Slice(element) => format!("warpgrain::Slice<{}>", self.qualified(element)?),
            Type::Ref(to) if matches!(**to, Type::Slice(_)) => self.qualified(to)?,
            Type::Ref(to) => {
                let to = self.qualified(to)?;
                self.target.pointer(&to, '*')
            }
            _ => format!("warpgrain::{name}"),
        })
    }
}

/// A unit with one `__global__` function.
pub(crate) fn kernel(kernel: &KernelFn) -> Printed<CudaKernel> {
    let mut printer = Printer::new(Target::Cuda);
    let export = printer.export((kernel.source)(), kernel.budget, &mut Unlinked)?;
    let (mut declared, mut passed) = (String::new(), String::new());
    for (index, (parameter, ty)) in
        kernel.parameters().iter().zip(&export.parameters[1..]).enumerate()
    {
        let (element, name) = (printer.qualified(&(parameter.ty.layout)())?, format!("p{index}"));
        let buffer = format!("{element}* __restrict__ {name}");
        let sized = format!("{buffer}, warpgrain::u64 n{index}");
        let at =
            format!("({element}*)__builtin_assume_aligned({name}, {})", parameter.buffer_align());
        let (declaration, argument) = match parameter.kind {
            ParameterKind::Value => (format!("{element} {name}"), name),
            ParameterKind::Input => (sized, format!("{ty}{{{at}, n{index}}}")),
            ParameterKind::Element => (buffer, format!("{at} + index")),
            ParameterKind::Chunk => (sized, format!("{ty}{{{at} + index * n{index}, n{index}}}")),
        };
        let _ = write!(declared, ",\n    {declaration}");
        let _ = write!(passed, "{argument}, ");
    }
    let entry = printer.names.lower(&format!("{}_kernel", kernel.name));
    let (source, faults) = printer.finish();
    let launch = include_str!("prelude/kernel.cu")
        .replace("CODE_BITS", &CudaKernel::CODE_BITS.to_string())
        .replacen("CALL(index, ", &format!("{}(index, {passed}", export.function), 1)
        .replacen("ENTRY(", &format!("{entry}("), 1)
        .replacen("/* parameters */", &declared, 1);
    Ok(CudaKernel { source: format!("{source}\n{launch}"), entry, faults })
}
