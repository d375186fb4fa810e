//! Running a silo: metrics, probes, spans, the dashboard, settings and the doctor.

mod browser;
mod chromium;
mod config;
mod dashboard;
mod doctor;
mod gpu_states;
mod hottest;
mod members;
mod metrics;
mod postgres;
mod probes;
mod spans;

use std::net::SocketAddr;
use std::time::Duration;

use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use warpgrain::{CallError, Context, Device, DeviceData, Silo, SiloBuilder, grain, resident};

#[derive(DeviceData, Default)]
struct Counter(u64);

#[resident]
impl Counter {
    fn add(&mut self, amount: u64) -> u64 {
        self.0 += amount;
        self.0
    }
}

#[derive(Default)]
struct Clerk;

#[grain(key = String)]
impl Clerk {
    fn note(&mut self, amount: u64) -> u64 {
        assert!(amount != 13, "unlucky");
        amount
    }

    async fn wait(&mut self, gate: tokio::sync::oneshot::Receiver<()>) {
        _ = gate.await;
    }

    async fn pass_on(&self, steps: u32, cx: &Context<Self>) -> Result<u64, CallError> {
        match steps {
            0 => cx.grain::<Counter>(7).add(1).await,
            _ => cx.grain::<Clerk>(format!("clerk {steps}")).pass_on(steps - 1).await?,
        }
    }
}

fn observed(device: Device) -> SiloBuilder {
    let silo = Silo::builder().device(device).threads(2).grain::<Clerk>();
    silo.dashboard(0).metrics_every(Duration::from_millis(20))
}

/// The status, and then the headers and the body.
async fn request(address: SocketAddr, line: &str, host: &str) -> (u16, String, String) {
    let (mut stream, mut reply) = (TcpStream::connect(address).await.unwrap(), String::new());
    let request = format!("{line} HTTP/1.0\r\nHost: {host}\r\n\r\n");
    stream.write_all(request.as_bytes()).await.unwrap();
    stream.read_to_string(&mut reply).await.unwrap();
    let (head, body) = reply.split_once("\r\n\r\n").unwrap();
    (head[9..12].parse().unwrap(), head.to_owned(), body.to_owned())
}

async fn get(address: SocketAddr, path: &str) -> (u16, String) {
    let (status, _, body) = request(address, &format!("GET {path}"), "localhost").await;
    (status, body)
}

/// The body of `path` once it is as wanted, which it must be within a minute.
async fn body_once(silo: &Silo, path: &str, wanted: impl Fn(&str) -> bool) -> String {
    let deadline = tokio::time::Instant::now() + Duration::from_secs(60);
    loop {
        let (status, body) = get(silo.dashboard_address().unwrap(), path).await;
        if status == 200 && wanted(&body) {
            return body;
        }
        assert!(tokio::time::Instant::now() < deadline, "{path} stays at {status}:\n{body}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

async fn snapshot_once(silo: &Silo, wanted: impl Fn(&Value) -> bool) -> Value {
    let parse = |body: &str| serde_json::from_str(body).unwrap();
    parse(&body_once(silo, "/snapshot.json", |body| wanted(&parse(body))).await)
}

/// Repeats `load` until `look` has ended.
async fn under_load<T>(load: impl AsyncFn(), look: impl Future<Output = T>) -> T {
    let repeat = async {
        loop {
            load().await;
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    tokio::select! {
        seen = look => seen,
        () = repeat => unreachable!(),
    }
}
