//! What the driver's errors mean for a store's caller.

use std::error::Error as _;

use tokio_postgres::Error;
use tokio_postgres::error::Severity;

use super::certificate;
use crate::store::StoreError;

/// The error and its causes, in one line.
pub fn describe(error: &Error) -> String {
    if let Some(said) = error.as_db_error() {
        return format!("PostgreSQL says: {}", said.message());
    }
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}"))
}

/// Whether the server rolled the statement back and the session goes on. A session that ends,
/// with or without a word, may have committed first.
pub fn is_rollback(error: &Error) -> bool {
    error.as_db_error().is_some_and(|said| said.parsed_severity() == Some(Severity::Error))
}

/// Why an address, or a whole URL, gave no connection.
pub enum Refusal {
    /// No primary answers there.
    Absent(String),
    /// A primary may be there, and serve the connections that it has.
    Declined(String),
    /// The same, and trying again cannot help.
    Misconfigured(String),
}

impl Refusal {
    /// The refusal of a URL, from those of its hosts.
    pub fn of_all(each: &[(String, Self)]) -> Self {
        let texts = each.iter().map(|(host, refusal)| format!("{host}: {}", refusal.text()));
        let mut texts = Vec::from_iter(texts);
        texts.dedup();
        let why = texts.join(". ");
        if each.iter().any(|(_, it)| matches!(it, Self::Misconfigured(_))) {
            Self::Misconfigured(why)
        } else if each.iter().any(|(_, it)| matches!(it, Self::Declined(_))) {
            Self::Declined(why)
        } else {
            Self::Absent(format!("{why}; check that PostgreSQL's primary runs where the URL says"))
        }
    }

    fn text(&self) -> &str {
        let (Self::Absent(why) | Self::Declined(why) | Self::Misconfigured(why)) = self;
        why
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let why = describe(&error);
        if let Some(code) = error.code() {
            // The classes of a refused login and of an unknown database.
            return match ["28", "3D"].iter().any(|class| code.code().starts_with(class)) {
                true => Self::Misconfigured(format!("{why}; check its URL")),
                false => Self::Declined(why),
            };
        }
        if let Some(advice) = certificate::advice(&error) {
            return Self::Declined(format!("{why}; {advice}"));
        }
        // The driver tells its own errors apart by their texts alone.
        if why.contains("does not support TLS") {
            Self::Declined(format!("{why}; turn its `ssl` on, or do without by `sslmode=disable`"))
        } else if why.contains("channel binding") {
            Self::Misconfigured(format!("{why}; that needs TLS, and a login by scram-sha-256"))
        } else if why.contains("password missing") || why.contains("authentication") {
            Self::Misconfigured(format!("{why}; check its URL"))
        } else {
            Self::Absent(why)
        }
    }
}

impl From<Refusal> for StoreError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Misconfigured(why) => Self::Misconfigured(why),
            Refusal::Absent(why) | Refusal::Declined(why) => Self::Unavailable(why),
        }
    }
}
