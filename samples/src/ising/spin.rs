//! The agent: one small magnet, which tends to point as its four neighbours do.

use warpgrain::{DeviceData, Rng, Topic, Turn, resident};

/// A magnet tells each neighbour, by key, which way it points: 1 or -1.
const ACROSS: Topic<i32, u64> = Topic::new("physics.spin.across");
const ALONG: Topic<i32, u64> = Topic::new("physics.spin.along");
/// Both of them.
pub const PHYSICS: Topic<i32, u64> = Topic::new("physics.*");

/// `exp(-2 / temperature)` at the left and right edges. Order melts at √2 - 1, near the middle.
const COLD: f64 = 0.25;
const HOT: f64 = 0.6;

/// What every magnet is told in a step.
#[derive(Clone, Copy, DeviceData)]
pub struct Sheet {
    pub side: u64,
    pub seed: u64,
}

/// The magnet in row `key / side` and column `key % side`.
#[derive(Default, DeviceData)]
pub struct Spin {
    direction: i32,
    /// The sum of what the neighbours said in the last step.
    field: i32,
}

#[resident]
impl Spin {
    /// The squares of one colour of a chessboard turn in even steps, and the others in odd ones,
    /// so that no two neighbours turn at once. Returns the direction.
    pub fn tick(&mut self, step: u64, sheet: Sheet, turn: &mut Turn) -> i64 {
        let (key, side) = (turn.key(), sheet.side);
        let (x, y) = (key % side, key / side);
        if (x + y + step).is_multiple_of(2) {
            let heat = COLD + (HOT - COLD) * x as f64 / side as f64;
            let mut random = Rng::new(sheet.seed ^ (step << 32 | key));
            self.align(heat, random.next_f64());
            if x > 0 {
                turn.send(ACROSS, key - 1, self.direction);
            }
            if x + 1 < side {
                turn.send(ACROSS, key + 1, self.direction);
            }
            if y > 0 {
                turn.send(ALONG, key - side, self.direction);
            }
            if y + 1 < side {
                turn.send(ALONG, key + side, self.direction);
            }
        }
        self.direction as i64
    }

    pub fn feel(&mut self, direction: i32) {
        self.field += direction;
    }

    pub fn direction(&self) -> i32 {
        self.direction
    }

    /// The heat-bath rule, in arithmetic that is exact on every device.
    #[device]
    fn align(&mut self, heat: f64, chance: f64) {
        let mut odds_against = 1.0;
        for _ in 0..self.field.abs() {
            odds_against *= heat;
        }
        let with_field = if self.field < 0 { -1 } else { 1 };
        self.direction = if chance * (1.0 + odds_against) < 1.0 { with_field } else { -with_field };
        self.field = 0;
    }
}
