//! Links between nodes: one gRPC stream in both directions, over tonic.
//!
//! Every node and client dials every node. Frames that are ready at once share a write, and HTTP/2
//! holds back a sender whose peer does not read. The frames are plain bytes to tonic, so no `protoc`
//! is needed.

mod codec;
mod dial;
mod line;
mod links;
mod listen;
mod session;
#[cfg(test)]
mod tests;

use std::error::Error;

pub use dial::{endpoint, keep_links};
pub use links::Links;
pub use listen::Listener;

use super::limits::WINDOW_BYTES;

/// The service's one method.
const PATH: &str = "/warpgrain.Node/Link";

/// h2 closes a connection whose unread frames, at 256 bytes each, outweigh half of this window. A
/// connection has one stream, whose own window must fill first so that the sender waits instead.
/// It does, since no frame with its gRPC header is under 8 bytes.
const CONNECTION_WINDOW_BYTES: u32 = WINDOW_BYTES / 8 * 256 * 2;

/// An error with its causes, which say more than tonic's own words.
pub fn explain(error: &(dyn Error + 'static)) -> String {
    let mut texts: Vec<_> =
        std::iter::successors(Some(error), |&it| it.source()).map(|it| it.to_string()).collect();
    texts.dedup();
    texts.join(": ")
}
