//! The layouts that a type's stored states may have.

use std::sync::Arc;

use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use super::Layout;
use super::compare::{Fit, compare};
use crate::envelope::Kind;
use crate::format::Stamp;

/// A state's type as some release had it. One version has several if fields were added or reordered.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Revision {
    pub version: u32,
    /// As in a resident type's pages. 0 for a host type, whose records each have their own.
    pub fingerprint: u64,
    pub layout: Layout,
}

impl Revision {
    /// Whether each reads the other's records as they are.
    pub(crate) fn is_same(&self, kind: Kind, other: &Self) -> bool {
        (self.version, self.fingerprint) == (other.version, other.fingerprint)
            && compare(kind, &self.layout, &other.layout) == Fit::Same
    }

    pub fn has_stamp(&self, stamp: &Stamp) -> bool {
        (self.version, self.fingerprint) == (stamp.version, stamp.state)
    }
}

/// One type's revisions, oldest first. The catalog fills them in before any state is read.
#[derive(Clone, Default)]
pub(crate) struct Revisions(Arc<RwLock<Arc<[Revision]>>>);

impl Revisions {
    pub fn get(&self) -> Arc<[Revision]> {
        self.0.read().clone()
    }

    pub(crate) fn set(&self, revisions: &[Revision]) {
        *self.0.write() = revisions.into();
    }
}
