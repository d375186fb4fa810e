//! A node comes back whose lease had run out. Nodes that started meanwhile took it for dead, and so
//! were free to change its types.

use super::program::{State, keeps_keys};
use super::record::Stored;
use super::{Catalog, survey};
use crate::store::{Commit, StoreError, Timed};

impl Catalog {
    /// Lists the node, which has its lease again, as a host of its types. Or gives one that it must
    /// not serve any more.
    pub async fn rejoin(&self, store: &Timed, node: u64) -> Result<Option<String>, StoreError> {
        let (mut stored, left) = (Stored::read(store).await?, self.contents.lock().clone());
        for declared in self.program.types() {
            let (kind, name, now) = (declared.kind, &declared.name, &mut stored.contents);
            let Some(own) = left.entry(kind, name) else { continue };
            if now.renames.iter().any(|it| it.kind == kind && it.from == *name)
                || now
                    .moves
                    .iter()
                    .any(|it| it.kind == kind && (it.from == *name || it.to == *name))
            {
                return Ok(Some(name.clone()));
            }
            // A type without records loses its entry when nobody hosts it.
            if now.entry(kind, name).is_none() {
                now.entries.push(own.clone());
            }
            for entry in now.entries.iter_mut().filter(|it| it.kind == kind && it.name == *name) {
                let has_key = keeps_keys(kind, &entry.key, &declared.key);
                let last = entry.states.last().zip(own.states.last());
                let fits = match declared.state {
                    State::Volatile => has_key || !survey::has_records(store, kind, name).await?,
                    _ => has_key && last.is_some_and(|(last, own)| last.is_same(kind, own)),
                };
                if !fits {
                    return Ok(Some(name.clone()));
                }
                entry.nodes.retain(|&id| id != node);
                entry.nodes.push(node);
            }
        }
        // Even if nothing differs: a node that is starting, and took this one for dead, then looks again.
        stored.write(store, Commit::new()).await?;
        self.adopt(stored.contents);
        Ok(None)
    }
}
