//! Scores files: one thread reads, the grains score, and the caller writes, all at once.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::thread;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tokio::sync::mpsc;
use warpgrain::Silo;

use super::saved::Keys;
use super::sheet::{Decimal, Reader, Row, Rows, Writer};
use super::sites::{Alarm, Site};

/// The batches that may wait between two stages. With the size of a batch, this bounds memory.
const AHEAD: usize = 4;

/// Rows, and the `(series, value)` of those that have something to score.
type Batch = (Rows, Vec<(u64, f64)>);

/// Takes the keys of the series that are known, and gives those of all.
pub async fn score(
    silo: &Silo,
    paths: Vec<PathBuf>,
    decimal: Option<Decimal>,
    keys: Keys,
    out: impl Write,
) -> Result<Keys> {
    let progress = progress_bar(&paths)?;
    let (batches, mut read) = mpsc::channel(AHEAD);
    let mut source = Source { decimal, progress: progress.clone(), batches, keys };
    // Not a task of tokio's, which would keep the process waiting on standard input after an error.
    let reader = thread::spawn(move || {
        let each = |path: &PathBuf| source.read(path).with_context(|| name(path));
        if let Err(error) = paths.iter().try_for_each(each) {
            let _ = source.batches.blocking_send(Err(error));
        }
        source.keys
    });

    let site = silo.grain::<Site>(0);
    let mut scored = stream::poll_fn(|cx| read.poll_recv(cx))
        .map(|batch| {
            let sent = batch.map(|(rows, readings)| (rows, site.report(readings)));
            async move {
                let (rows, scores) = sent?;
                anyhow::Ok((rows, scores.await??))
            }
        })
        .buffered(AHEAD);
    let mut writer = Writer::new(out);
    let (mut total, mut missing, mut overflowed) = (0, 0, 0);
    while let Some((rows, scores)) = scored.try_next().await? {
        writer.write(&rows, &scores).context("cannot write the scores")?;
        total += rows.iter().len();
        missing += rows.iter().len() - scores.len();
        overflowed += scores.iter().filter(|score| score.is_nan()).count();
    }
    writer.flush().context("cannot write the scores")?;
    progress.finish_and_clear();

    silo.settle().await?;
    let alerts = silo.grain::<Alarm>(0).log().await?.count;
    eprintln!("rows: {total}; empty or NaN values: {missing}; alerts: {alerts}");
    if overflowed > 0 {
        eprintln!("rows without a score, since their series' sums overflow: {overflowed}");
    }
    reader.join().ok().context("the reading thread panicked")
}

/// The reading thread.
struct Source {
    decimal: Option<Decimal>,
    progress: ProgressBar,
    batches: mpsc::Sender<Result<Batch>>,
    keys: Keys,
}

impl Source {
    fn read(&mut self, path: &Path) -> Result<()> {
        let (input, series): (Box<dyn Read>, _) = if is_stdin(path) {
            (Box::new(io::stdin()), "stdin".into())
        } else {
            (Box::new(File::open(path)?), path.file_stem().unwrap_or_default().to_string_lossy())
        };
        for rows in Reader::new(self.progress.wrap_read(input), &series, self.decimal)? {
            let rows = rows?;
            let reading = |row: Row<'_>| row.reading().map(|value| (self.key(row.series), value));
            let readings = rows.iter().filter_map(reading).collect();
            self.batches.blocking_send(Ok((rows, readings))).ok().context("the run has ended")?;
        }
        Ok(())
    }

    fn key(&mut self, series: &str) -> u64 {
        let next = self.keys.len() as u64;
        self.keys.get(series).copied().unwrap_or_else(|| {
            self.keys.insert(series.to_owned(), next);
            next
        })
    }
}

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

fn name(path: &Path) -> String {
    if is_stdin(path) { "stdin".into() } else { path.display().to_string() }
}

/// A bar over the bytes of all files. It also finds a missing file before any work is done.
fn progress_bar(paths: &[PathBuf]) -> Result<ProgressBar> {
    let mut total = Some(0);
    for path in paths {
        let file = (!is_stdin(path)).then(|| fs::metadata(path)).transpose();
        let size = file.with_context(|| name(path))?.filter(fs::Metadata::is_file);
        total = total.zip(size).map(|(total, size)| total + size.len());
    }
    // Rows on the terminal show the progress themselves, and would tear the bar.
    if io::stdout().is_terminal() {
        return Ok(ProgressBar::hidden());
    }
    let (bar, template) = match total {
        Some(total) => (ProgressBar::new(total), "{wide_bar} {bytes} of {total_bytes}, {eta} left"),
        None => (ProgressBar::no_length(), "{spinner} {bytes}, {bytes_per_sec}"),
    };
    Ok(bar
        .with_style(ProgressStyle::with_template(template)?)
        .with_finish(ProgressFinish::AndClear))
}
