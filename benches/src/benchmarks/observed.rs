//! `bulk` with metrics and the dashboard on, and a viewer who polls both.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::harness::{Row, Setup, median};
use crate::load::{Account, Accounts, Keys, Load};

/// A tenth of the default, so that each run has several reports in it. That overstates the cost.
const PERIOD: Duration = Duration::from_millis(100);

/// The two take turns, since they differ by less than a machine drifts.
pub async fn run(setup: &Setup) -> Result<Vec<Row>> {
    let (mut plain, mut observed) = (Vec::new(), Vec::new());
    let keys = || Keys::uniform(setup.grains());
    for _ in 0..setup.size(3, 1) {
        plain.push(Load::start(setup, Accounts, keys()).await?.bulk().await?);
        let silo = setup.silo().resident::<Account>().dashboard(0).metrics_every(PERIOD);
        let load = Load::start_on(silo, setup, Accounts, keys()).await?;
        let address = load.silo.dashboard_address().context("there is no dashboard")?;
        while !get(address, "/metrics").await?.contains("warpgrain_turns_total") {
            tokio::time::sleep(PERIOD).await;
        }
        let viewer = tokio::spawn(view(address));
        observed.push(load.bulk().await?);
        viewer.await?;
    }
    Ok(vec![Row::rate("observed", median(observed), median(plain), "bulk")])
}

/// Polls until the silo has shut down.
async fn view(address: SocketAddr) {
    while get(address, "/snapshot.json").await.and(get(address, "/metrics").await).is_ok() {
        tokio::time::sleep(PERIOD).await;
    }
}

async fn get(address: SocketAddr, path: &str) -> Result<String> {
    let (mut stream, mut reply) = (TcpStream::connect(address).await?, String::new());
    stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n").as_bytes()).await?;
    stream.read_to_string(&mut reply).await?;
    ensure!(reply.starts_with("HTTP/1.0 200"), "{path} was refused: {reply}");
    Ok(reply)
}
