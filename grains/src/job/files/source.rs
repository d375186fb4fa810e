//! Reading a file of JSON Lines.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;

use async_trait::async_trait;
use rayon::iter::Either;
use rayon::prelude::*;
use serde::de::DeserializeOwned;

use super::{Place, blocking};
use crate::job::limits::{CHUNK_BYTES, LONGEST_LINE};
use crate::job::{Chunk, ConnectorError, Partition, Source, Unreadable};

/// A file with a JSON value in each line, as one partition. It is parsed on all cores.
///
/// It is UTF-8, and may have a byte order mark, CRLF, blank lines and no last newline. A line that is no record
/// becomes a dead letter, and one of more than 8 MiB ends the job. A job that has stored a position refuses another
/// file, but goes on with one that has moved or grown.
#[derive(Clone, Debug)]
pub struct JsonLinesSource(PathBuf);

impl JsonLinesSource {
    /// The file is opened when the job starts.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }
}

#[async_trait]
impl<R: DeserializeOwned + Send + 'static> Source<R> for JsonLinesSource {
    async fn partitions(&self) -> Result<Vec<String>, ConnectorError> {
        Ok(vec!["file".to_owned()])
    }

    async fn open(
        &self,
        _: &str,
        position: Option<&[u8]>,
    ) -> Result<Box<dyn Partition<R>>, ConnectorError> {
        let (path, place) = (self.0.clone(), position.map(Place::decode));
        let open = move || {
            let (mut file, place) = (File::open(&path)?, place.transpose()?);
            place.map(|place| place.seek(&mut file)).transpose()?;
            io::Result::Ok(Lines {
                path,
                file,
                place: place.unwrap_or_default(),
                unread: Vec::new(),
            })
        };
        let lines =
            blocking(open).await.map_err(|error| ConnectorError::of(self.0.display(), error))?;
        Ok(Box::new(Some(lines)))
    }
}

struct Lines {
    path: PathBuf,
    file: File,
    place: Place,
    /// What has been read after that place: the start of a line.
    unread: Vec<u8>,
}

#[async_trait]
impl<R: DeserializeOwned + Send + 'static> Partition<R> for Option<Lines> {
    async fn read(&mut self) -> Result<Option<Chunk<R>>, ConnectorError> {
        let mut lines = self.take().expect("no read is given up");
        let (lines, chunk) = blocking(move || {
            let chunk =
                lines.whole_lines().map(|text| (!text.is_empty()).then(|| lines.parse(&text)));
            (lines, chunk)
        })
        .await;
        let path = &self.insert(lines).path;
        chunk.map_err(|error| ConnectorError::of(path.display(), error))
    }
}

impl Lines {
    /// The next lines, or nothing at the end. It does not wait for more of a pipe than a line.
    fn whole_lines(&mut self) -> io::Result<Vec<u8>> {
        let mut text = std::mem::take(&mut self.unread);
        let mut block = vec![0; CHUNK_BYTES];
        loop {
            let count = match self.file.read(&mut block) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                count => count?,
            };
            let new = &block[..count];
            if text.len() + new.iter().position(|&byte| byte == b'\n').unwrap_or(count)
                > LONGEST_LINE
            {
                return Err(io::Error::other(format!(
                    "line {} is longer than {LONGEST_LINE} bytes",
                    self.place.lines + 1
                )));
            }
            let end = new.iter().rposition(|&byte| byte == b'\n').map(|last| text.len() + last + 1);
            text.extend_from_slice(new);
            if self.place.offset == 0
                && [b"\xFF\xFE", b"\xFE\xFF"].iter().any(|mark| text.starts_with(*mark))
            {
                return Err(io::Error::other("it is UTF-16; save it as UTF-8"));
            }
            if end.is_some() || count == 0 {
                self.unread = text.split_off(end.unwrap_or(text.len()));
                return Ok(text);
            }
        }
    }

    fn parse<R: DeserializeOwned + Send>(&mut self, text: &[u8]) -> Chunk<R> {
        let lines: Vec<&[u8]> =
            text.strip_suffix(b"\n").unwrap_or(text).par_split(|&byte| byte == b'\n').collect();
        let parse = |(index, line): (usize, &&[u8])| {
            // Files that have been joined have a mark at the start of each.
            let line = line.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(line).trim_ascii_end();
            (!line.is_empty()).then(|| match serde_json::from_slice(line) {
                Ok(record) => Either::Left(record),
                Err(error) => {
                    let (number, error) = (
                        self.place.lines + index as u64 + 1,
                        error.to_string().replace(" line 1 column ", " column "),
                    );
                    Either::Right(Unreadable {
                        cause: format!("{}:{number}: {error}", self.path.display()),
                        bytes: line.to_vec(),
                    })
                }
            })
        };
        let (records, unreadable) =
            lines.par_iter().enumerate().filter_map(parse).partition_map(|it| it);
        self.place = self.place.after(text, lines.len());
        Chunk { unreadable, ..Chunk::new(records, self.place.encode()) }
    }
}
