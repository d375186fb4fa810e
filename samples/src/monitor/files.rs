//! Scores files. Reading, parsing, scoring, formatting and writing all go on at once.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::pin::pin;

use anyhow::{Context, Result};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use warpgrain::Silo;
use warpgrain_fleet::{Alarm, Site};

use super::keys::Keys;
use super::parallel::in_parallel;
use super::sheet::{self, Decimal, HEADER, Rows};

/// The batches that may wait for their scores.
const AHEAD: usize = 4;

/// Writes the scores of the files to `out`, and adds their new series to `keys`.
pub async fn score(
    silo: &Silo,
    paths: Vec<PathBuf>,
    decimal: Option<Decimal>,
    keys: Keys,
    mut out: impl Write,
) -> Result<()> {
    let (progress, site) = (progress_bar(&paths)?, silo.grain::<Site>(0));
    let batches = stream::iter(paths).flat_map(|path| read(path, decimal, progress.clone()));
    let shared = keys.clone();
    let keyed = in_parallel(batches, move |rows| (shared.readings(&rows), rows));
    let report = |batch: Result<(_, Rows)>| {
        let sent = batch.map(|(readings, rows)| (rows, site.report(readings)));
        async move {
            let (rows, scores) = sent?;
            anyhow::Ok((rows, scores.await??))
        }
    };
    let format = |(rows, scores): (Rows, Vec<f64>)| {
        let overflowed = scores.iter().filter(|score| score.is_nan()).count();
        (sheet::format(&rows, &scores), rows.len(), scores.len(), overflowed)
    };
    let mut texts = pin!(in_parallel(keyed.map(report).buffered(AHEAD), format));

    // The header goes out with the first rows, so that a file that is refused leaves no output.
    let mut header = Some(HEADER);
    let mut write = |text: &str| {
        let written = write!(out, "{}{text}", header.take().unwrap_or(""));
        written.and_then(|()| out.flush()).context("cannot write the scores")
    };
    let (mut total, mut missing, mut overflowed) = (0, 0, 0);
    while let Some((text, rows, scores, lost)) = texts.try_next().await? {
        if rows > 0 {
            write(&text)?;
        }
        (total, missing, overflowed) = (total + rows, missing + rows - scores, overflowed + lost);
    }
    write("")?;
    progress.finish_and_clear();

    silo.settle().await?;
    let alerts = silo.grain::<Alarm>(0).log().await?.count;
    eprintln!("rows: {total}; empty or NaN values: {missing}; alerts: {alerts}");
    if let Some((one, other)) = keys.lookalikes() {
        eprintln!(
            "warning: the series {one:?} and {other:?} differ only in blanks, letter case or \
             Unicode form, and are scored apart"
        );
    }
    if overflowed > 0 {
        eprintln!("rows without a score, since their series' sums overflow: {overflowed}");
    }
    Ok(())
}

fn read(
    path: PathBuf,
    decimal: Option<Decimal>,
    progress: ProgressBar,
) -> impl Stream<Item = Result<Rows>> {
    let stem = || path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let (name, series) = (name(&path), if is_stdin(&path) { "stdin".into() } else { stem() });
    let open = move || {
        let input: Box<dyn Read> =
            if is_stdin(&path) { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        Ok(progress.wrap_read(input))
    };
    sheet::read(open, series, decimal).map(move |rows| rows.with_context(|| name.clone()))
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
