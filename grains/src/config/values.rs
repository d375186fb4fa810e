//! Reads a setting's text. An error says what to write instead.

use std::net::SocketAddr;
use std::time::Duration;

use warpgrain_bridge::Device;

type Parsed<T> = Result<T, &'static str>;

pub fn text(text: &str) -> Parsed<String> {
    if text.is_empty() { Err("a value, or leave the setting out") } else { Ok(text.to_owned()) }
}

pub fn count(text: &str) -> Parsed<u32> {
    text.parse().map_err(|_| "a whole number below 2³²")
}

pub fn switch(text: &str) -> Parsed<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "1" => Ok(true),
        "false" | "0" => Ok(false),
        _ => Err("true or false"),
    }
}

pub fn duration(text: &str) -> Parsed<Duration> {
    let duration = humantime::parse_duration(text).ok().filter(|duration| !duration.is_zero());
    duration.ok_or("a time above zero with its unit, such as 250ms, 30s or 10min")
}

pub fn bytes(text: &str) -> Parsed<usize> {
    let size = text.parse::<bytesize::ByteSize>().ok().and_then(|size| size.0.try_into().ok());
    size.ok_or("a size, such as 65536, 512MiB or 2GiB")
}

pub fn device(text: &str) -> Parsed<Device> {
    text.parse().map_err(|_| "auto, cuda, cuda:N or cpu")
}

pub fn address(text: &str) -> Parsed<SocketAddr> {
    text.parse().map_err(|_| "an IP address and a port, such as 0.0.0.0:7000")
}
