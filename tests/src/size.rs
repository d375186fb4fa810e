//! How much work a test does.

use std::env;

/// `small`, or `full` under `WARPGRAIN_TEST_SIZE=full`.
///
/// `small` must be quick in a debug build on two cores. Use [`on_emulator`] to go smaller still.
pub fn sized<T>(small: T, full: T) -> T {
    if Scale::current() == Scale::Full { full } else { small }
}

/// Whether the CUDA device is the emulator of `tests/emulator`: a tiny and slow GPU.
pub fn on_emulator() -> bool {
    env::var_os("WARPGRAIN_EMULATOR").is_some()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scale {
    Emulated,
    Small,
    Full,
}

impl Scale {
    pub(crate) fn current() -> Self {
        match env::var("WARPGRAIN_TEST_SIZE").as_deref() {
            Ok("full") => Self::Full,
            Ok("small") | Err(_) if on_emulator() => Self::Emulated,
            Ok("small") | Err(_) => Self::Small,
            Ok(other) => panic!("WARPGRAIN_TEST_SIZE is {other:?}; set it to small or full"),
        }
    }

    /// The factor on a test's deadline.
    pub(crate) fn patience(self) -> u32 {
        match self {
            Self::Small => 1,
            Self::Emulated | Self::Full => 2,
        }
    }
}
