//! Reads a file's rows as a stream of batches.

use std::io::{self, BufReader, Cursor, Read};
use std::sync::Arc;
use std::thread;

use futures::{Stream, StreamExt, stream};
use tokio::sync::mpsc;

use super::chunks::{Chunk, Chunks};
use super::header::{self, Columns};
use super::mark::Mark;
use super::records::Records;
use super::rows::Layout;
use super::{BadRow, Decimal, Rows, encoding};
use crate::monitor::parallel::in_parallel;

/// The chunks that may wait to be parsed.
const AHEAD: usize = 8;

type Cut = Result<(Arc<Layout>, Chunk), BadRow>;

/// The batches of the file that `open` gives. `series` names the rows if no column does. The rows
/// before a bad one come first, then its error, after which the stream is of no use.
pub fn read<R: Read>(
    open: impl FnOnce() -> io::Result<R> + Send + 'static,
    series: String,
    decimal: Option<Decimal>,
) -> impl Stream<Item = Result<Rows, BadRow>> {
    let (chunks, mut cut) = mpsc::channel(AHEAD);
    // Not a task of tokio's, which would keep the process waiting on standard input after an error.
    thread::spawn(move || {
        if let Err(error) = cut_file(open, series, &chunks) {
            _ = chunks.blocking_send(Err(error));
        }
    });

    let mut mark = Mark::default();
    decimal.inspect(|given| _ = mark.known.set(*given));
    let known = mark.known.clone();
    let parse = move |(layout, chunk): (Arc<Layout>, Chunk)| {
        let parsed = layout.parse(chunk, known.get().copied());
        (layout, parsed)
    };
    let parsed = in_parallel(stream::poll_fn(move |cx| cut.poll_recv(cx)), parse);
    let settle = move |next| {
        stream::iter(match next {
            Some(Ok((layout, parsed))) => mark.take(layout, parsed),
            Some(Err(error)) => {
                let rows = mark.end().into_iter().take_while(Result::is_ok);
                rows.chain([Err(error)]).collect()
            }
            None => mark.end(),
        })
    };
    parsed.map(Some).chain(stream::iter([None])).flat_map(settle)
}

fn cut_file<R: Read>(
    open: impl FnOnce() -> io::Result<R>,
    series: String,
    chunks: &mpsc::Sender<Cut>,
) -> Result<(), BadRow> {
    let input = open().and_then(encoding::without_mark).map_err(|error| BadRow::new(1, error))?;
    let mut input = BufReader::new(input);
    let header::Found { text, delimiter, above } = header::find(&mut input)?;
    let mut cut = Chunks::new(Cursor::new(text).chain(input), delimiter, above);

    // More than the line that was found, if a quoted name has a line end in it.
    let mut first = cut.next().transpose()?.ok_or_else(|| BadRow::new(1, "the file is empty"))?;
    let mut header = Records::new(&first.bytes, delimiter, above);
    header.advance()?;
    let (layout, end) =
        (Layout { columns: Columns::of(&header)?, delimiter, series }, header.end());
    first.above.pass(&first.bytes[..end]);
    first.bytes.drain(..end);

    let layout = Arc::new(layout);
    for chunk in [Ok(first)].into_iter().chain(cut) {
        if chunks.blocking_send(Ok((layout.clone(), chunk?))).is_err() {
            break;
        }
    }
    Ok(())
}
