//! What a cluster on one machine needs, made for the occasion and gone afterwards.

mod certificates;
mod postgres;

pub use certificates::Certificates;
pub use postgres::Postgres;
