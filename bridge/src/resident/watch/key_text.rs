//! Shows keys to people.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::str::Chars;

/// A key of up to twice so many characters is shown whole, and a longer one by its two ends.
const END_CHARACTERS: usize = 128;

/// Where Unicode has a visible picture for each ASCII control character.
const CONTROL_PICTURES: u32 = 0x2400;

/// What `Debug` wrote for a key, without the escapes in its strings and at a bounded length. A
/// key that is cut ends in a hash of it all, which tells it from others with the same ends.
pub fn as_typed(debug: &str) -> String {
    let (mut text, mut rest) = (Vec::new(), debug.chars());
    let mut quote = None;
    while let Some(mut next) = rest.next() {
        match next {
            '\\' if quote.is_some() => {
                (next, rest) = unescape(rest.clone()).unwrap_or((next, rest))
            }
            '"' | '\'' if quote.is_none() => quote = Some(next),
            _ if quote == Some(next) => quote = None,
            _ => {}
        }
        text.push(next);
    }
    if text.len() <= 2 * END_CHARACTERS {
        return text.into_iter().collect();
    }
    let mut hasher = DefaultHasher::new();
    debug.hash(&mut hasher);
    let [head, tail] =
        [&text[..END_CHARACTERS], &text[text.len() - END_CHARACTERS..]].map(String::from_iter);
    format!("{head}…{tail} #{:016x}", hasher.finish())
}

/// The character that follows a backslash, and the text after it. None keeps the escape.
fn unescape(mut rest: Chars<'_>) -> Option<(char, Chars<'_>)> {
    let typed = match rest.next()? {
        '0' => '\0',
        't' => '\t',
        'n' => '\n',
        'r' => '\r',
        same @ ('\\' | '"' | '\'') => same,
        'u' => {
            let (digits, after) = rest.as_str().strip_prefix('{')?.split_once('}')?;
            rest = after.chars();
            char::from_u32(u32::from_str_radix(digits, 16).ok()?)?
        }
        _ => return None,
    };
    match typed {
        ..' ' => Some((char::from_u32(CONTROL_PICTURES + u32::from(typed))?, rest)),
        _ => (!typed.is_control()).then_some((typed, rest)),
    }
}
