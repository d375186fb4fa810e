//! What the samples that speak HTTP share: their errors, and serving until they are told to stop.

use std::io::Write;
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use futures::FutureExt;
use serde_json::json;
use tokio::net::TcpListener;
use warpgrain::{CallError, Outcome};

/// A little more than a call's deadline. A request that takes longer is a stalled client's.
const DRAIN: Duration = Duration::from_secs(35);

/// Writes the URL, and serves until `stop`.
pub(crate) async fn serve(
    listener: TcpListener,
    routes: Router,
    stop: impl Future<Output = ()> + Clone + Send + 'static,
    mut out: impl Write,
) -> anyhow::Result<()> {
    writeln!(out, "http://{}", listener.local_addr()?)?;
    let routes = routes
        .fallback(async || Failure(StatusCode::NOT_FOUND, "there is no such route".into()))
        .method_not_allowed_fallback(async || {
            Failure(StatusCode::METHOD_NOT_ALLOWED, "the route takes another method".into())
        });
    tokio::select! {
        served = axum::serve(listener, routes).with_graceful_shutdown(stop.clone()) => served?,
        () = stop.then(|()| tokio::time::sleep(DRAIN)) => {}
    }
    Ok(())
}

/// Is sent as `{"error": "…"}`.
pub(crate) struct Failure(pub StatusCode, pub String);

pub(crate) fn bad(why: String) -> Failure {
    Failure(StatusCode::BAD_REQUEST, why)
}

impl From<CallError> for Failure {
    fn from(error: CallError) -> Self {
        let status = match error.outcome() {
            Outcome::DidNotRun => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::GATEWAY_TIMEOUT,
        };
        Self(status, error.to_string())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": self.1 }))).into_response()
    }
}
