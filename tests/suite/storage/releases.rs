//! One state through three releases, for host and resident grains alike. JSON is the model: it goes
//! by name, and takes each missing field from its struct's `Default`.

use fastrand::Rng;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use warpgrain::{DeviceData, FixedString, FixedVec, resident};

macro_rules! release {
    ($release:ident { Line $line:tt = $default:tt, Status $status:tt, Order $order:tt }) => {
        pub mod $release {
            use super::*;

            #[derive(Clone, DeviceData, Serialize, Deserialize)]
            #[serde(default)]
            pub struct Line $line

            impl Default for Line {
                fn default() -> Self {
                    Self $default
                }
            }

            #[derive(Clone, Default, DeviceData, Serialize, Deserialize)]
            pub enum Status $status

            #[derive(Clone, Default, DeviceData, Serialize, Deserialize)]
            #[serde(default)]
            pub struct Order $order

            #[resident]
            impl Order {
                pub fn count(&mut self) -> u32 {
                    self.pair[1].count += 1;
                    self.pair[1].count
                }
            }
        }
    };
}

release!(first {
    Line { count: u32, price: i16 } = { count: 0, price: 0 },
    Status { #[default] Open, Held(Line), Sent { to: u8, line: Line }, Split(u8, Line) },
    Order { id: u8, lines: FixedVec<Line, 3>, best: Option<Line>, pair: [Line; 2], status: Status }
});

release!(second {
    Line { price: i16, weight: f64, count: u32 } = { price: 0, weight: 1.5, count: 0 },
    Status {
        Lost(u64), Split(u8, Line), #[default] Open, Held(Line),
        Sent { line: Line, by: Option<u16>, to: u8 }
    },
    Order {
        status: Status, pair: [Line; 2], spare: Line, id: u8, best: Option<Line>,
        lines: FixedVec<Line, 3>
    }
});

release!(third {
    Line { taxed: bool, count: u32, weight: f64, price: i16 } =
        { taxed: true, count: 0, weight: 1.5, price: 0 },
    Status {
        Held(Line), Sent { by: Option<u16>, to: u8, line: Line }, Paid, Lost(u64), Split(u8, Line),
        #[default] Open
    },
    Order {
        note: FixedString<5>, lines: FixedVec<Line, 3>, id: u8, spare: Line, best: Option<Line>,
        status: Status, pair: [Line; 2]
    }
});

/// With every field of the last release.
pub fn line(random: &mut Rng) -> Value {
    let (count, price, weight) = (random.u32(..1 << 31), random.i16(..), random.u8(..));
    json!({ "count": count, "price": price, "weight": weight, "taxed": random.bool() })
}

/// With every field of the last release, and the variants of the given one.
pub fn order(random: &mut Rng, release: usize) -> Value {
    let status = match random.usize(..3 + release) {
        0 => json!("Open"),
        1 => json!({ "Held": line(random) }),
        2 => json!({ "Sent": { "to": random.u8(..), "line": line(random), "by": random.u16(..) } }),
        3 => json!({ "Split": [random.u8(..), line(random)] }),
        4 => json!({ "Lost": random.u64(..) }),
        _ => json!("Paid"),
    };
    json!({
        "id": random.u8(..), "note": random.u16(..).to_string(), "status": status,
        "lines": Vec::from_iter((0..random.usize(..=3)).map(|_| line(random))),
        "best": random.bool().then(|| line(random)),
        "pair": [line(random), line(random)], "spare": line(random),
    })
}

/// What a release makes of a value of the model.
pub fn parse<S: DeserializeOwned>(value: &Value) -> S {
    S::deserialize(value).unwrap()
}
