//! Why settings could not be read.

use std::fmt;

/// A setting is unknown or has a wrong value, or a file of settings cannot be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    /// The file or the variable.
    source: Option<String>,
    setting: Option<String>,
    cause: String,
}

impl ConfigError {
    pub(crate) fn of_file(cause: impl ToString) -> Self {
        Self { source: None, setting: None, cause: cause.to_string() }
    }

    /// `cause` goes on from the setting's name.
    pub(crate) fn of_setting(setting: &str, cause: impl ToString) -> Self {
        Self { setting: Some(setting.to_owned()), ..Self::of_file(cause) }
    }

    pub(crate) fn within(self, source: String) -> Self {
        Self { source: Some(source), ..self }
    }

    /// The setting at fault, such as `silo.timeout`, if it is one setting.
    pub fn setting(&self) -> Option<&str> {
        self.setting.as_deref()
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(source) = &self.source {
            write!(f, "{source}: ")?;
        }
        if let Some(setting) = &self.setting {
            write!(f, "`{setting}` ")?;
        }
        f.write_str(&self.cause)
    }
}

impl std::error::Error for ConfigError {}
