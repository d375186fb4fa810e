//! Links between nodes: one gRPC stream in both directions, over tonic.
//!
//! Every node and client dials every node. Frames that are ready at once share a write, and HTTP/2
//! holds back a sender whose peer does not read. The frames are plain bytes to tonic, so no `protoc`
//! is needed.

mod codec;
mod dial;
mod line;
mod listen;
mod session;

pub use dial::{endpoint, keep_dialling};
pub use line::Lines;
pub use listen::Listener;

use std::error::Error;

/// The service's one method.
const PATH: &str = "/warpgrain.Node/Link";

/// An error with its causes, which say more than tonic's own words.
pub fn explain(error: &(dyn Error + 'static)) -> String {
    let mut texts: Vec<_> =
        std::iter::successors(Some(error), |&it| it.source()).map(|it| it.to_string()).collect();
    texts.dedup();
    texts.join(": ")
}
