//! Numbers with a decimal point or comma, and perhaps with their thousands grouped.

/// The mark before a number's fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Decimal {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

impl Decimal {
    /// The value of `text` where this is the decimal mark.
    pub(super) fn read(self, text: &str) -> Option<f64> {
        let (mark, other) = match self {
            Self::Point => ('.', ','),
            Self::Comma => (',', '.'),
        };
        if (self == Self::Point || !text.contains('.'))
            && let Ok(value) = text.parse()
        {
            return Some(value);
        }
        let (sign, digits) = match text.strip_prefix(['-', '\u{2212}']) {
            Some(digits) => ('-', digits),
            None => ('+', text.strip_prefix('+').unwrap_or(text)),
        };
        let (whole, fraction) = digits.split_once(mark).unwrap_or((digits, ""));
        let separates = |c| c == other || matches!(c, ' ' | '\u{a0}' | '\u{202f}' | '\'' | '’');
        let groups: Vec<&str> = whole.split(separates).collect();
        if groups.len() > 1 && !are_thousands(&groups) {
            return None;
        }
        let mark = if digits.contains(mark) { "." } else { "" };
        format!("{sign}{}{mark}{fraction}", groups.concat()).parse().ok()
    }
}

fn are_thousands(groups: &[&str]) -> bool {
    groups.iter().all(|group| group.bytes().all(|byte| byte.is_ascii_digit()))
        && (1..=3).contains(&groups[0].len())
        && !groups[0].starts_with('0')
        && groups[1..].iter().all(|group| group.len() == 3)
}

#[cfg(test)]
mod tests {
    use super::Decimal::{Comma, Point};

    #[test]
    fn each_mark_reads_only_its_own_numbers() {
        for (text, point, comma) in [
            ("12", Some(12.0), Some(12.0)),
            ("-1.5", Some(-1.5), None),
            ("\u{2212}1,5", None, Some(-1.5)),
            ("1,5E+03", None, Some(1500.0)),
            ("0,125", None, Some(0.125)),
            ("1,250", Some(1250.0), Some(1.25)),
            ("1.250", Some(1.25), Some(1250.0)),
            ("1,234.5", Some(1234.5), None),
            ("1.234.567", None, Some(1_234_567.0)),
            ("1\u{a0}234,5", None, Some(1234.5)),
            ("1,23,4", None, None),
            ("1 2", None, None),
            ("--1", None, None),
            (",", None, None),
            ("12%", None, None),
        ] {
            assert_eq!((Point.read(text), Comma.read(text)), (point, comma), "{text}");
        }
    }
}
