//! A small cache that evicts what was least recently used.

use crate::prelude::*;

#[derive(DeviceData, Clone, Copy, Debug)]
pub struct Entry {
    pub key: u8,
    pub value: i64,
    used_at: u32,
}

#[derive(DeviceData, Clone, Copy, Debug, Default)]
pub struct Statistics {
    pub hits: u32,
    pub misses: u32,
}

#[derive(DeviceData, Debug, Default)]
pub struct Cache {
    slots: [Option<Entry>; 4],
    clock: u32,
    statistics: Statistics,
}

#[device]
impl Cache {
    fn find(&mut self, key: u8) -> Option<&mut Entry> {
        for slot in self.slots.iter_mut() {
            match slot {
                Some(entry) if entry.key == key => return Some(entry),
                _ => {}
            }
        }
        None
    }

    fn victim(&self) -> usize {
        let mut oldest = (0, u32::MAX);
        for (i, slot) in self.slots.iter().enumerate() {
            let Some(entry) = slot else { return i };
            if entry.used_at < oldest.1 {
                oldest = (i, entry.used_at);
            }
        }
        oldest.0
    }
}

#[resident]
impl Cache {
    pub fn get(&mut self, key: u8) -> Option<i64> {
        self.clock += 1;
        let now = self.clock;
        let value = self.find(key).map(|entry| {
            entry.used_at = now;
            entry.value
        });
        let Statistics { hits, misses } = &mut self.statistics;
        *(if value.is_some() { hits } else { misses }) += 1;
        value
    }

    /// Adds to the key's value, and gives the entry that had to leave for it.
    pub fn add(&mut self, key: u8, amount: i64) -> Option<Entry> {
        self.clock += 1;
        if let Some(entry) = self.find(key) {
            entry.value += amount;
            return None;
        }
        let entry = Entry { key, value: amount, used_at: self.clock };
        self.slots[self.victim()].replace(entry)
    }

    pub fn hit_rate(&self) -> (Statistics, u32) {
        let Statistics { hits, misses } = self.statistics;
        (self.statistics, (100 * hits).checked_div(hits + misses).unwrap_or_default())
    }
}
