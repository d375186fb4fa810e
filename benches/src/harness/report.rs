//! Results, as a table and as JSON.

use std::fmt;

use serde::Serialize;

use super::{Latencies, Sweep};

/// All the results of one run of the binary.
#[derive(Debug, Serialize)]
pub struct Report {
    pub commit: &'static str,
    pub machine: String,
    pub results: Vec<Row>,
}

/// One figure, beside the baseline that was measured with it.
#[derive(Clone, Debug, Serialize)]
pub struct Row {
    name: String,
    pub(super) value: f64,
    pub(super) unit: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) p99: Option<f64>,
    pub(super) baseline: f64,
    baseline_name: String,
    /// The sweep that this is a point of, and the value of what that varies.
    #[serde(skip)]
    pub(super) point: Option<(Sweep, f64)>,
    /// The name of its line, if the plot shows its ratio to the baseline.
    #[serde(skip)]
    pub(super) line: Option<&'static str>,
}

impl Row {
    pub const HEADER: &str = "name                      value unit        p99   baseline    ratio";

    /// A figure in any unit.
    pub fn new(name: &str, value: f64, unit: &'static str, baseline: f64, of: &str) -> Self {
        let (name, baseline_name) = (name.into(), of.into());
        Self { name, value, unit, p99: None, baseline, baseline_name, point: None, line: None }
    }

    /// Two rates, given in messages a second.
    pub fn rate(name: &str, value: f64, baseline: f64, of: &str) -> Self {
        Self::new(name, value / 1e6, "M/s", baseline / 1e6, of)
    }

    /// Two latencies.
    pub fn latency(name: &str, value: Latencies, baseline: Latencies, of: &str) -> Self {
        Self { p99: Some(value.p99), ..Self::new(name, value.median, "us", baseline.median, of) }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, value, unit, p99, baseline, baseline_name, .. } = self;
        let p99 = p99.map_or_else(String::new, |p99| format!("{p99:.2}"));
        let ratio = value / baseline;
        write!(f, "{name:<20} {value:>10.2} {unit:<5} {p99:>9} {baseline:>10.2} {ratio:>8.2}")?;
        write!(f, "  {baseline_name}")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn json_has_the_documented_fields() {
        let ours = Latencies { median: 4.1, p99: 6.0 };
        let call = Row::latency("call", ours, Latencies { median: 2.2, p99: 3.0 }, "echo");
        let results = vec![call, Row::rate("bulk", 2e8, 1e9, "copy")];
        let report = Report { commit: "abc", machine: "two cores".into(), results };
        let expected = json!({"commit": "abc", "machine": "two cores", "results": [
            {"name": "call", "value": 4.1, "unit": "us", "p99": 6.0,
             "baseline": 2.2, "baseline_name": "echo"},
            {"name": "bulk", "value": 200.0, "unit": "M/s",
             "baseline": 1000.0, "baseline_name": "copy"},
        ]});
        assert_eq!(serde_json::to_value(report).unwrap(), expected);
    }
}
