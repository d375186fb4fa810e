#![allow(unused_imports)]

use warpgrain::{Context, DeviceData, Silo, Turn, device, grain, resident, transaction};

#[derive(DeviceData, Default)]
struct Account { balance: u32 }

#[resident]
impl Account {
    fn deposit(&mut self, amount: u32) { self.balance += amount }
    fn book(&mut self, amount: u32, rate: f32) {}
}

mod fastrand {
    pub fn u32(_: std::ops::RangeTo<u32>) -> u32 { 4 }
}

/// A resident grain with a method `run`, and a program that uses both.
macro_rules! meter {
    ($module:ident: $($item:item)*) => {
        mod $module {
            use super::*;

            #[derive(DeviceData, Default)]
            struct Meter { count: u32, level: f32 }

            $($item)*

            fn program(silo: &Silo) {
                let _ = (Meter::RUN, silo.grain::<Meter>(1).run());
            }
        }
    };
}

meter! { random: #[resident] impl Meter {
    fn run(&mut self) { self.count = fastrand::u32(..10); } //~ keep a `warpgrain::Rng` in the state
}}
meter! { clock: #[resident] impl Meter {
    fn run(&mut self) { let _ = std::time::Instant::now(); } //~ call `turn.now()`
}}
meter! { printing: #[resident] impl Meter {
    fn run(&self) { println!("{}", self.count); } //~ publish it on a topic
}}
meter! { waiting: #[resident] impl Meter {
    async fn run(&self) {} //~ leave out `async`
}}
meter! { context: #[resident] impl Meter {
    fn run(&self, cx: &Context<Self>) {} //~ take `turn: &mut Turn`
}}
meter! { call: #[resident] impl Meter {
    fn run(&self, turn: &mut Turn) { turn.call(Account::DEPOSIT, 1, 2); } //~ write a `#[transaction]` over both grains, or `turn.send(
}}
meter! { send_a_wrong_type: #[resident] impl Meter {
    fn run(&self, turn: &mut Turn) { turn.send(Account::DEPOSIT, 1, self.level); } //~ expected `u32`, found `f32`
    fn key(&self, turn: &mut Turn) { turn.send(Account::DEPOSIT, self.count, 1); } //~ expected `u64`, found `u32`
    fn half(&self, turn: &mut Turn) { turn.send(Account::BOOK, 1, self.count + 1); } //~ expected `(u32, f32)`
    fn inferred(&self, turn: &mut Turn) { turn.send(Account::BOOK, self.count.into(), (1, 0.5)); }
}}
meter! { send_no_tuple: #[resident] impl Meter {
    fn run(&self, turn: &mut Turn) { turn.send(Account::BOOK, 1, 2, 0.5); } //~ the tuple of several arguments
}}
meter! { send_to_a_function: #[resident] impl Meter {
    fn run(&self, turn: &mut Turn) { turn.send(Account::deposit, 1, 2); } //~ write `Account::DEPOSIT`
}}
meter! { unmarked_helpers:
    fn doubled(x: u32) -> u32 { 2 * x }

    impl Meter { fn is_full(&self) -> bool { true } }

    #[resident]
    impl Meter {
        fn run(&mut self) { self.count = doubled(self.count); } //~ put `#[device]` on it
        fn full(&mut self) -> bool { self.is_full() } //~ put `#[device]` on it
    }
}
meter! { heap_in_a_body: #[resident] impl Meter {
    fn run(&self) { let mut all = Vec::new(); all.push(self.count); } //~ `FixedVec<T, N>` for `Vec<T>`
    fn text(&self) { self.count.to_string(); } //~ `FixedString<N>` for `String`
}}
meter! { messages:
    struct Reading { level: f32 }

    #[resident]
    impl Meter {
        fn run(&self) {}
        fn observe(&mut self, reading: Reading) { self.level = reading.level } //~ put `#[derive(DeviceData)]`
        fn first(&self, all: Vec<u32>) -> u32 { all[0] } //~ `FixedVec<T, N>` for `Vec<T>`
        fn name(&self) -> String { String::new() } //~ `FixedString<N>` for `String`
    }
}

#[derive(DeviceData, Clone, Default)]
struct Player {
    name: String, //~ `FixedString<N>` for `String`
    scores: Vec<u32>, //~ `FixedVec<T, N>` for `Vec<T>`
}

#[resident]
impl Player {
    fn letters(&self) -> usize { self.name.len() }
    fn score(&mut self) -> u32 { self.scores.push(1); self.scores.iter().sum() }
}

#[derive(Default)]
struct Underived { count: u32 }

#[resident]
impl Underived { //~ put `#[derive(DeviceData)]`
    fn add(&mut self) { self.count += 1 }
    fn read(&self) -> u32 { self.count }
}

#[resident] //~ goes on the grain's `impl` block
struct Misplaced;

#[derive(DeviceData, Default)]
struct Log([u8; 4]);

#[resident(durable)] //~ `.resident_with::<Grain>(ResidentOptions::durable())`
impl Log {}

#[resident]
impl Log {
    fn all(&self) -> &[u8; 4] { &self.0 } //~ a reply is a copy
}

#[derive(Default)]
struct Office { open: bool }

#[grain]
impl Office {
    fn open(&mut self, turn: &mut Turn) { turn.key(); } //~ take `cx: &Context<Self>`
    fn close(&mut self, cx: &mut Context<Self>) {} //~ without `mut`
}

fn program(silo: &Silo) {
    let _ = (silo.grain::<Office>(1).open(), PAY, SWAP, CHARGE, ASK);
}

#[transaction]
fn swap(a: &mut Office, b: &mut Office) { a.open = b.open } //~ `#[transaction(host)]`

#[transaction]
fn pay(from: &mut Account) -> Result<(), String> { Err("poor".to_string()) } //~ `FixedString<N>` for `String`

#[derive(DeviceData)]
struct Fee(u32);

#[transaction]
fn charge(from: &mut Account, fee: &Fee) { from.balance -= fee.0 } //~ take an argument by value

#[transaction]
fn ask(from: &Account, turn: &mut Turn) { turn.call(Account::DEPOSIT, 1, 2); } //~ cannot wait for another grain

/// Types and functions of the user's that are only named like those above.
mod namesakes {
    use warpgrain::{DeviceData, device, resident};

    #[derive(DeviceData, Default)]
    struct Turn { pot: u32 }

    #[derive(DeviceData)]
    struct Context { blind: u32 }

    mod rand {
        #[warpgrain::device]
        pub fn random(seed: u32) -> u32 { seed ^ 7 }
    }

    #[device]
    impl Turn {
        fn call(&mut self, bet: u32) { self.pot += bet }
    }

    #[device]
    fn play(turn: &mut Turn) { turn.call(rand::random(1)) }

    #[derive(DeviceData, Default)]
    struct Poker(Turn);

    #[resident]
    impl Poker {
        fn deal(&mut self, context: &Context) { self.0.call(context.blind); play(&mut self.0) }
    }
}
