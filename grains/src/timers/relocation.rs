//! Stored reminders, for the catalog, which gives them their type's new name or key.

use super::record::Id;

pub const COLLECTION: &str = super::record::COLLECTION;

/// The grain that a stored reminder is for.
pub struct Owner(Id);

impl Owner {
    /// That of the record with this key, if it is a grain of the type with this stored name.
    pub fn of(record_key: &[u8], is_resident: bool, type_name: &str) -> Option<Self> {
        let is_its =
            |id: &Id| (id.is_resident(), id.parts().0) == (is_resident, type_name.as_bytes());
        Id::decode(record_key).filter(is_its).map(Self)
    }

    pub fn key(&self) -> &[u8] {
        self.0.parts().1
    }

    /// The record's key, were the reminder for another grain.
    pub fn record_key(&self, type_name: &str, key: &[u8]) -> Vec<u8> {
        let grain = Id::prefix(self.0.is_resident(), type_name, key);
        Id { grain, name: self.0.name.clone() }.encode()
    }
}
