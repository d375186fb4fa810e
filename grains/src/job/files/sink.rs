//! Writing a file of JSON Lines.

use std::fs::{File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use rayon::prelude::*;
use serde::Serialize;

use super::{Place, blocking};
use crate::job::limits::CHECKED_BYTES;
use crate::job::{ConnectorError, Sink};
use crate::topics::Entry;

/// A file that gets each message once, as a line of JSON.
///
/// The file is made if there is none, and keeps what it had. From then on it is the sink's alone: each opening cuts
/// it back to its stored length, and refuses another file.
#[derive(Debug)]
pub struct JsonLinesSink {
    path: PathBuf,
    file: Option<(File, Place)>,
}

impl JsonLinesSink {
    /// The file is opened when the writing starts.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), file: None }
    }

    fn keep(&mut self, file: io::Result<(File, Place)>) -> Result<Vec<u8>, ConnectorError> {
        match file {
            Ok(file) => Ok(self.file.insert(file).1.encode()),
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::StorageFull | io::ErrorKind::WouldBlock
                ) =>
            {
                Err(ConnectorError::Unavailable(format!("{}: {error}", self.path.display())))
            }
            Err(error) => Err(ConnectorError::of(self.path.display(), error)),
        }
    }
}

#[async_trait]
impl<M: Serialize + Send + 'static> Sink<M> for JsonLinesSink {
    async fn open(&mut self, mark: Option<&[u8]>) -> Result<Vec<u8>, ConnectorError> {
        let (path, mark) = (self.path.clone(), mark.map(Place::decode));
        self.file = None;
        let file = blocking(move || open(&path, mark.transpose()?)).await;
        self.keep(file)
    }

    async fn write(&mut self, messages: Vec<Entry<M>>) -> Result<Vec<u8>, ConnectorError> {
        let (mut file, mut place) = self
            .file
            .take()
            .ok_or_else(|| ConnectorError::of(self.path.display(), "it is not open"))?;
        let write = move || {
            let parts = messages.into_par_iter().try_fold(Vec::new, |mut text, entry| {
                serde_json::to_writer(&mut text, &entry.message)?;
                text.push(b'\n');
                io::Result::Ok(text)
            });
            let text = parts.collect::<io::Result<Vec<_>>>()?.concat();
            if !text.is_empty() {
                file.write_all(&text)?;
                file.sync_data()?;
                place = place.after(&text, 0);
            }
            Ok((file, place))
        };
        let file = blocking(write).await;
        self.keep(file)
    }

    async fn close(&mut self) {
        self.file = None;
    }
}

fn open(path: &Path, mark: Option<Place>) -> io::Result<(File, Place)> {
    let written = mark.filter(|mark| mark.offset > 0);
    let file =
        File::options().read(true).write(true).create(written.is_none()).truncate(false).open(path);
    let mut file = file.map_err(|error| match written {
        Some(mark) if error.kind() == io::ErrorKind::NotFound => mark.wrong_file_error(),
        _ => error,
    })?;
    file.try_lock().map_err(|error| match error {
        // With a mark, that may be a node which has yet to learn that it has been replaced.
        TryLockError::WouldBlock => io::Error::new(
            if mark.is_some() { io::ErrorKind::WouldBlock } else { io::ErrorKind::Other },
            "another sink is writing it",
        ),
        TryLockError::Error(error) => error,
    })?;
    // With no bytes to tell it by, an empty file is known by its path.
    let path = path.canonicalize()?;
    let empty = Place {
        checksum: crc32fast::hash(path.as_os_str().as_encoded_bytes()),
        ..Place::default()
    };
    let place = match mark {
        Some(mark) if mark.offset > 0 => mark.seek(&mut file).map(|()| mark)?,
        Some(mark) if mark.checksum == empty.checksum => empty,
        _ => end_of(&mut file)?.unwrap_or(empty),
    };
    file.set_len(place.offset)?;
    file.sync_all()?;
    #[cfg(unix)]
    File::open(path.parent().expect("a file is in a directory"))?.sync_all()?;
    Ok((file, place))
}

/// Goes to the end of a file, whose last line it ends, unless it is empty.
fn end_of(file: &mut File) -> io::Result<Option<Place>> {
    let (offset, mut last) =
        (file.metadata()?.len().saturating_sub(CHECKED_BYTES as u64), Vec::new());
    file.seek(SeekFrom::Start(offset))?;
    file.read_to_end(&mut last)?;
    if last.last().is_some_and(|&byte| byte != b'\n') {
        file.write_all(b"\n")?;
        last.push(b'\n');
    }
    Ok((!last.is_empty()).then(|| Place { offset, ..Place::default() }.after(&last, 0)))
}
