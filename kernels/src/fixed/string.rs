//! [`FixedString`].

use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::device;
use crate::ir::{Constant, RecordKind, Type};
use crate::layout::{DeviceData, DeviceType};

/// Up to `N` bytes of text, which can be a key, or part of a state or a message.
///
/// It takes exactly `N` bytes, padded with zeros, so the text cannot hold the character NUL.
///
/// ```
/// use warpgrain_kernels::FixedString;
///
/// let name = FixedString::<8>::try_from("boiler")?;
/// assert_eq!(name, "boiler");
/// assert!(FixedString::<8>::try_from("boiler room").is_err());
///
/// let mut label = name;
/// label.push_str("-");
/// label.push_u64(7);
/// assert_eq!(label, "boiler-7");
/// # Ok::<(), warpgrain_kernels::FixedStringError>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FixedString<const N: usize> {
    bytes: [u8; N],
}

/// Why a text does not fit a [`FixedString`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FixedStringError {
    /// The text has more bytes than the string holds.
    #[error(
        "a text of {length} bytes does not fit a FixedString<{capacity}>: shorten it, or raise \
         the capacity"
    )]
    #[non_exhaustive]
    TooLong {
        /// The text's length in bytes.
        length: usize,
        /// The string's capacity in bytes.
        capacity: usize,
    },
    /// The text holds the character NUL.
    #[error("a FixedString cannot hold the character NUL, found at byte {position}: remove it")]
    #[non_exhaustive]
    Nul {
        /// Where the first one is.
        position: usize,
    },
}

#[device]
impl<const N: usize> FixedString<N> {
    /// The empty string.
    pub const fn new() -> Self {
        Self { bytes: [0; N] }
    }

    /// How many bytes fit.
    pub fn capacity(&self) -> usize {
        N
    }

    /// Removes all text.
    pub fn clear(&mut self) {
        self.bytes.fill(0);
    }

    /// Appends `text`, unless it does not fit or holds NUL. Returns whether it has.
    pub fn try_push_str(&mut self, text: &str) -> bool {
        let (length, text) = (self.len(), text.as_bytes());
        let fits = text.len() <= N - length && !text.contains(&0);
        if fits {
            self.bytes[length..length + text.len()].copy_from_slice(text);
        }
        fits
    }

    /// Appends `text`. Panics, which fails the turn, if it does not fit or holds NUL.
    #[track_caller]
    pub fn push_str(&mut self, text: &str) {
        assert!(self.try_push_str(text), "the text does not fit the FixedString, or holds NUL");
    }

    /// Appends a number's decimal digits. Panics, which fails the turn, if they do not fit.
    #[track_caller]
    pub fn push_u64(&mut self, mut number: u64) {
        let (length, digits) = (self.len(), number.max(1).ilog10() as usize + 1);
        assert!(digits <= N - length, "the number does not fit the FixedString");
        for digit in self.bytes[length..length + digits].iter_mut().rev() {
            *digit = b'0' + (number % 10) as u8;
            number /= 10;
        }
    }

    /// The same with a `-` before a negative number.
    #[track_caller]
    pub fn push_i64(&mut self, number: i64) {
        if number < 0 {
            self.push_str("-");
        }
        self.push_u64(number.unsigned_abs());
    }
}

impl<const N: usize> FixedString<N> {
    /// A string for a `const`, which is how a handler names one.
    ///
    /// # Panics
    ///
    /// If `text` is too long or holds NUL. In a `const` that is a compile error.
    pub const fn from_static(text: &'static str) -> Self {
        assert!(text.len() <= N, "the text is too long for this FixedString");
        let (mut bytes, mut index) = ([0; N], 0);
        while index < text.len() {
            bytes[index] = text.as_bytes()[index];
            assert!(bytes[index] != 0, "a FixedString cannot hold the character NUL");
            index += 1;
        }
        Self { bytes }
    }

    /// The text.
    pub fn as_str(&self) -> &str {
        text(&self.bytes)
    }
}

/// The eight bytes from `at` on, with zeros beyond the end; and a mask of those zeros.
#[inline(always)]
fn word_at(bytes: &[u8], at: usize) -> (u64, u64) {
    let rest = bytes.get(at..).unwrap_or_default();
    if let Some(whole) = rest.first_chunk() {
        return (u64::from_le_bytes(*whole), 0);
    }
    let word = rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
    (word, u64::MAX << (8 * rest.len()))
}

/// Why a text does not fit.
#[cold]
fn refusal(text: &str, capacity: usize) -> FixedStringError {
    let too_long = FixedStringError::TooLong { length: text.len(), capacity };
    text.find('\0').map_or(too_long, |position| FixedStringError::Nul { position })
}

/// The longest start of `bytes` that is UTF-8 without NUL.
fn text(bytes: &[u8]) -> &str {
    let end = bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len());
    let start = || bytes[..end].utf8_chunks().next().map_or("", |chunk| chunk.valid());
    str::from_utf8(&bytes[..end]).unwrap_or_else(|_| start())
}

impl<const N: usize> Default for FixedString<N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const N: usize> TryFrom<&str> for FixedString<N> {
    type Error = FixedStringError;

    // Keys are made by the million. Going by words keeps a short one in registers, where a copy of any length would not.
    #[inline(always)]
    fn try_from(text: &str) -> Result<Self, Self::Error> {
        const ONES: u64 = u64::from_le_bytes([1; 8]);
        let (mut bytes, mut has_nul) = ([0; N], false);
        for at in (0..N).step_by(8) {
            let (word, padding) = word_at(text.as_bytes(), at);
            has_nul |= (word | padding).wrapping_sub(ONES) & !(word | padding) & ONES << 7 != 0;
            let count = (N - at).min(8);
            bytes[at..][..count].copy_from_slice(&word.to_le_bytes()[..count]);
        }
        if has_nul || text.len() > N { Err(refusal(text, N)) } else { Ok(Self { bytes }) }
    }
}

impl<const N: usize> TryFrom<&String> for FixedString<N> {
    type Error = FixedStringError;

    fn try_from(text: &String) -> Result<Self, Self::Error> {
        text.as_str().try_into()
    }
}

impl<const N: usize> TryFrom<String> for FixedString<N> {
    type Error = FixedStringError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.as_str().try_into()
    }
}

impl<const N: usize> FromStr for FixedString<N> {
    type Err = FixedStringError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.try_into()
    }
}

impl<const N: usize> Deref for FixedString<N> {
    type Target = str;

    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl<const N: usize> AsRef<str> for FixedString<N> {
    fn as_ref(&self) -> &str {
        self.as_str()
    }
}

impl<const N: usize> PartialEq<&str> for FixedString<N> {
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == *other
    }
}

impl<const N: usize> fmt::Display for FixedString<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self.as_str(), f)
    }
}

impl<const N: usize> fmt::Debug for FixedString<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), f)
    }
}

impl<const N: usize> Serialize for FixedString<N> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl<'de, const N: usize> Deserialize<'de> for FixedString<N> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl<const N: usize> DeviceType for FixedString<N> {
    fn ty() -> Type {
        Type::record("FixedString", RecordKind::String, vec![("bytes", <[u8; N]>::ty())])
    }

    fn constant(&self) -> Constant {
        Constant::Parts(vec![self.bytes.constant()])
    }
}

// SAFETY: its layout is an array of `N` bytes.
unsafe impl<const N: usize> DeviceData for FixedString<N> {
    const SIZE: usize = N;
    const ALIGN: usize = 1;

    #[inline]
    fn store(&self, bytes: &mut [u8]) {
        bytes[..N].copy_from_slice(&self.bytes);
    }

    #[inline]
    fn load(bytes: &[u8]) -> Self {
        let (text, mut own) = (text(&bytes[..N]), [0; N]);
        own[..text.len()].copy_from_slice(text.as_bytes());
        Self { bytes: own }
    }
}
