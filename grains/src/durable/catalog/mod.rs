//! The store's catalog of grain types, which keeps stored records from being misread or left behind.
//!
//! At start the silo reads the catalog's `record`, and a `review` compares it with the `program`,
//! layout by layout. A difference that matters is refused, unless the builder was told of it.
//! Then the new catalog is stored, with the `moves` of records that a new name or key needs. Each
//! write expects the catalog that was read, so silos that start together take turns.
//!
//! A state whose fields were added or reordered leaves a revision, by which its records are read.

mod moves;
mod program;
mod record;
#[cfg(feature = "cluster")]
mod rejoin;
mod review;
mod states;
mod survey;

use std::sync::Arc;

use futures::future::{BoxFuture, try_join_all};
use parking_lot::Mutex;
pub(crate) use program::{Declared, Program, Rekey};
pub(crate) use record::COLLECTION;
use record::{Contents, Stored};
use review::Review;

use crate::envelope::Kind;
use crate::error::StartError;
use crate::format::SHARDS;
use crate::limits::{CATALOG_PAUSE, CATALOG_TRIES};
use crate::store::{Commit, StoreError, Timed};

/// No grain's. Claiming it fails while a cluster runs on the store.
const OWN_SHARD: u32 = 1024;

/// Gives the ids of the nodes that hold a lease.
pub(crate) type LiveNodes =
    Arc<dyn Fn() -> BoxFuture<'static, Result<Vec<u64>, StoreError>> + Send + Sync>;

/// What a silo is to the others on its store.
#[cfg_attr(not(feature = "cluster"), expect(dead_code))]
pub(crate) enum Role {
    Alone,
    Node(LiveNodes),
    /// It hosts nothing, so it changes nothing.
    Client,
}

pub(crate) struct Catalog {
    program: Program,
    role: Role,
    /// As this silo left it.
    contents: Mutex<Contents>,
}

impl Catalog {
    pub fn new(program: Program, role: Role) -> Self {
        Self { program, role, contents: Mutex::default() }
    }

    /// Brings the store in line with the program, or says why that cannot be. A node does so before
    /// it joins, and again with its id, which notes it as a host of its types.
    pub async fn open(&self, store: &Timed, node: Option<u64>) -> Result<(), StartError> {
        for _ in 1..CATALOG_TRIES {
            match self.try_to_open(store, node).await {
                Err(StartError::Store(StoreError::Conflict { .. })) => {}
                ended => return ended,
            }
            tokio::time::sleep(CATALOG_PAUSE).await;
        }
        self.try_to_open(store, node).await
    }

    async fn try_to_open(&self, store: &Timed, node: Option<u64>) -> Result<(), StartError> {
        let mut stored = Stored::read(store).await?;
        let updated = self.update(store, &mut stored, node).await;
        // What another silo has moved meanwhile can look like a difference, or like damage.
        if updated
            .as_ref()
            .is_err_and(|it| !matches!(it, StartError::Store(StoreError::Uncertain(_))))
        {
            stored.check_current(store).await?;
        }
        updated.map(|()| self.adopt(stored.contents))
    }

    fn adopt(&self, contents: Contents) {
        for declared in self.program.types() {
            let entry = contents.entry(declared.kind, &declared.name);
            if let Some((entry, revisions)) = entry.zip(declared.revisions()) {
                revisions.set(&entry.states);
            }
        }
        *self.contents.lock() = contents;
    }

    async fn update(
        &self,
        store: &Timed,
        stored: &mut Stored,
        node: Option<u64>,
    ) -> Result<(), StartError> {
        if matches!(self.role, Role::Client) {
            return Ok(review::check_client(&stored.contents, &self.program)?);
        }
        moves::finish(store, stored, &self.program).await?;
        // Read after the catalog, so that a node which the catalog lists is dead if it is not here.
        let peers = match &self.role {
            Role::Node(live) => Some(live().await?),
            _ => None,
        };
        let review = Review::new(store, &self.program, stored.contents.clone(), peers, node);
        let reviewed = review.run().await?;
        if reviewed != stored.contents {
            stored.contents = reviewed;
            self.shut_others_out(store, &stored.contents).await?;
            stored.write(store, Commit::new()).await?;
        }
        moves::finish(store, stored, &self.program).await
    }

    /// Before a lone silo moves records, this ends an earlier silo's checkpoints.
    async fn shut_others_out(&self, store: &Timed, contents: &Contents) -> Result<(), StoreError> {
        if matches!(self.role, Role::Alone) && !contents.moves.is_empty() {
            store.claim(OWN_SHARD).await?;
            if contents.moves.iter().any(|it| it.kind == Kind::Resident) {
                try_join_all((0..=SHARDS as u32).map(|shard| store.claim(shard))).await?;
            }
        }
        Ok(())
    }

    /// The retired types that this program lacks.
    pub fn retired(&self) -> Vec<(Kind, String)> {
        let contents = self.contents.lock();
        let retired = contents.entries.iter().filter(|it| it.retired);
        let lacking = retired.filter(|it| self.program.get(it.kind, &it.name).is_none());
        lacking.map(|it| (it.kind, it.name.clone())).collect()
    }

    /// Today's name of the type that was stored as `name`, through any number of renames.
    pub fn current_name(&self, kind: Kind, name: &str) -> String {
        let contents = self.contents.lock();
        let rename = contents.renames.iter().find(|it| it.kind == kind && it.from == name);
        rename.map_or(name, |it| &it.to).to_owned()
    }
}
