//! What Prometheus and an orchestrator ask. None of it shows a key or a cause.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;

use super::Shown;
use crate::Health;
use crate::observe::status::Condition;

pub fn routes() -> Router<Arc<Shown>> {
    Router::new()
        .route("/metrics", get(metrics))
        .route("/health", get(health))
        .route("/ready", get(ready))
}

async fn metrics(State(shown): State<Arc<Shown>>) -> impl IntoResponse {
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], shown.recorder.handle().render())
}

/// Fails only when a restart would help.
async fn health(State(shown): State<Arc<Shown>>) -> (StatusCode, String) {
    let health = shown.silo.health();
    let failed = matches!(health, Health::Failed(_));
    let status = if failed { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK };
    (status, Condition::from(health).status)
}

async fn ready(State(shown): State<Arc<Shown>>) -> (StatusCode, &'static str) {
    match shown.silo.why_not_ready() {
        None => (StatusCode::OK, "ready"),
        Some(reason) => (StatusCode::SERVICE_UNAVAILABLE, reason),
    }
}
