//! The key of each series' detector. A name can be of any length, so it is no key itself.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::RwLock;
use unicase::UniCase;
use unicode_normalization::UnicodeNormalization;

use super::sheet::Rows;

/// Keys count from 0. Clones share them.
#[derive(Clone, Default)]
pub struct Keys(Arc<RwLock<HashMap<String, u64>>>);

impl Keys {
    /// Takes the names in the order of their keys.
    pub fn new(names: impl IntoIterator<Item = String>) -> Self {
        Self(Arc::new(RwLock::new(names.into_iter().zip(0..).collect())))
    }

    /// The key and value of each row that has something to score. New series get the next keys.
    pub fn readings(&self, rows: &Rows) -> Vec<(u64, f64)> {
        let (mut readings, mut new) = (Vec::with_capacity(rows.len()), Vec::new());
        let known = self.0.read();
        for (series, value) in rows.iter().filter_map(|row| Some((row.series, row.reading()?))) {
            let key = known.get(series).copied();
            new.extend(key.is_none().then_some((readings.len(), series)));
            readings.push((key.unwrap_or(0), value));
        }
        drop(known);
        if !new.is_empty() {
            let mut keys = self.0.write();
            for (reading, series) in new {
                let next = keys.len() as u64;
                readings[reading].0 = *keys.entry(series.to_owned()).or_insert(next);
            }
        }
        readings
    }

    /// Two names that differ only in blanks, letter case or Unicode form, and so may be meant as one
    /// series.
    pub fn lookalikes(&self) -> Option<(String, String)> {
        let (keys, mut seen) = (self.0.read(), HashMap::default());
        keys.keys().find_map(|name| {
            let plain: String = name.nfkd().collect();
            let plain = UniCase::new(plain.split_whitespace().collect::<Vec<_>>().join(" "));
            Some((seen.insert(plain, name)?.clone(), name.clone()))
        })
    }

    /// The names whose keys are `first` or later, with those.
    pub fn since(&self, first: u64) -> Vec<(String, u64)> {
        let keys = self.0.read();
        keys.iter().filter(|it| *it.1 >= first).map(|(name, key)| (name.clone(), *key)).collect()
    }
}
