//! Meters that remember their readings, behind HTTP.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::{Json, Router, routing::post};
use serde::Serialize;
use warpgrain::store::DiskStore;
use warpgrain::{DeviceData, FixedString, Outcome, ResidentOptions, Silo, resident};

type Name = FixedString<32>;

#[derive(DeviceData, Default, Clone, Copy, Serialize)]
struct Meter {
    count: u64,
    mean: f64,
}

#[resident(key = Name)]
impl Meter {
    fn record(&mut self, value: f64) -> Meter {
        self.count += 1;
        self.mean += (value - self.mean) / self.count as f64;
        *self
    }
}

async fn record(
    State(silo): State<Silo>,
    Path(name): Path<Name>,
    Json(value): Json<f64>,
) -> Result<Json<Meter>, (StatusCode, String)> {
    silo.grain::<Meter>(name).record(value).await.map(Json).map_err(|error| {
        let status = match error.outcome() {
            Outcome::DidNotRun => StatusCode::SERVICE_UNAVAILABLE,
            Outcome::MayHaveRun => StatusCode::GATEWAY_TIMEOUT,
            Outcome::Ran => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (status, error.to_string())
    })
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let silo = Silo::builder()
        .store(DiskStore::open("data")?)
        .resident_with::<Meter>(ResidentOptions::durable())
        .start()
        .await?;

    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:3000".into());
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("listening on {}", listener.local_addr()?);
    let routes = Router::new().route("/meters/{name}", post(record)).with_state(silo.clone());
    let stop = async { _ = tokio::signal::ctrl_c().await };
    axum::serve(listener, routes).with_graceful_shutdown(stop).await?;
    Ok(silo.shutdown().await?)
}
