//! What the disk of the temporary directory writes and syncs.

use std::io::Write;
use std::time::Instant;

use anyhow::Result;

use crate::harness::Setup;

/// Bytes a second, appended to a file that is synced after each 16 MiB.
pub async fn synced_bytes(setup: &Setup) -> Result<f64> {
    let mut chunk = vec![0; setup.size(16 << 20, 1 << 12)];
    fastrand::fill(&mut chunk);
    let append = async || {
        let (mut file, mut bytes) = (tempfile::tempfile()?, 0);
        let start = Instant::now();
        while bytes == 0 || start.elapsed() < setup.run_time() / 2 {
            file.write_all(&chunk)?;
            file.sync_data()?;
            bytes += chunk.len();
        }
        Ok(bytes as f64 / start.elapsed().as_secs_f64())
    };
    setup.median(append).await
}
