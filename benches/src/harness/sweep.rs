//! Figures that differ in one setting.

use super::{Latencies, Row};

/// A benchmark that varies one thing. The baseline of each point is the first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sweep {
    pub name: &'static str,
    pub title: &'static str,
    /// What the points' first numbers count.
    pub varied: &'static str,
}

impl Sweep {
    /// Rates, given in messages a second.
    pub fn rates(self, points: &[(f64, f64)]) -> Vec<Row> {
        self.rows(points, Row::rate)
    }

    pub fn latencies(self, points: &[(f64, Latencies)]) -> Vec<Row> {
        self.rows(points, Row::latency)
    }

    /// A point of one of several lines, whose `setting` differs.
    pub fn ratio(
        self,
        line: &'static str,
        (setting, at): (u32, u32),
        rate: f64,
        (baseline, of): (f64, &str),
    ) -> Row {
        let mut row =
            Row::rate(&format!("{}/{setting}/{}", self.name, short(at.into())), rate, baseline, of);
        (row.point, row.line) = (Some((self, at.into())), Some(line));
        row
    }

    fn rows<T: Copy>(self, points: &[(f64, T)], row: fn(&str, T, T, &str) -> Row) -> Vec<Row> {
        let name = |at: f64| format!("{}/{}", self.name, short(at));
        let point = |&(at, figure): &(f64, T)| {
            let mut row = row(&name(at), figure, points[0].1, &name(points[0].0));
            row.point = Some((self, at));
            row
        };
        points.iter().map(point).collect()
    }
}

/// A number, with a letter for round thousands and millions.
pub(super) fn short(number: f64) -> String {
    let mut units = [(1e6, "M"), (1e3, "k")].into_iter();
    let unit = units.find(|(unit, _)| number >= *unit && number % unit == 0.0);
    let (unit, letter) = unit.unwrap_or((1.0, ""));
    format!("{}{letter}", (number / unit) as f32)
}
