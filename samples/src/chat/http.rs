//! The routes.

use std::collections::BTreeSet;

use axum::extract::rejection::StringRejection;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::routing::{get, post, put};
use axum::{Json, Router};
use futures::StreamExt;
use futures::future::{BoxFuture, Shared};
use serde_json::{Value, json};
use warpgrain::{CallError, NamedStream, Overflow, QueueOptions, Silo};

use super::grains::{Line, Room, User, inbox};
use crate::http::{Failure, bad};

const LONGEST_LINE: usize = 256 << 10;
const LONGEST_NAME: usize = 128;

/// A user who stays away loses the oldest lines, and holds up no room.
const INBOX: QueueOptions = QueueOptions::new().capacity(10_000).overflow(Overflow::DropOldest);

/// Ends when the node is told to stop.
pub type Stop = Shared<BoxFuture<'static, ()>>;

pub fn routes(silo: Silo, stop: Stop) -> Router {
    Router::new()
        .route("/users/{user}/rooms", get(rooms))
        .route("/users/{user}/rooms/{room}", put(join).delete(leave))
        .route("/users/{user}/rooms/{room}/lines", post(say))
        .route("/users/{user}/events", get(|silo, user, headers| events(silo, user, headers, stop)))
        .layer(DefaultBodyLimit::max(LONGEST_LINE))
        .with_state(silo)
}

type Names = Path<(String, String)>;

async fn rooms(
    State(silo): State<Silo>,
    Path(user): Path<String>,
) -> Result<Json<BTreeSet<String>>, Failure> {
    Ok(Json(silo.grain::<User>(name(user)?).rooms().await?))
}

async fn join(State(silo): State<Silo>, Path((user, room)): Names) -> Result<StatusCode, Failure> {
    let (user, room) = (name(user)?, name(room)?);
    open_inbox(&silo, &user).await?;
    silo.grain::<User>(user).join(room).await?.map_err(bad)?;
    Ok(StatusCode::NO_CONTENT)
}

async fn leave(State(silo): State<Silo>, Path((user, room)): Names) -> Result<StatusCode, Failure> {
    silo.grain::<User>(name(user)?).leave(name(room)?).await?.map_err(bad)?;
    Ok(StatusCode::NO_CONTENT)
}

async fn say(
    State(silo): State<Silo>,
    Path((user, room)): Names,
    text: Result<String, StringRejection>,
) -> Result<Json<Value>, Failure> {
    let advice = |error: StringRejection| {
        Failure(error.status(), format!("a line is UTF-8 of up to {LONGEST_LINE} bytes"))
    };
    let number = silo.grain::<Room>(name(room)?).say(name(user)?, text.map_err(advice)?).await??;
    Ok(Json(json!({ "number": number })))
}

/// An event's id is its position in the inbox, so a browser's `Last-Event-ID` acknowledges it.
async fn events(
    State(silo): State<Silo>,
    Path(user): Path<String>,
    headers: HeaderMap,
    stop: Stop,
) -> Result<impl IntoResponse, Failure> {
    let mut lines = open_inbox(&silo, &name(user)?).await?;
    if let Some(last) = headers.get("last-event-id") {
        let last = last.to_str().ok().and_then(|last| last.parse().ok());
        lines
            .acknowledge(last.ok_or_else(|| bad("`Last-Event-ID` is no event's id".into()))?)
            .await?;
    }
    let events = lines.map(|line| {
        let line = line.map_err(axum::Error::new)?;
        Event::default().id(line.position.to_string()).json_data(line.message)
    });
    Ok(Sse::new(events.take_until(stop)).keep_alive(KeepAlive::default()))
}

async fn open_inbox(silo: &Silo, user: &str) -> Result<NamedStream<Line>, CallError> {
    silo.topic(inbox(user)).named_stream_with(user, INBOX).await
}

/// A `*` would make a wildcard of the name's topic.
fn name(text: String) -> Result<String, Failure> {
    match text.len() {
        1..=LONGEST_NAME if !text.contains('*') => Ok(text),
        _ => Err(bad(format!("a name has 1 to {LONGEST_NAME} bytes, and no `*`"))),
    }
}
