//! A silo's settings from a file, the environment, or any format that serde reads.

mod sections;
pub(crate) mod settings;
mod values;

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Deserializer, de};

use self::sections::Sections;
use self::settings::{SECTIONS, Settings};
use crate::error::ConfigError;
use crate::limits::LARGEST_CONFIG;

/// Settings for [`SiloBuilder::config`](crate::SiloBuilder::config). `docs/settings.md` lists them.
///
/// Each has a section and a name: `timeout` under `[silo]` in a file is `WARPGRAIN_SILO_TIMEOUT` in
/// the environment. An unknown name is an error. A `Config` can also be a field of the program's
/// own configuration, in any format that describes itself.
///
/// ```
/// use warpgrain::{Config, Silo};
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let config = Config::from_toml("[silo]\ndevice = 'cpu'\ntimeout = '5s'")?.with_env()?;
/// let silo = Silo::builder().config(config).start().await?;
/// # Ok(silo.shutdown().await?)
/// # }
/// ```
#[derive(Clone, Default)]
pub struct Config(pub(crate) Box<Settings>);

impl Config {
    /// Reads a TOML file.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let (mut text, source) = (String::new(), path.as_ref().display().to_string());
        let read = |file: File| file.take(LARGEST_CONFIG + 1).read_to_string(&mut text);
        match File::open(&path).and_then(read) {
            Ok(size) if size as u64 <= LARGEST_CONFIG => Self::from_toml(&text),
            Ok(_) => Err(ConfigError::of_file("it is over 1 MiB, so it holds no settings")),
            Err(error) => Err(ConfigError::of_file(error)),
        }
        .map_err(|error| error.within(source))
    }

    /// Reads the text of a TOML file.
    pub fn from_toml(text: &str) -> Result<Self, ConfigError> {
        // Not the error's own text, which quotes the line, and with it perhaps a password.
        let sections = toml::from_str(text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or("");
            let line = 1 + before.matches('\n').count();
            ConfigError::of_file(format!("line {line}: {}", error.message()))
        })?;
        Self::from_sections(sections)
    }

    /// Reads the variables that start with `WARPGRAIN_SILO_` or `WARPGRAIN_CLUSTER_`.
    pub fn from_env() -> Result<Self, ConfigError> {
        Self::default().with_env()
    }

    /// The same settings, with those of the environment in their place.
    pub fn with_env(mut self) -> Result<Self, ConfigError> {
        for (variable, value) in std::env::vars_os() {
            let variable = variable.to_string_lossy();
            self.set_variable(&variable, value).map_err(|error| error.within(variable.into()))?;
        }
        Ok(self)
    }

    fn set_variable(&mut self, variable: &str, value: OsString) -> Result<(), ConfigError> {
        let name = variable.strip_prefix("WARPGRAIN_").unwrap_or("").to_ascii_lowercase();
        let Some((section, name)) = name.split_once('_') else { return Ok(()) };
        if !SECTIONS.contains(&section) || value.is_empty() || is_of_a_service(name, &value) {
            return Ok(());
        }
        let setting = format!("{section}.{name}");
        let text =
            value.to_str().ok_or_else(|| ConfigError::of_setting(&setting, "is not UTF-8"))?;
        self.0.set(&setting, text)
    }

    fn from_sections(sections: Sections) -> Result<Self, ConfigError> {
        let mut config = Self::default();
        for (setting, text) in sections.0 {
            config.0.set(&setting, &text)?;
        }
        Ok(config)
    }
}

/// Whether Kubernetes has set this variable for a service whose name starts like a section's, such
/// as `warpgrain-cluster-rw`. `name` is what follows the section, in lower case.
fn is_of_a_service(name: &str, value: &OsStr) -> bool {
    let words = Vec::from_iter(name.split('_'));
    let is_port = |words: &[&str]| matches!(words, ["port", _, "tcp" | "udp" | "sctp"]);
    words.windows(2).any(|words| matches!(words, ["service", "host" | "port"]))
        || words.windows(3).any(is_port)
        || name == "port"
        // With a bare number it is a mistaken setting.
        || name.ends_with("_port") && value.to_string_lossy().contains("://")
}

impl<'de> Deserialize<'de> for Config {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_sections(Sections::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

/// Shows no values, since a store's URL may hold a password.
impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Config").field(&self.0.given()).finish()
    }
}
