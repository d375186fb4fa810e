//! Takes a query's rows where the command line says.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;
use warpgrain::job::Counts;
use warpgrain::{DeviceData, QueueOptions, Silo, Topic};

use super::places::Place;

const AT_ONCE: usize = 1 << 16;

/// Keeps the rows in the store until the sink has them, so that it gets each once.
pub async fn to_sink<Row: DeviceData + Serialize>(
    silo: &Silo,
    rows: Topic<Row>,
    to: Place,
    job: impl Future<Output = Result<Counts>>,
) -> Result<Counts> {
    let stream = silo
        .topic(rows)
        .named_stream_with("rows", QueueOptions::new().capacity(16 * AT_ONCE))
        .await?;
    let writing = to.write(stream).await?;
    let counts = tokio::select! {
        counts = job => counts?,
        error = writing.failed() => return Err(error.into()),
    };
    writing.flush().await?;
    Ok(counts)
}

/// Writes the rows as they come, to a new file or to `out`, or only counts them. Gives their number too.
pub async fn as_they_come<Row: DeviceData + Serialize>(
    silo: &Silo,
    rows: Topic<Row>,
    mut out: Option<impl Write>,
    job: impl Future<Output = Result<Counts>>,
) -> Result<(Counts, usize)> {
    let mut stream =
        silo.topic(rows).stream_with(QueueOptions::new().capacity(16 * AT_ONCE)).await?;
    let write = async {
        let (mut rows, mut count) = (Vec::new(), 0);
        while stream.recv_many(&mut rows, AT_ONCE).await > 0 {
            count += rows.len();
            if let Some(out) = &mut out {
                let mut text = Vec::new();
                for ((), row) in &rows {
                    serde_json::to_writer(&mut text, row)?;
                    text.push(b'\n');
                }
                out.write_all(&text).and_then(|()| out.flush())?;
            }
            rows.clear();
        }

        anyhow::Ok(count)
    };
    // The stream ends with the silo.
    let run = async {
        let counts = job.await?;
        silo.shutdown().await?;
        Ok(counts)
    };
    tokio::try_join!(run, write)
}

pub fn create(path: &Path) -> Result<BufWriter<File>> {
    Ok(BufWriter::new(File::create(path).with_context(|| path.display().to_string())?))
}
