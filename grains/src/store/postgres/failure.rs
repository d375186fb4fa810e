//! What the driver's errors mean for a store's caller.

use std::error::Error as _;

use deadpool_postgres::PoolError;
use tokio_postgres::Error;
use tokio_postgres::error::Severity;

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

pub fn of_connecting(error: PoolError) -> StoreError {
    let PoolError::Backend(error) = error else {
        return StoreError::Unavailable(format!("no connection to PostgreSQL: {error}"));
    };
    let why = describe(&error);
    // The classes of a refused login and of an unknown database.
    if error.code().is_some_and(|code| ["28", "3D"].iter().any(|it| code.code().starts_with(it))) {
        StoreError::Misconfigured(format!("{why}; check its URL"))
    } else if why.contains("TLS") {
        let advice = "name the server's authority with `sslrootcert` in the URL, \
            or do without TLS by `sslmode=disable`";
        StoreError::Unavailable(format!("{why}; {advice}"))
    } else {
        StoreError::Unavailable(format!("{why}; check that PostgreSQL runs where the URL says"))
    }
}
