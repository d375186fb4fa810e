//! HTTP requests, each on a connection of its own, so that none is ever sent twice.

use std::net::SocketAddr;
use std::time::Duration;

use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

/// Longer than a call's deadline.
const PATIENCE: Duration = Duration::from_secs(45);

/// The status and the body. As a gateway would, this gives 503 if the node took no connection, and
/// 504 if it did not answer.
pub async fn request(node: SocketAddr, method: &str, path: &str, body: &str) -> (u16, Value) {
    let mut stream = match TcpStream::connect(node).await {
        Ok(stream) => stream,
        Err(error) => return (503, error.to_string().into()),
    };
    let head = format!("{method} {path} HTTP/1.1\r\nhost: bank\r\nconnection: close");
    let request = format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    let mut reply = Vec::new();
    let exchange = async {
        stream.write_all(request.as_bytes()).await?;
        stream.read_to_end(&mut reply).await
    };
    let ended = tokio::time::timeout(PATIENCE, exchange).await;
    parse(&reply).unwrap_or_else(|| (504, format!("no answer: {ended:?}").into()))
}

fn parse(reply: &[u8]) -> Option<(u16, Value)> {
    let (head, body) = str::from_utf8(reply).ok()?.split_once("\r\n\r\n")?;
    let body = if body.is_empty() { Value::Null } else { serde_json::from_str(body).ok()? };
    Some((head.split(' ').nth(1)?.parse().ok()?, body))
}

pub async fn get(node: SocketAddr, path: &str) -> (u16, Value) {
    request(node, "GET", path, "").await
}

pub async fn post(node: SocketAddr, path: &str, body: &Value) -> (u16, Value) {
    request(node, "POST", path, &body.to_string()).await
}

/// Tries until there is a value. The test's deadline ends a wait in vain.
pub async fn eventually<T>(mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    loop {
        if let Some(value) = attempt().await {
            return value;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
