//! The catalog in the store, as `docs/formats.md` lays it out.
//!
//! Stores that were written with it must open for ever, so nothing here may change its meaning.

use serde::{Deserialize, Serialize};

use super::Kind;
use crate::store::{Commit, Expect, StoreError, Timed};
use crate::value::layout::{Layout, Revision};
use crate::value::portable;

pub(crate) const COLLECTION: &str = "warpgrain.catalog";
const FORMAT: u8 = 1;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Contents {
    pub entries: Vec<Entry>,
    /// Each leads to a current name.
    pub renames: Vec<Rename>,
    /// To be made in order, before any grain runs. The entries are already as they will be then.
    pub moves: Vec<Move>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Entry {
    pub kind: Kind,
    pub name: String,
    pub key: Layout,
    /// Those that records may have, oldest first. A type that was always volatile has none.
    pub states: Vec<Revision>,
    pub retired: bool,
    /// The ids of the nodes that host it, some of which may have died.
    pub nodes: Vec<u64>,
    /// Whether its cluster has had a node without any type of its kind.
    pub is_apart: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Rename {
    pub kind: Kind,
    pub from: String,
    pub to: String,
}

/// All records of one name go to another.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Move {
    pub kind: Kind,
    pub from: String,
    pub to: String,
    /// If their keys are converted: the type whose function does so, and the key that it takes.
    pub rekey: Option<(String, Layout)>,
}

impl Contents {
    pub fn entry(&self, kind: Kind, name: &str) -> Option<&Entry> {
        self.entries.iter().find(|it| it.kind == kind && it.name == name)
    }
}

/// The contents, and the record that they are to replace.
pub(super) struct Stored {
    pub contents: Contents,
    expect: Expect,
}

impl Stored {
    pub async fn read(store: &Timed) -> Result<Self, StoreError> {
        Ok(match store.read(COLLECTION, &[]).await? {
            Some(it) => Self { contents: decode(&it.value)?, expect: Expect::Etag(it.etag) },
            None => Self { contents: Contents::default(), expect: Expect::Absent },
        })
    }

    /// Fails as a conflict if another silo has written the catalog since.
    pub async fn check_current(&self, store: &Timed) -> Result<(), StoreError> {
        match Self::read(store).await?.expect == self.expect {
            true => Ok(()),
            false => Err(StoreError::Conflict { collection: COLLECTION.to_owned() }),
        }
    }

    /// Stores the contents together with `commit`, on the same condition.
    pub async fn write(&mut self, store: &Timed, commit: Commit) -> Result<(), StoreError> {
        let mut value = [vec![FORMAT], portable::to_bytes(&self.contents)].concat();
        value.extend(crc32fast::hash(&value).to_le_bytes());
        let etag = store.commit(commit.put(COLLECTION, &[], value, self.expect)).await?;
        self.expect = Expect::Etag(etag);
        Ok(())
    }
}

fn decode(record: &[u8]) -> Result<Contents, StoreError> {
    let damaged = || StoreError::Damaged(format!("`{COLLECTION}` cannot be read"));
    let (bytes, sum) = record.split_last_chunk().ok_or_else(damaged)?;
    match bytes {
        _ if crc32fast::hash(bytes).to_le_bytes() != *sum => Err(damaged()),
        [FORMAT, body @ ..] => portable::from_bytes(body).ok_or_else(damaged),
        &[found, ..] if found > FORMAT => {
            Err(StoreError::NewerFormat { found: found.into(), known: FORMAT.into() })
        }
        _ => Err(damaged()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Deserialize)]
    struct Sample {
        _a: Option<()>,
    }

    #[test]
    fn the_bytes_of_a_catalog_never_change() {
        let (kind, name, key) = (Kind::Resident, "G".to_owned(), Layout::of_key::<u8>());
        let layout = Layout::of_serde::<Sample>();
        let states = vec![Revision { version: 7, fingerprint: 8, layout }];
        let entry =
            Entry { kind, name, key, states, retired: true, nodes: vec![9], is_apart: false };
        let contents = Contents { entries: vec![entry], ..Contents::default() };
        let (short, long) = (|n: u32| n.to_le_bytes().to_vec(), |n: u64| n.to_le_bytes().to_vec());
        let text = |text: &str| [long(text.len() as u64), text.into()].concat();
        let fields = [
            [long(1), short(0), text("G")].concat(),
            [long(1), text(""), short(1), text("u8")].concat(),
            [long(1), short(7), long(8), long(3), text(std::any::type_name::<Sample>()), short(8)]
                .concat(),
            [long(1), long(1), text("_a"), short(1), vec![1]].concat(),
            [text(""), short(3), short(2), text(""), short(1), text("unit")].concat(),
            [vec![1], long(1), long(9), vec![0], long(0), long(0)].concat(),
        ];
        assert_eq!(portable::to_bytes(&contents), fields.concat());
    }
}
