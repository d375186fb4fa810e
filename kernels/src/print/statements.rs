//! Functions and their statements.
//!
//! Metal has no `goto`, so a jump out of several loops sets a flag, which each of them tests.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::ops::Range;

use super::names::Names;
use super::printer::{Printer, Signature};
use super::{Printed, Target, Untranslatable};
use crate::ir::{Block, Code, Function, Kind, Stmt, Type, Value, loop_cost, words_of};
use crate::key::KeyParts;

/// The known costs for which a loop is worth printing twice. Below them it has few checks, and
/// above them it is meant to end early.
const DOUBLED_ROUNDS: Range<i128> = 64..1 << 40;

/// In a loop of more statements, the checks count for little.
const DOUBLED_STATEMENTS: usize = 200;

/// One function while it is printed.
pub struct Body<'a> {
    pub printer: &'a mut Printer,
    all: &'a [Function],
    function: &'a Function,
    names: Names,
    /// Each local's name, once it is declared.
    pub locals: Vec<String>,
    /// The locals that count a loop's rounds from zero.
    pub counters: BTreeSet<usize>,
    /// Whether the function needs the `Context`.
    pub context: bool,
    fails: bool,
    /// Whether this is inside a loop that is printed twice.
    doubled: bool,
    text: String,
    depth: usize,
    /// The loops and scopes around the statement being printed, innermost last.
    labels: Vec<usize>,
    /// The jumps that are on their way out: `break` or `continue`, and the label.
    jumps: BTreeSet<(usize, &'static str)>,
}

impl<'a> Body<'a> {
    /// Prints `function` after those that it calls.
    pub fn print(
        printer: &'a mut Printer,
        all: &'a [Function],
        function: &'a Function,
    ) -> Printed<Signature> {
        let mut fails = false;
        if let Code::Block(block) = &function.code {
            for statement in block.iter().flat_map(Stmt::flattened) {
                fails |= match statement {
                    Stmt::Call { function, .. } => printer.function(all, *function)?.fails,
                    other => matches!(other, Stmt::Fail(_) | Stmt::Charge(..)),
                };
            }
        }
        let name = printer.names.lower(&function.name);
        // CUDA C names its parameters as they are, and calls nothing of the unit.
        let names = if let Code::Cuda(_) = function.code {
            Names::default()
        } else {
            printer.names.clone()
        };
        let (locals, (text, labels, jumps)) =
            (vec![String::new(); function.locals.len()], Default::default());
        let body = Self {
            printer,
            all,
            function,
            names,
            locals,
            counters: BTreeSet::new(),
            context: false,
            fails,
            doubled: false,
            text,
            depth: 1,
            labels,
            jumps,
        };
        body.definition(name)
    }

    fn definition(mut self, name: String) -> Printed<Signature> {
        let (function, target) = (self.function, self.printer.target);
        let mut parameters = (0..function.parameters)
            .map(|local| self.declare(local))
            .collect::<Printed<Vec<_>>>()?;
        let result = self.printer.ty(&function.result)?;
        match &function.code {
            Code::Cuda(_) if target == Target::Msl => {
                return Err(Untranslatable(
                    "Metal cannot run a body in CUDA C: write it in Rust".into(),
                ));
            }
            // On a line of its own, a closing brace is safe from a comment at the end of the text.
            Code::Cuda(text) => self.line(text.trim()),
            Code::Block(block) => self.code(block)?,
        }
        let Self { context, fails, text, .. } = self;
        if context {
            parameters.insert(0, format!("{} cx", target.pointer("Context", '&')));
        }
        let gives = !function.result.is_empty();
        parameters
            .extend((fails && gives).then(|| format!("{} out", target.pointer(&result, '&'))));
        let returns = if fails {
            "u32"
        } else if gives {
            &result
        } else {
            "void"
        };
        let (qualifier, parameters) = (target.function(), parameters.join(", "));
        let _ = writeln!(
            self.printer.function_text,
            "{qualifier} {returns} {name}({parameters}) {{\n{text}}}\n"
        );
        Ok(Signature { name, fails, context })
    }

    fn code(&mut self, block: &Block) -> Printed<()> {
        for (number, local) in
            self.function.locals.iter().enumerate().skip(self.function.parameters)
        {
            if local.hoisted && !local.ty.is_empty() {
                let declaration = self.declare(number)?;
                self.line(&format!("{declaration};"));
            }
        }
        block.iter().try_for_each(|statement| self.statement(statement))?;
        if !matches!(block.last(), Some(Stmt::Return(_) | Stmt::Fail(_))) {
            // Control cannot get here, but C++ cannot always see that.
            let gives = self.fails || !self.function.result.is_empty();
            self.line(if gives { "return {};" } else { "return;" });
        }
        Ok(())
    }

    fn line(&mut self, text: &str) {
        let _ = writeln!(self.text, "{:1$}{text}", "", 2 * self.depth);
    }

    /// `Type name`.
    fn declare(&mut self, number: usize) -> Printed {
        let local = &self.function.locals[number];
        self.locals[number] = self.names.lower(local.name);
        Ok(format!("{} {}", self.printer.ty(&local.ty)?, self.locals[number]))
    }

    /// What to assign a local's first value to.
    fn fresh(&mut self, number: usize) -> Printed {
        if self.function.locals[number].hoisted {
            Ok(self.locals[number].clone())
        } else {
            self.declare(number)
        }
    }

    fn statement(&mut self, statement: &Stmt) -> Printed<()> {
        let is_empty = |local: &usize| self.function.locals[*local].ty.is_empty();
        let line = match statement {
            Stmt::Let(local, _) if is_empty(local) => return Ok(()),
            Stmt::Let(local, None) if self.function.locals[*local].hoisted => return Ok(()),
            Stmt::Let(local, None) => format!("{};", self.declare(*local)?),
            Stmt::Let(local, Some(value)) => {
                if matches!(*value.kind, Kind::Local(from) if self.counters.contains(&from))
                    && !self.function.locals[*local].mutable
                {
                    self.counters.insert(*local);
                }
                let value = self.value(value)?;
                format!("{} = {value};", self.fresh(*local)?)
            }
            Stmt::Assign(place, _) if place.ty.is_empty() => return Ok(()),
            Stmt::Assign(place, value) => {
                format!("{} = {};", self.place(place, false)?, self.value(value)?)
            }
            Stmt::Note(place) => {
                self.context = true;
                let (bytes, words) = (place.ty.size(), words_of(&place.ty));
                format!("cx.turn->undo.note<{bytes}, {words}>({});", self.value(&place.address())?)
            }
            Stmt::Call { function, arguments, result } => {
                self.call(*function, arguments, *result)?
            }
            Stmt::If(test, then, otherwise) => return self.branch("", test, then, otherwise),
            Stmt::Loop { label, counter: None, body } => {
                return self.breakable(*label, "for (;;) {", body, "}");
            }
            Stmt::Loop { label, counter: Some(counter), body } => {
                return self.counted(*label, counter, body);
            }
            Stmt::Scope { label, body } => {
                return self.breakable(*label, "do {", body, "} while (false);");
            }
            Stmt::Break(label) => self.jump(*label, "break"),
            Stmt::Continue(label) => self.jump(*label, "continue"),
            Stmt::Return(value) if value.ty.is_empty() => {
                if self.fails { "return 0;" } else { "return;" }.to_owned()
            }
            Stmt::Return(value) if self.fails => {
                let value = self.value(value)?;
                self.line(&format!("out = {value};"));
                "return 0;".to_owned()
            }
            Stmt::Return(value) => format!("return {};", self.value(value)?),
            Stmt::Fail(fault) => format!("return {};", fault + 1),
            Stmt::Charge(rounds, fault) => {
                self.context = true;
                let (spend, rounds) = (self.intrinsic("spend"), self.index(rounds)?);
                let covered = if self.printer.target == Target::Cuda { ", cx.covered" } else { "" };
                format!("if (!{spend}(cx.budget, {rounds}{covered})) return {};", fault + 1)
            }
            Stmt::Send { turn, to, key, message } => {
                let (to, sent) = match to.ty.fields() {
                    [_, sent] => (to.clone().field(0), sent.ty.element()),
                    _ => (to.clone(), &key.ty),
                };
                let sizes = format!("{}, {}", sent.size(), message.ty.size());
                let (key, message) = (self.key(key, sent)?, self.aligned("message", message)?);
                format!(
                    "{}->send<{sizes}>({}, &{key}, &{message});",
                    self.operand(turn)?,
                    self.value(&to)?
                )
            }
        };
        self.line(&line);
        Ok(())
    }

    /// Checks of the budget keep NVRTC from unrolling a loop, and cost as much as a small body. So
    /// such a loop gets a second copy without them, for when the budget covers all of it.
    fn counted(&mut self, label: usize, counter: &(usize, Value), body: &Block) -> Printed<()> {
        let may_double = self.printer.target == Target::Cuda && !self.doubled;
        let cost = may_double.then(|| loop_cost(self.all, self.function, counter, body)).flatten();
        let cost = cost.filter(|cost| {
            cost.statements <= DOUBLED_STATEMENTS
                && cost.rounds.known().is_none_or(|rounds| DOUBLED_ROUNDS.contains(&rounds))
        });
        let Some(cost) = cost else {
            self.counters.insert(counter.0);
            let (count, declared) = (self.index(&counter.1)?, self.declare(counter.0)?);
            let name = &self.locals[counter.0];
            let head = format!("for ({declared} = 0; {name} < {count}; ++{name}) {{");
            return self.breakable(label, &head, body, "}");
        };
        let (rounds, cover) = (self.index(&cost.rounds)?, self.intrinsic("Cover"));
        self.line(&format!("if (cx.covered || cx.budget > {rounds}) {{"));
        self.line(&format!("  {cover} _cover(cx.covered);"));
        for tail in ["} else {", "}"] {
            (self.doubled, self.depth) = (true, self.depth + 1);
            self.counted(label, counter, body)?;
            (self.doubled, self.depth) = (false, self.depth - 1);
            self.line(tail);
        }
        Ok(())
    }

    /// A key as the type that is `sent`, with zeros for padding: the runtime compares whole bytes.
    pub fn key(&mut self, key: &Value, sent: &Type) -> Printed {
        let (from, to) = (KeyParts::of(&key.ty), KeyParts::of(sent));
        let given = self.aligned("key", key)?;
        if from == to && to.filled() == sent.size() {
            return Ok(given);
        }
        let name = self.names.lower("sent");
        self.line(&format!("alignas(8) u8 {name}[{}] = {{}};", sent.size()));
        for (from, to) in from.0.iter().zip(&to.0) {
            let (size, room) = (from.bytes.len(), to.bytes.len());
            if size > room {
                return Err(Untranslatable(format!(
                    "a turn gives a `FixedString<{size}>` for a `String` in a host grain's key, and \
                     the limit there is {room} bytes: give a smaller one, or make that part of the \
                     grain's key a `FixedString<{size}>`"
                )));
            }
            let (from, to) = (from.bytes.start, to.bytes.start);
            self.line(&format!("::memcpy({name} + {to}, (const u8*)&{given} + {from}, {size});"));
        }
        Ok(name)
    }

    fn aligned(&mut self, name: &str, value: &Value) -> Printed {
        let (ty, value, name) =
            (self.printer.ty(&value.ty)?, self.value(value)?, self.names.lower(name));
        self.line(&format!("alignas(8) {ty} {name} = {value};"));
        Ok(name)
    }

    fn call(&mut self, function: usize, arguments: &[Value], result: usize) -> Printed {
        let Signature { name, fails, context } = self.printer.signatures[&function].clone();
        self.context |= context;
        let mut all = Vec::from_iter(context.then(|| "cx".to_owned()));
        all.extend((!arguments.is_empty()).then(|| self.list(arguments)).transpose()?);
        let gives = !self.function.locals[result].ty.is_empty();
        if fails && gives {
            self.statement(&Stmt::Let(result, None))?;
            all.push(self.locals[result].clone());
        }
        let call = format!("{name}({})", all.join(", "));
        Ok(match (fails, gives) {
            (true, _) => format!("if (u32 failed = {call}) return failed;"),
            (false, true) => format!("{} = {call};", self.fresh(result)?),
            (false, false) => format!("{call};"),
        })
    }

    fn block(&mut self, block: &Block) -> Printed {
        let outer = std::mem::take(&mut self.text);
        self.depth += 1;
        block.iter().try_for_each(|statement| self.statement(statement))?;
        self.depth -= 1;
        Ok(std::mem::replace(&mut self.text, outer))
    }

    fn branch(
        &mut self,
        before: &str,
        test: &Value,
        then: &Block,
        otherwise: &Block,
    ) -> Printed<()> {
        let head = format!("{before}if ({})", self.value(test)?);
        let first = self.block(then)?;
        let chained =
            otherwise.iter().filter(|statement| !self.is_silent(statement)).collect::<Vec<_>>();
        let only_jumps = ["return", "break;", "continue;"]
            .contains(&first.split_whitespace().next().unwrap_or(""));
        if only_jumps && before.is_empty() && chained.is_empty() && first.lines().count() == 1 {
            self.line(&format!("{head} {}", first.trim()));
            return Ok(());
        }
        self.line(&format!("{head} {{"));
        self.text += &first;
        match chained[..] {
            [] => {}
            [Stmt::If(test, then, otherwise)] => {
                return self.branch("} else ", test, then, otherwise);
            }
            _ => {
                self.line("} else {");
                let second = self.block(otherwise)?;
                self.text += &second;
            }
        }
        self.line("}");
        Ok(())
    }

    /// Whether a statement is only about values without bytes.
    fn is_silent(&self, statement: &Stmt) -> bool {
        match statement {
            Stmt::Let(local, _) => self.function.locals[*local].ty.is_empty(),
            Stmt::Assign(place, _) => place.ty.is_empty() && matches!(*place.kind, Kind::Local(_)),
            _ => false,
        }
    }

    fn jump(&mut self, label: usize, kind: &'static str) -> String {
        if self.labels.last() == Some(&label) {
            return format!("{kind};");
        }
        self.jumps.insert((label, kind));
        self.line(&format!("_{kind}{label} = true;"));
        "break;".to_owned()
    }

    fn breakable(&mut self, label: usize, head: &str, body: &Block, tail: &str) -> Printed<()> {
        let earlier = std::mem::take(&mut self.jumps);
        self.labels.push(label);
        let body = self.block(body)?;
        self.labels.pop();
        let (own, onward): (BTreeSet<_>, _) = self.jumps.iter().partition(|(to, _)| *to == label);
        self.line(head);
        own.iter().for_each(|(_, kind)| self.line(&format!("  bool _{kind}{label} = false;")));
        self.text += &body;
        self.line(tail);
        for (to, kind) in &onward {
            let step = if self.labels.last() == Some(to) { kind } else { "break" };
            self.line(&format!("if (_{kind}{to}) {step};"));
        }
        self.jumps = &earlier | &onward;
        Ok(())
    }
}
