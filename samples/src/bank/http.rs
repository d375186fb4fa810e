//! The routes. Every reply is JSON, and an error is `{"error": "…"}`.

use std::num::NonZeroU64;

use axum::body::Bytes;
use axum::extract::rejection::{BytesRejection, PathRejection};
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use warpgrain::{FixedStringError, Silo};

use super::account::{Account, BALANCES, Id, Statement};
use super::transfer::{Order, Taken, submit};
use crate::http::{Failure, bad};

/// Room for three ids, however they are escaped.
const LARGEST_BODY: usize = 16 << 10;

pub fn routes(silo: Silo) -> Router {
    Router::new()
        .route("/accounts/{id}", get(statement))
        .route("/accounts/{id}/deposit", post(deposit))
        .route("/transfers", post(transfer))
        .route("/balances/{a}/{b}", get(balances))
        .route("/health", get(health))
        .route("/nodes", get(nodes))
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .with_state(silo)
}

type Reply<T> = Result<Json<T>, Failure>;
type InPath<T = String> = Result<Path<T>, PathRejection>;
type Body = Result<Bytes, BytesRejection>;

async fn statement(State(silo): State<Silo>, account: InPath) -> Reply<Statement> {
    Ok(Json(silo.grain::<Account>(path_id(account)?).statement().await?))
}

#[derive(Deserialize)]
struct Deposit {
    amount: NonZeroU64,
}

async fn deposit(State(silo): State<Silo>, account: InPath, body: Body) -> Reply<Statement> {
    let (account, Deposit { amount }) = (path_id(account)?, parse(body)?);
    let statement = silo.grain::<Account>(account).deposit(amount.get()).await?;
    statement.map(Json).ok_or_else(|| bad(format!("a balance can be {} at most", u64::MAX)))
}

#[derive(Deserialize)]
struct NewTransfer {
    id: String,
    from: String,
    to: String,
    amount: NonZeroU64,
}

async fn transfer(State(silo): State<Silo>, body: Body) -> Reply<Value> {
    let new: NewTransfer = parse(body)?;
    let order = Order { from: id(&new.from)?, to: id(&new.to)?, amount: new.amount.get() };
    match submit(&silo, &id(&new.id)?, order).await? {
        Ok(status) => Ok(Json(json!({ "status": status }))),
        Err(Taken) => Err(Failure(
            StatusCode::CONFLICT,
            "another transfer has this id; choose a new one".into(),
        )),
    }
}

async fn balances(State(silo): State<Silo>, ids: InPath<(String, String)>) -> Reply<Value> {
    let Path((a, b)) = ids.map_err(|error| bad(error.body_text()))?;
    Ok(Json(json!({ "balances": silo.transact(BALANCES, (id(&a)?, id(&b)?), ()).await? })))
}

async fn health(State(silo): State<Silo>) -> Reply<Value> {
    if !silo.is_serving() {
        let why = "the node has no lease; check its database";
        return Err(Failure(StatusCode::SERVICE_UNAVAILABLE, why.into()));
    }
    Ok(Json(json!({ "status": "serving" })))
}

async fn nodes(State(silo): State<Silo>) -> Json<Vec<Value>> {
    let describe = |node: warpgrain::cluster::Member| {
        json!({
            "name": node.name,
            "device": node.device,
            "leaving": node.leaving,
            "account_shards": node.resident_shards,
            "transfer_shards": node.host_shards,
        })
    };
    Json(silo.members().into_iter().map(describe).collect())
}

fn id(text: &str) -> Result<Id, Failure> {
    match text.parse() {
        Ok(id) if !text.is_empty() => Ok(id),
        Err(FixedStringError::Nul { .. }) => Err(bad("an id cannot hold the character NUL".into())),
        _ => Err(bad(format!("an id has 1 to 128 bytes, and this one has {}", text.len()))),
    }
}

fn path_id(path: InPath) -> Result<Id, Failure> {
    id(&path.map_err(|error| bad(error.body_text()))?)
}

/// Takes any content type, since `curl -d` calls its JSON a form.
fn parse<T: DeserializeOwned>(body: Body) -> Result<T, Failure> {
    let body = body.map_err(|error| Failure(error.status(), error.body_text()))?;
    if !body.trim_ascii_start().starts_with(b"{") {
        return Err(bad("the body must be a JSON object".into()));
    }
    let advice = "ids are strings, and amounts are positive integers";
    serde_json::from_slice(&body).map_err(|error| bad(format!("{error}; {advice}")))
}
