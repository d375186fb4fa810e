//! Taking a type's records to another name, with their keys converted or not.
//!
//! A commit puts records in their new place and removes them from the old, so a move that was cut
//! off goes on with what is left. New keys could pass for old ones, so converted records first go
//! to a name of the silo's own, and a second move brings them back.

use std::collections::HashMap;

use super::program::{Declared, Program, Rekey, State};
use super::record::{Move, Stored};
use super::{Kind, survey};
use crate::durable::outbox::relocation::{self as messages, messages_of};
use crate::durable::resident_state::relocation;
use crate::error::{CatalogError, StartError};
use crate::format::fingerprint;
use crate::format::reminder::{COLLECTION as REMINDERS, Owner};
use crate::limits::{LONGEST_GRAIN_KEY, MOVED_AT_ONCE, MOVED_BYTES, SCAN_PAGE};
use crate::store::{Commit, Expect, Record, Timed};

const STAGING: &str = "warpgrain.rekeyed";

/// The moves that bring the records under `from` to the type `to`. With a `rekey`, this first makes
/// sure that every key can be converted.
pub async fn plan(
    store: &Timed,
    from: &str,
    to: &Declared,
    rekey: Option<&Rekey>,
) -> Result<Vec<Move>, StartError> {
    let go = |from: &str, name: &str, rekey| Move {
        kind: to.kind,
        from: from.to_owned(),
        to: name.to_owned(),
        rekey,
    };
    let Some(rekey) = rekey else { return Ok(vec![go(from, &to.name, None)]) };
    rehearse(store, from, to, rekey).await?;
    Ok(vec![
        go(from, STAGING, Some((to.name.clone(), rekey.from.clone()))),
        go(STAGING, &to.name, None),
    ])
}

async fn rehearse(
    store: &Timed,
    from: &str,
    to: &Declared,
    rekey: &Rekey,
) -> Result<(), StartError> {
    let refuse = |why: &str| Err(refusal(to, why.to_owned()));
    if survey::has_messages(store, to.kind, from).await? {
        return refuse(
            "stored messages have the old ones; let the old program `settle`, and discard its dead letters",
        );
    }
    let mut keys = survey::reminded_keys(store, to.kind, from, usize::MAX).await?;
    keys.extend(messages::subscribed_keys(store, to.kind, from).await?.into_iter().map(|it| it.0));
    match rekey.from_data {
        None => keys.extend(survey::host_keys(store, from).await?),
        Some(old) => {
            let stamps = relocation::stamps(store, from).await?;
            if !stamps.is_empty() && matches!(to.state, State::Volatile) {
                return refuse("it has stored states; keep it stored until they are converted");
            } else if stamps.iter().any(|it| it.key != fingerprint(old)) {
                return refuse("the function takes another type than the stored key's");
            } else if stamps.len() > 1 {
                return refuse("its states have several versions; first migrate all of them");
            }
            keys.extend(relocation::Grains::read(store, from).await?.keys());
        }
    }
    let mut old_by_new = HashMap::new();
    for old in &keys {
        let new = rekey.convert(old).map_err(|why| refusal(to, why))?;
        if new.len() > LONGEST_GRAIN_KEY {
            return refuse(&format!(
                "a new one is past {LONGEST_GRAIN_KEY} bytes; make it shorter"
            ));
        }
        if let Some(other) = old_by_new.insert(new, old).filter(|other| *other != old) {
            return refuse(&format!("{other:02x?} and {old:02x?} give the same; keep them apart"));
        }
    }
    Ok(())
}

fn refusal(of: &Declared, why: String) -> StartError {
    CatalogError::Rekey { grain: of.name.clone(), why }.into()
}

/// Makes all the moves that the catalog lists.
pub async fn finish(
    store: &Timed,
    stored: &mut Stored,
    program: &Program,
) -> Result<(), StartError> {
    while let Some(next) = stored.contents.moves.first().cloned() {
        let rekey = match &next.rekey {
            Some((name, old)) => Some(resume(&next, name, old, stored, program)?),
            None => None,
        };
        Mover { store, stored, next: &next, rekey }.run().await?;
        stored.contents.moves.remove(0);
        stored.write(store, Commit::new()).await?;
    }
    Ok(())
}

/// The type and the function for a move, which another run of the program may have begun.
fn resume<'a>(
    next: &Move,
    name: &str,
    old: &crate::value::layout::Layout,
    stored: &Stored,
    program: &'a Program,
) -> Result<(&'a Declared, &'a Rekey), CatalogError> {
    let key = stored.contents.entry(next.kind, name).map(|entry| &entry.key);
    let declared = program.get(next.kind, name).filter(|it| Some(&it.key) == key);
    declared.and_then(|it| Some((it, program.rekey(it, Some(old))?))).ok_or_else(|| {
        let why = "an earlier start was cut off while it did so; run that program again".to_owned();
        CatalogError::Rekey { grain: name.to_owned(), why }
    })
}

struct Mover<'a> {
    store: &'a Timed,
    stored: &'a mut Stored,
    next: &'a Move,
    rekey: Option<(&'a Declared, &'a Rekey)>,
}

impl Mover<'_> {
    async fn run(mut self) -> Result<(), StartError> {
        let (Move { kind, from, to, .. }, rekey) = (self.next, self.rekey);
        let new_key = |old: &[u8]| match rekey {
            Some((of, rekey)) => rekey.convert(old).map_err(|why| refusal(of, why)),
            None => Ok(old.to_vec()),
        };
        match (kind, rekey.map(|(declared, _)| &declared.state)) {
            (Kind::Host, _) => {
                self.each(from, to, |it| Ok(Some((new_key(&it.key)?, it.value)))).await?
            }
            (Kind::Resident, Some(State::Resident(schema))) => {
                let grains = relocation::Grains::read(self.store, from).await?;
                let commit = grains.rekeyed(to, &schema.stamp, new_key)?;
                self.stored.write(self.store, commit).await?;
            }
            (Kind::Resident, _) => {
                for collection_of in [relocation::pages_of, messages_of] {
                    let (from, to) = (collection_of(from), collection_of(to));
                    let reseal = |it: Record| {
                        let value = relocation::reseal(&it, &from, &to)?;
                        Ok(Some((it.key, value)))
                    };
                    self.each(&from, &to, reseal).await?;
                }
            }
        }
        // There are none where keys change.
        for collection in messages::COLLECTIONS {
            let rename = |it: Record| {
                Ok(messages::renamed(collection, &it, *kind, (from, to))?
                    .map(|value| (it.key, value)))
            };
            self.each(collection, collection, rename).await?;
        }
        let (key_type, mut next) = (rekey.map(|(_, rekey)| rekey.key_type), Vec::new());
        while let Some(page) =
            self.store.page(messages::SUBSCRIPTIONS, &mut next, SCAN_PAGE).await?
        {
            let commit = page.iter().try_fold(Commit::new(), |commit, record| {
                messages::move_subscription(commit, record, (*kind, from, to), key_type, new_key)
            })?;
            if !commit.writes.is_empty() {
                self.stored.write(self.store, commit).await?;
            }
        }
        let readdress = |it: Record| match Owner::of(&it.key, *kind == Kind::Resident, from) {
            Some(owner) => Ok(Some((owner.record_key(to, &new_key(owner.key())?), it.value))),
            None => Ok(None),
        };
        self.each(REMINDERS, REMINDERS, readdress).await
    }

    /// Moves each record of a collection for which `change` gives a new key and value.
    async fn each(
        &mut self,
        from: &str,
        to: &str,
        change: impl Fn(Record) -> Result<Option<(Vec<u8>, Vec<u8>)>, StartError>,
    ) -> Result<(), StartError> {
        let (mut next, mut commit, mut bytes) = (Vec::new(), Commit::new(), 0);
        while let Some(page) = self.store.page(from, &mut next, SCAN_PAGE).await? {
            for record in page {
                let old = record.key.clone();
                if let Some((key, value)) = change(record)? {
                    bytes += value.len();
                    if (from, &old) != (to, &key) {
                        commit = commit.remove(from, &old, Expect::Any);
                    }
                    commit = commit.put(to, &key, value, Expect::Any);
                }
            }
            if commit.writes.len() >= 2 * MOVED_AT_ONCE || bytes >= MOVED_BYTES {
                self.stored.write(self.store, std::mem::take(&mut commit)).await?;
                bytes = 0;
            }
        }
        if !commit.writes.is_empty() {
            self.stored.write(self.store, commit).await?;
        }
        Ok(())
    }
}
