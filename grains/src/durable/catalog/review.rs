//! Comparing the catalog with the program, by names and keys. This reads the store, and writes nothing.
//!
//! A difference matters only if the store has records of the type, or a live node may write some.

use super::program::{Declared, Program, Rekey, State, keeps_keys};
use super::record::{Contents, Entry, Rename};
use super::{Kind, moves, states, survey};
use crate::error::{CatalogError, StartError};
use crate::store::Timed;

pub struct Review<'a> {
    store: &'a Timed,
    program: &'a Program,
    /// Its entries list only live peers.
    contents: Contents,
    /// The other live nodes, in a cluster.
    peers: Option<Vec<u64>>,
    node: Option<u64>,
}

impl<'a> Review<'a> {
    pub fn new(
        store: &'a Timed,
        program: &'a Program,
        mut contents: Contents,
        mut peers: Option<Vec<u64>>,
        node: Option<u64>,
    ) -> Self {
        if let Some(peers) = &mut peers {
            peers.retain(|&id| Some(id) != node);
        }
        for entry in &mut contents.entries {
            entry.nodes.retain(|id| peers.as_ref().is_some_and(|peers| peers.contains(id)));
        }
        Self { store, program, contents, peers, node }
    }

    /// The catalog for this program.
    pub async fn run(mut self) -> Result<Contents, StartError> {
        let mut entries = Vec::new();
        let program = self.program;
        for declared in Vec::from_iter(program.types()) {
            entries.push(self.carry_over(declared).await?);
        }
        for entry in self.contents.entries.clone() {
            let (kind, name) = (entry.kind, &entry.name);
            let is_renamed = program.renamed_to(name).is_some_and(|to| to.kind == kind);
            if program.get(kind, name).is_none() && !is_renamed {
                entries.extend(self.leave_behind(entry).await?);
            }
        }
        entries.sort_by(|a, b| (a.kind as u8, &a.name).cmp(&(b.kind as u8, &b.name)));
        for kind in [Kind::Host, Kind::Resident] {
            let hosts_kind = |id| entries.iter().any(|it| it.kind == kind && it.nodes.contains(id));
            if !entries.iter().flat_map(|it| &it.nodes).all(hosts_kind) {
                entries.iter_mut().filter(|it| it.kind == kind).for_each(|it| it.is_apart = true);
            }
        }
        Ok(Contents { entries, ..self.contents })
    }

    /// The entry for a type that the program has.
    async fn carry_over(&mut self, declared: &'a Declared) -> Result<Entry, StartError> {
        let (kind, name) = (declared.kind, &*declared.name);
        let source = self.source_of(declared).await?;
        let entry = self.contents.entry(kind, source);
        let rekey = self.rekey_for(declared, source, entry).await?;
        let mut entry = entry.cloned().unwrap_or_else(|| Entry {
            kind,
            name: name.to_owned(),
            key: declared.key.clone(),
            states: Vec::new(),
            retired: false,
            nodes: Vec::new(),
            is_apart: false,
        });
        if !matches!(declared.state, State::Volatile) {
            if states::carry_over(self.store, declared, source, &mut entry, rekey.is_some()).await?
            {
                self.check_unhosted(kind, source)?;
            }
            entry.retired = false;
        } else if entry.states.is_empty() {
            entry.retired = false;
        } else if entry.retired || self.program.retires(name) {
            entry.retired = true;
        } else if survey::has_states(self.store, kind, source).await? {
            return Err(CatalogError::Missing { grain: name.to_owned(), new: Vec::new() }.into());
        }
        if source != name || rekey.is_some() {
            self.check_unhosted(kind, source)?;
            self.contents.moves.extend(moves::plan(self.store, source, declared, rekey).await?);
        }
        entry.nodes.extend(self.node);
        Ok(Entry { name: name.to_owned(), key: declared.key.clone(), ..entry })
    }

    /// The name that the type's records are under. This notes the renames that lead to the type.
    async fn source_of(&mut self, declared: &'a Declared) -> Result<&'a str, StartError> {
        let (kind, name, program) = (declared.kind, &*declared.name, self.program);
        self.contents.renames.retain(|it| (it.kind, &*it.from) != (kind, name));
        let mut source = name;
        for (from, _) in &program.renames {
            let is_its = program.renamed_to(from).is_some_and(|to| std::ptr::eq(to, declared));
            let is_done =
                self.contents.renames.iter().any(|it| it.kind == kind && it.from == *from);
            if !is_its || is_done {
                continue;
            }
            if self.is_in_use(kind, from).await? {
                if source != name || self.is_in_use(kind, name).await? {
                    let (from, to) = (from.clone(), name.to_owned());
                    return Err(CatalogError::Taken { from, to }.into());
                }
                source = from;
            }
            let renames = &mut self.contents.renames;
            let earlier = renames.iter_mut().filter(|it| it.kind == kind && it.to == *from);
            earlier.for_each(|it| it.to = name.to_owned());
            renames.push(Rename { kind, from: from.clone(), to: name.to_owned() });
        }
        Ok(source)
    }

    /// The function that the stored keys need, if any.
    async fn rekey_for(
        &self,
        declared: &Declared,
        source: &str,
        entry: Option<&Entry>,
    ) -> Result<Option<&'a Rekey>, StartError> {
        let stored = entry.map(|entry| &entry.key);
        let rekey = self.program.rekey(declared, stored);
        if stored.map_or(rekey.is_none(), |it| keeps_keys(declared.kind, it, &declared.key)) {
            return Ok(None);
        }
        // Nodes may differ in a volatile type: calls between them then fail.
        let is_volatile = matches!(declared.state, State::Volatile);
        let is_hosted = !is_volatile && self.is_hosted(declared.kind, source);
        if !is_hosted && !survey::has_records(self.store, declared.kind, source).await? {
            return Ok(None);
        }
        Ok(Some(rekey.ok_or_else(|| states::other_key(declared, stored))?))
    }

    /// What stays of the entry for a type that the program lacks.
    async fn leave_behind(&self, mut entry: Entry) -> Result<Option<Entry>, StartError> {
        entry.retired |= self.program.retires(&entry.name);
        let own = || self.program.types().filter(|it| it.kind == entry.kind);
        // Nodes with only host types and nodes with only resident types start in any order.
        let is_others = entry.is_apart && self.peers.is_some() && own().next().is_none();
        if entry.retired || is_others || !entry.nodes.is_empty() {
            return Ok(Some(entry));
        }
        let new = own().filter(|it| self.contents.entry(it.kind, &it.name).is_none());
        let new = Vec::from_iter(new.map(|it| it.name.clone()));
        match survey::has_records(self.store, entry.kind, &entry.name).await? {
            true => Err(CatalogError::Missing { grain: entry.name, new }.into()),
            false => Ok(None),
        }
    }

    async fn is_in_use(&self, kind: Kind, name: &str) -> Result<bool, StartError> {
        Ok(self.is_hosted(kind, name) || survey::has_records(self.store, kind, name).await?)
    }

    fn is_hosted(&self, kind: Kind, name: &str) -> bool {
        self.contents.entry(kind, name).is_some_and(|entry| !entry.nodes.is_empty())
    }

    /// A node that the catalog does not list may host anything.
    fn check_unhosted(&self, kind: Kind, name: &str) -> Result<(), CatalogError> {
        let is_listed = |id| self.contents.entries.iter().any(|it| it.nodes.contains(id));
        match self.is_hosted(kind, name) || !self.peers.iter().flatten().all(is_listed) {
            true => Err(CatalogError::Hosted { grain: name.to_owned() }),
            false => Ok(()),
        }
    }
}

/// A client reads stored states and reminders by their keys. It lacks types as a rule, and is
/// upgraded after the nodes.
pub fn check_client(contents: &Contents, program: &Program) -> Result<(), CatalogError> {
    for declared in program.types().filter(|it| !matches!(it.state, State::Volatile)) {
        let stored = contents.entry(declared.kind, &declared.name).map(|entry| &entry.key);
        let is_same = |stored| {
            keeps_keys(declared.kind, stored, &declared.key)
                || keeps_keys(declared.kind, &declared.key, stored)
        };
        if !stored.is_none_or(is_same) {
            return Err(states::other_key(declared, stored));
        }
    }
    Ok(())
}
