use warpgrain::{DeviceData, DeviceKey, FixedString, Key, Turn, grain, resident};

#[derive(Key, Clone, Debug, PartialEq, Eq, Hash)]
struct Spot(u32, f32); //~ a float is no key

#[derive(DeviceData, DeviceKey, Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Cell(u32, f64); //~ a float is no key

#[derive(Key, Clone, Debug, PartialEq, Eq, Hash)]
enum Region { North } //~ a derived key is a struct

#[derive(DeviceData, Default)]
struct ByFloat;

#[resident(key = (u32, f32))] //~ a float is no key
impl ByFloat {}

#[derive(DeviceData, Default)]
struct ByString;

#[resident(key = (String, u32))] //~ `String` is no key on a device
impl ByString {}

struct Price;

#[grain(key = f64)] //~ a float is no key
impl Price {}

struct Office;

#[grain(key = String)]
impl Office {
    fn flag(&self, amount: u32) {}
}

#[derive(DeviceData, Default)]
struct Meter;

#[resident(key = FixedString<8>)]
impl Meter {
    fn add(&self, amount: u32) {}

    fn by_number(&self, turn: &mut Turn) {
        turn.send(Office::FLAG, 7_u64, 1); //~ give a `FixedString` for each `String`
    }

    fn by_other_text(&self, key: FixedString<4>, turn: &mut Turn) {
        turn.send(Self::ADD, key, 1); //~ mismatched types
    }
}
