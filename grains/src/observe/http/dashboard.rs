//! The page, and the snapshot that it polls.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, HOST, X_CONTENT_TYPE_OPTIONS};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde::Serialize;

use super::Shown;
use crate::observe::snapshot::Snapshot;
use crate::observe::status::Status;

const PAGE: &str = concat!(
    include_str!("page/index.html"),
    "<style>",
    include_str!("page/style.css"),
    "</style><script type=module>",
    include_str!("page/dom.js"),
    include_str!("page/units.js"),
    include_str!("page/chart.js"),
    include_str!("page/sections.js"),
    include_str!("page/status.js"),
    "</script>",
);

/// The page loads nothing, and its script cannot turn text into markup.
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; \
                      img-src data:; connect-src 'self'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'";

/// The latest figures with their age, and the status at the moment of asking.
#[derive(Serialize)]
struct Live<'a> {
    #[serde(flatten)]
    snapshot: &'a Snapshot,
    age_seconds: f64,
    #[serde(flatten)]
    status: Status,
    #[cfg(feature = "cluster")]
    #[serde(flatten)]
    cluster: super::members::ClusterRows,
}

pub fn routes(address: SocketAddr) -> Router<Arc<Shown>> {
    let routes = Router::new().route("/", get(Html(PAGE))).route("/snapshot.json", get(snapshot));
    routes.route_layer(middleware::from_fn_with_state(address.ip().is_loopback(), guard))
}

async fn snapshot(State(shown): State<Arc<Shown>>) -> Response {
    let Some((snapshot, taken)) = shown.snapshot.lock().clone() else {
        return (StatusCode::SERVICE_UNAVAILABLE, "starting").into_response();
    };
    let live = Live {
        snapshot: &snapshot,
        age_seconds: taken.elapsed().as_secs_f64(),
        status: shown.silo.status(),
        #[cfg(feature = "cluster")]
        cluster: shown.answers.rows(&shown.silo),
    };
    Json(live).into_response()
}

/// A site on the web can point its own name at the loopback interface, and then read what a
/// visitor's browser finds there. So a dashboard on loopback answers to local names only.
async fn guard(State(on_loopback): State<bool>, request: Request, next: Next) -> Response {
    if on_loopback && !request.headers().get(HOST).is_some_and(is_local) {
        let advice = "open the dashboard as localhost, or by its IP address";
        return (StatusCode::FORBIDDEN, advice).into_response();
    }
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-store"),
    ];
    (headers, next.run(request).await).into_response()
}

fn is_local(host: &HeaderValue) -> bool {
    Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok()
    })
}
