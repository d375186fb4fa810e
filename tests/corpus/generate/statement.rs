//! Random statements, one to a line, so that a failure's line tells which one failed.

use crate::scope::Scope;

impl Scope {
    pub fn statements(&mut self, count: usize, depth: u32) -> String {
        (0..count).map(|_| self.statement(depth)).collect()
    }

    fn statement(&mut self, depth: u32) -> String {
        let margin = "    ".repeat(self.indent);
        let text = match self.rng.u8(..16) {
            0..=2 if depth > 0 => {
                let ty = self.any_type();
                let value = self.expression(ty, 2);
                format!("let mut {} = {value};", self.declare(ty, true))
            }
            3 | 4 if depth > 0 => {
                let condition = self.expression("bool", depth);
                format!("if {condition} {} else {}", self.block(depth), self.block(depth))
            }
            5 | 6 if depth > 0 => self.nested(|scope| scope.for_loop(depth)),
            7 if depth > 0 => self.nested(|scope| {
                let ty = scope.integer_type();
                let (left, right) = (scope.leaf(ty), scope.leaf(ty));
                let name = scope.declare(ty, false);
                format!("if let Some({name}) = {left}.checked_sub({right}) {}", scope.block(depth))
            }),
            8 if depth > 0 => self.nested(|scope| {
                let (label, condition) = (scope.loops, scope.expression("bool", 1));
                scope.loops += 1;
                format!("'l{label}: while v.spend() && {condition} {}", scope.block(depth))
            }),
            9..=11 if self.loops > 0 => {
                let (condition, label) = (self.expression("bool", 1), self.rng.usize(..self.loops));
                format!("if {condition} {{ {} 'l{label}; }}", self.pick(&["break", "continue"]))
            }
            9 if depth < 2 => format!("if {} {{ return (self.kept, v); }}", self.leaf("bool")),
            12 => {
                let (index, value) = (self.expression("usize", 1), self.expression("i16", 2));
                format!("v.cells[{index} % 4] {} {value};", self.pick(&["=", "^=", "+="]))
            }
            _ => self.assignment(depth.max(1) + 1),
        };
        format!("{margin}{text}\n")
    }

    pub fn assignment(&mut self, depth: u32) -> String {
        let mut ty = self.any_type();
        let place = self.place(ty, true).unwrap_or_else(|| {
            ty = "f32";
            "v.f32".to_owned()
        });
        let operator = match ty {
            "bool" => self.pick(&["=", "^=", "|="]),
            "f32" | "f64" => self.pick(&["=", "+=", "*=", "/="]),
            _ => self.pick(&["=", "=", "=", "^=", "^=", "^=", "|=", "+="]),
        };
        format!("{place} {operator} {};", self.expression(ty, depth))
    }

    fn for_loop(&mut self, depth: u32) -> String {
        let adapter = self.pick(&["", "", ".rev()", ".step_by(2)", ".rev().step_by(3)"]);
        let (ty, items) = if self.rng.u8(..3) == 0 {
            ("i16", "v.cells.into_iter()".to_owned())
        } else {
            let ty = self.integer_type();
            let (start, end) = (self.leaf(ty), self.expression(ty, 1));
            (ty, format!("({start} % 3{}{end} % 7)", self.pick(&["..", "..="])))
        };
        let (label, name) = (self.loops, self.declare(ty, false));
        self.loops += 1;
        format!("'l{label}: for {name} in {items}{adapter} {}", self.block(depth))
    }

    fn block(&mut self, depth: u32) -> String {
        let body = self.nested(|scope| {
            scope.indent += 1;
            let count = scope.rng.usize(1..=2);
            scope.statements(count, depth - 1)
        });
        format!("{{\n{body}{}}}", "    ".repeat(self.indent))
    }
}
