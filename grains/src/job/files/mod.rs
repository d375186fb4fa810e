//! Files of JSON Lines, as a source and as a sink.

mod sink;
mod source;

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use serde::{Deserialize, Serialize};
pub use sink::JsonLinesSink;
pub use source::JsonLinesSource;

use super::blocking;
use super::limits::CHECKED_BYTES;
use crate::value::portable;

/// A place in a file, with a checksum of the bytes just before it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Place {
    offset: u64,
    lines: u64,
    checked: u32,
    checksum: u32,
}

impl Place {
    fn decode(bytes: &[u8]) -> io::Result<Self> {
        portable::from_bytes(bytes)
            .ok_or_else(|| io::Error::other("the stored position is not one of a file"))
    }

    fn encode(&self) -> Vec<u8> {
        portable::to_bytes(self)
    }

    /// The place after these further bytes and lines.
    fn after(self, bytes: &[u8], lines: usize) -> Self {
        let last = &bytes[bytes.len().saturating_sub(CHECKED_BYTES)..];
        let (offset, lines) = (self.offset + bytes.len() as u64, self.lines + lines as u64);
        Self { offset, lines, checked: last.len() as u32, checksum: crc32fast::hash(last) }
    }

    /// Goes there, unless the file is another.
    fn seek(&self, file: &mut File) -> io::Result<()> {
        let mut last = Vec::new();
        file.seek(SeekFrom::Start(self.offset.saturating_sub(self.checked.into())))?;
        file.take(self.checked.into()).read_to_end(&mut last)?;
        if last.len() == self.checked as usize && crc32fast::hash(&last) == self.checksum {
            return Ok(());
        }
        Err(self.wrong_file_error())
    }

    fn wrong_file_error(&self) -> io::Error {
        let offset = self.offset;
        io::Error::other(format!(
            "it is not the file whose first {offset} bytes the store knows of; put that back, or start again \
             with a new store and new output files"
        ))
    }
}
