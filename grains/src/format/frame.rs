//! What every record has around its fields: the format before them, and a checksum behind.

use crate::store::StoreError;

const FORMAT: u8 = 1;

/// Where a record lies. Its checksum covers this, so it cannot pass for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place<'a> {
    pub collection: &'a str,
    pub shard: usize,
    pub number: u64,
}

impl<'a> Place<'a> {
    /// The place that a key in `collection` stands for.
    pub fn of(collection: &'a str, key: &[u8]) -> Result<Self, StoreError> {
        match key.split_first_chunk().map(|(shard, number)| (shard, number.try_into())) {
            Some((&shard, Ok(number))) => {
                let shard = u16::from_be_bytes(shard).into();
                Ok(Self { collection, shard, number: u64::from_be_bytes(number) })
            }
            _ => Err(StoreError::Damaged(format!("`{collection}` has a stray key, {key:02x?}"))),
        }
    }

    /// Big-endian, so that a scan gives one shard after another, each in order.
    pub fn key(self) -> [u8; 10] {
        let mut key = [0; 10];
        key[..2].copy_from_slice(&(self.shard as u16).to_be_bytes());
        key[2..].copy_from_slice(&self.number.to_be_bytes());
        key
    }

    /// Where the shard's next record would lie.
    pub fn next(self) -> Result<Self, StoreError> {
        let number = self.number.checked_add(1).ok_or_else(|| self.damaged("is a stray"))?;
        Ok(Self { number, ..self })
    }

    pub fn damaged(self, how: &str) -> StoreError {
        let Self { collection, shard, number } = self;
        StoreError::Damaged(format!("record {number} of shard {shard} in `{collection}` {how}"))
    }

    /// The record that lies here, for the same key in another collection.
    pub fn reseal(self, record: &[u8], collection: &str) -> Result<Vec<u8>, StoreError> {
        let fields = Reader::open(self, record)?.rest;
        Ok(Writer([&[FORMAT], fields].concat()).seal(Place { collection, ..self }))
    }

    fn checksum(self, bytes: &[u8]) -> [u8; 4] {
        let mut hasher = crc32fast::Hasher::new();
        [self.collection.as_bytes(), &self.key(), bytes].iter().for_each(|it| hasher.update(it));
        hasher.finalize().to_le_bytes()
    }
}

/// Makes a record.
pub struct Writer(Vec<u8>);

impl Writer {
    /// A record of about `size` bytes.
    pub fn new(size: usize) -> Self {
        let mut bytes = Vec::with_capacity(size + 128);
        bytes.push(FORMAT);
        Self(bytes)
    }

    pub fn u32(&mut self, number: u32) -> &mut Self {
        self.0.extend(number.to_le_bytes());
        self
    }

    pub fn u64(&mut self, number: u64) -> &mut Self {
        self.0.extend(number.to_le_bytes());
        self
    }

    /// Their length, then the bytes. A record's limit keeps that length within 32 bits.
    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.u32(bytes.len() as u32).0.extend_from_slice(bytes);
        self
    }

    pub fn seal(mut self, place: Place<'_>) -> Vec<u8> {
        self.0.extend(place.checksum(&self.0));
        self.0
    }
}

/// Reads the fields of a record whose checksum is right.
pub struct Reader<'a> {
    place: Place<'a>,
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    /// The checksum comes first, so that damage to the format's byte does not pass for a new one.
    pub fn open(place: Place<'a>, record: &'a [u8]) -> Result<Self, StoreError> {
        let whole = record.split_last_chunk().filter(|(bytes, sum)| place.checksum(bytes) == **sum);
        match whole {
            Some(([FORMAT, rest @ ..], _)) => Ok(Self { place, rest }),
            Some((&[found, ..], _)) if found > FORMAT => {
                Err(StoreError::NewerFormat { found: found.into(), known: FORMAT.into() })
            }
            _ => Err(place.damaged("fails its checksum")),
        }
    }

    pub fn text(&mut self) -> Result<String, StoreError> {
        let text = str::from_utf8(self.bytes()?).map(str::to_owned);
        text.map_err(|_| self.place.damaged("has a name that is no UTF-8"))
    }

    pub fn damaged(&self, how: &str) -> StoreError {
        self.place.damaged(how)
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn u32(&mut self) -> Result<u32, StoreError> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Result<u64, StoreError> {
        self.array().map(u64::from_le_bytes)
    }

    pub fn bytes(&mut self) -> Result<&'a [u8], StoreError> {
        let length = self.u32()?;
        self.take(length as usize)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], StoreError> {
        self.take(N).map(|bytes| std::array::from_fn(|at| bytes[at]))
    }

    fn take(&mut self, length: usize) -> Result<&'a [u8], StoreError> {
        self.rest.split_off(..length).ok_or_else(|| self.place.damaged("is cut short"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLACE: Place<'static> = Place { collection: "c", shard: 3, number: 7 };

    fn is_damaged(place: Place<'_>, record: &[u8]) -> bool {
        matches!(Reader::open(place, record), Err(StoreError::Damaged(_)))
    }

    #[test]
    fn any_flipped_bit_lost_tail_or_other_place_is_damage() {
        let mut writer = Writer::new(0);
        writer.u64(5).bytes(b"abc");
        let record = writer.seal(PLACE);
        assert_eq!(Reader::open(PLACE, &record).unwrap().u64(), Ok(5));
        for bit in 0..8 * record.len() {
            let mut flipped = record.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert!(is_damaged(PLACE, &flipped) && is_damaged(PLACE, &record[..bit / 8]));
        }
        assert!(is_damaged(Place { collection: "d", ..PLACE }, &record));
        assert!(is_damaged(Place { shard: 4, ..PLACE }, &record));
        assert!(is_damaged(Place { number: 8, ..PLACE }, &record));
    }

    #[test]
    fn a_later_format_is_no_damage() {
        let error = Reader::open(PLACE, &Writer(vec![2]).seal(PLACE)).err();
        assert_eq!(error, Some(StoreError::NewerFormat { found: 2, known: 1 }));
    }
}
