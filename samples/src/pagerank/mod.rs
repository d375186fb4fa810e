//! `pagerank`: the rank of each vertex of a directed graph, with combined messages and a reduction.

mod vertex;

use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
pub use vertex::{Vertex, ranks, start};
use warpgrain::{Bridge, Silo};

use crate::text::{self, shown};

/// The messages of so many edges fit one round of a step.
const MOST_EDGES: usize = 150_000_000;

/// The graph, and how long its ranks flow.
#[derive(clap::Args, Debug)]
pub struct Args {
    /// A file with an edge in each line: two integers, from and to
    pub file: PathBuf,
    /// How many steps to take
    #[arg(long, default_value_t = 20)]
    pub steps: u64,
}

/// Writes each vertex and its rank to `out`, in the order of the vertices.
pub async fn run(Args { file, steps }: Args, bridge: Bridge, out: impl Write) -> Result<()> {
    let edges = parse(&text::read(&file)?).with_context(|| file.display().to_string())?;
    let mut names = edges.as_flattened().to_vec();
    names.sort_unstable();
    names.dedup();
    let number = |name: i128| names.binary_search(&name).expect("each vertex is there") as u32;
    let (vertices, count) = (names.len() as u32, edges.len());
    let edges = edges.into_iter().map(|[from, to]| (number(from), number(to))).collect();

    let silo = start(Silo::builder().bridge(bridge), vertices, edges).await?;
    let began = Instant::now();
    silo.steps_with(Vertex::TICK, vertices.into(), steps).await?;
    eprintln!(
        "{steps} steps over {vertices} vertices and {count} edges took {:.2} s",
        began.elapsed().as_secs_f64()
    );

    let mut out = BufWriter::new(out);
    writeln!(out, "vertex,rank")?;
    names
        .iter()
        .zip(ranks(&silo).await?)
        .try_for_each(|(name, rank)| writeln!(out, "{name},{rank:?}"))?;
    out.flush()?;
    Ok(silo.shutdown().await?)
}

fn parse(text: &str) -> Result<Vec<[i128; 2]>> {
    let mut edges = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        let separates = |letter: char| letter.is_whitespace() || matches!(letter, ',' | ';');
        let mut fields =
            line.split(separates).filter(|it| !it.is_empty()).map(|it| it.trim_matches('"'));
        let fields = [fields.next(), fields.next(), fields.next()];
        match fields.map(|field| field.map(str::parse)) {
            [None, ..] => {}
            _ if fields[0].is_some_and(|first| first.starts_with('#')) => {}
            [Some(Ok(from)), Some(Ok(to)), None] => edges.push([from, to]),
            _ => bail!(
                "line {number}: expected two integers or a comment that starts with `#`, and found {}",
                shown(line)
            ),
        }
        ensure!(edges.len() <= MOST_EDGES, "line {number}: there are more than {MOST_EDGES} edges");
    }
    Ok(edges)
}
