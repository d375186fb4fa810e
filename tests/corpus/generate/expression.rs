//! Random expressions of a given type.
//!
//! Nothing here shows the sign of a NaN or which zero `min` chose, since devices may differ there.

use crate::scope::{Scope, Type};

impl Scope {
    pub fn expression(&mut self, ty: Type, depth: u32) -> String {
        if depth == 0 {
            return self.leaf(ty);
        }
        let depth = depth - 1;
        match self.rng.u8(..20) {
            0 => {
                let condition = self.expression("bool", depth);
                let (yes, no) = (self.expression(ty, depth), self.leaf(ty));
                format!("(if {condition} {{ {yes} }} else {{ {no} }})")
            }
            1 => self.match_on_ranges(ty, depth),
            2 if !self.read_only => {
                let (effect, value) = (self.assignment(depth), self.leaf(ty));
                format!("({{ {effect} {value} }})")
            }
            3 => self.fold(ty, depth),
            4..=7 if ty != "bool" => {
                let from = if ty.starts_with('f') { self.number_type() } else { self.any_type() };
                format!("({} as {ty})", self.expression(from, depth))
            }
            _ if ty == "bool" => self.condition(depth),
            _ if ty.starts_with('f') => self.float(ty, depth),
            _ => self.integer(ty, depth),
        }
    }

    pub fn leaf(&mut self, ty: Type) -> String {
        if self.rng.u8(..4) == 0 {
            return self.literal(ty);
        }
        // Locals are few, so reach for one of any type now and then.
        if let Some(local) = self.locals.last().cloned()
            && self.rng.bool()
            && ![ty, local.ty].contains(&"bool")
        {
            return format!("({} as {ty})", local.name);
        }
        self.place(ty, false).unwrap_or_else(|| "(v.f32 as f64)".to_owned())
    }

    fn literal(&mut self, ty: Type) -> String {
        match (ty, self.rng.u8(..8)) {
            ("bool", _) => self.rng.bool().to_string(),
            (_, 0) => format!("{ty}::{}", self.pick(&["MIN", "MAX"])),
            ("f32" | "f64", _) => {
                format!("({}{ty})", self.pick(&["0.1", "-0.0", "1.5", "-3.0", "1e30", "1e-41"]))
            }
            (_, 1 | 2) if ty.starts_with('i') => format!("(-{}{ty})", self.rng.u8(1..4)),
            _ => format!("{}{ty}", self.pick(&[1, 2, 3, 7, 31, 100, 127])),
        }
    }

    fn integer(&mut self, ty: Type, depth: u32) -> String {
        let left = self.expression(ty, depth);
        let right_depth = self.rng.u32(..=depth);
        let right = self.expression(ty, right_depth);
        match self.rng.u8(..24) {
            0 => format!("({left} {} {right})", self.pick(&["+", "-", "*"])),
            1 => format!("({left} {} ({right} | 1))", self.pick(&["/", "%"])),
            2 => format!("({left} {} ({right} & 9))", self.pick(&["<<", ">>"])),
            3..=6 => format!("({left} {} {right})", self.pick(&["&", "|", "^"])),
            7 => format!("(!{left})"),
            8 if ty.starts_with('i') => format!("(-{left})"),
            9 if ty.starts_with('i') => format!("{left}.abs()"),
            10 | 11 => {
                let method = self.pick(&["add", "sub", "mul", "div", "rem"]);
                format!("{left}.checked_{method}({right}).unwrap_or({})", self.leaf(ty))
            }
            12 | 13 => {
                let method =
                    self.pick(&["wrapping_shl", "wrapping_shr", "rotate_left", "rotate_right"]);
                format!("{left}.{method}({right} as u32)")
            }
            14 => {
                let method = self.pick(&["count_ones", "leading_zeros", "trailing_zeros"]);
                format!("({left}.{method}() as {ty})")
            }
            15 => format!("(v.cells[{left} as usize % {}] as {ty})", self.pick(&[4, 4, 4, 5])),
            16 if !self.read_only => format!("(stir({left} as u8, &mut v.u32) as {ty})"),
            17 => format!("{left}.{}({right})", self.pick(&["min", "max"])),
            _ => {
                let kind = self.pick(&["wrapping", "wrapping", "saturating"]);
                format!("{left}.{kind}_{}({right})", self.pick(&["add", "sub", "mul"]))
            }
        }
    }

    fn float(&mut self, ty: Type, depth: u32) -> String {
        let (left, right) = (self.expression(ty, depth), self.expression(ty, depth));
        match self.rng.u8(..10) {
            0 => format!("(-{left})"),
            1 => format!("{left}.mul_add({right}, {})", self.leaf(ty)),
            2 => format!("({left}.{}({right}) + 0.0)", self.pick(&["min", "max"])),
            3 | 4 => {
                format!("{left}.{}()", self.pick(&["sqrt", "abs", "floor", "round", "trunc"]))
            }
            _ => format!("({left} {} {right})", self.pick(&["+", "-", "*", "/"])),
        }
    }

    fn condition(&mut self, depth: u32) -> String {
        let (ty, operator) = if depth > 0 && self.rng.u8(..3) == 0 {
            ("bool", self.pick(&["&&", "||", "^", "=="]))
        } else {
            (self.number_type(), self.pick(&["<", "<=", ">", ">=", "==", "!="]))
        };
        format!("({} {operator} {})", self.expression(ty, depth), self.expression(ty, depth))
    }

    fn match_on_ranges(&mut self, ty: Type, depth: u32) -> String {
        let subject_type = self.integer_type();
        let subject = self.expression(subject_type, depth);
        let (first, last) = (self.leaf(ty), self.leaf(ty));
        let arm = self.nested(|scope| {
            let name = scope.declare(subject_type, false);
            scope.read_only = true;
            let guard = scope.condition(0);
            format!("{name} @ 3..=90 if {guard} => {}", scope.expression(ty, depth))
        });
        format!("(match {subject} {{ 0 | 2 => {first}, {arm}, _ => {last} }})")
    }

    fn fold(&mut self, ty: Type, depth: u32) -> String {
        let start = self.leaf(ty);
        let adapter = self.pick(&["", ".rev()", ".step_by(2)", ".rev().step_by(3)"]);
        self.nested(|scope| {
            scope.read_only = true;
            let item = scope.declare("i16", false);
            let body = scope.expression(ty, depth);
            let joined = if ty.starts_with('f') { "+" } else { "^" };
            format!("v.cells.iter(){adapter}.fold({start}, |all, &{item}| all {joined} {body})")
        })
    }
}
