//! The benchmarks: a file for each, with `async fn run(&Setup) -> anyhow::Result<Vec<Row>>`.

mod batch;
mod launch;
mod transfer;

use futures::future::LocalBoxFuture;

use crate::harness::{Row, Setup};

/// Measures one thing, and its baseline.
pub type Run = fn(&Setup) -> LocalBoxFuture<'_, anyhow::Result<Vec<Row>>>;

/// Every benchmark by name, in the order of the table.
pub const ALL: &[(&str, Run)] = &[
    // ("name", |setup| Box::pin(name::run(setup))),
    ("launch", |setup| Box::pin(launch::run(setup))),
    ("transfer", |setup| Box::pin(transfer::run(setup))),
    ("batch", |setup| Box::pin(batch::run(setup))),
];
