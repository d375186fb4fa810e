//! Grains whose keys have padding, texts and nested parts.

use serde::{Deserialize, Serialize};
use warpgrain::{
    Context, DeviceData, DeviceKey, FixedString, Key, Silo, SiloBuilder, Subscriber, Topic, Turn,
    device, grain, resident,
};

pub type Name = FixedString<5>;

/// It has padding after `tenant` and after `name`.
#[derive(DeviceData, DeviceKey, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Card {
    pub tenant: u8,
    pub number: u64,
    pub name: Name,
}

pub fn card(tenant: u8, number: u64, name: &str) -> Card {
    Card { tenant, number, name: name.try_into().unwrap() }
}

/// Its fields are of few values, so that cards repeat and differ in one field alone.
pub fn any_card(random: &mut fastrand::Rng) -> Card {
    card(random.u8(..3), random.u64(..3) << 56, ["", "a", "ab", "déj", "abcde"][random.usize(..5)])
}

#[derive(Key, Clone, Debug, PartialEq, Eq, Hash)]
struct Tenant(String);

/// Public, with a field of a private type.
#[derive(Key, Clone, Debug, PartialEq, Eq, Hash)]
pub struct Login {
    tenant: Tenant,
    user: u64,
}

pub fn login(tenant: &str, user: u64) -> Login {
    Login { tenant: Tenant(tenant.to_owned()), user }
}

pub const SWIPES: Topic<u64, Card> = Topic::new("swipes");
const PAIRS: Topic<u64, (Name, u64)> = Topic::new("pairs");

/// The same card, with other bytes than zeros in its padding on a GPU.
#[device(unsafe(cuda = "unsigned char* bytes = (unsigned char*)&card;
    bytes[1] = bytes[7] = bytes[21] = bytes[23] = 0xAB;
    return card;"))]
fn smudged(card: Card) -> Card {
    card
}

#[derive(DeviceData, Default, Clone, Copy, Debug, PartialEq)]
pub struct Spending(pub u64);

#[resident(key = Card)]
impl Spending {
    pub fn add(&mut self, amount: u64) -> u64 {
        self.0 += amount;
        self.0
    }

    pub fn tick(&mut self) {
        self.0 += 1000;
    }

    pub fn own(&self, turn: &mut Turn) -> Card {
        turn.key()
    }

    /// Adds to the next tenant's card, and to the total of its own tenant and number.
    pub fn pass(&self, amount: u64, turn: &mut Turn) {
        let own = turn.key();
        turn.send(Self::ADD, smudged(Card { tenant: own.tenant + 1, ..own }), amount);
        turn.send(Total::ADD, (own.tenant, own.number), amount);
    }

    /// Tells a host grain of each kind of key.
    pub fn report(&mut self, amount: u64, turn: &mut Turn) {
        let own = turn.key();
        self.0 += 1;
        turn.send(Log::<Card>::NOTE, smudged(own), amount);
        turn.send(Log::<String>::NOTE, own.name, amount);
        turn.send(Log::<(String, u64)>::NOTE, (own.name, own.number), amount);
        turn.send(Log::<Login>::NOTE, (own.name, 7), amount);
    }

    pub fn swipe(&mut self, amount: u64, turn: &mut Turn) {
        self.0 += 1;
        let own = turn.key();
        turn.send(SWIPES, smudged(own), amount);
        turn.send(PAIRS, (own.name, own.number), amount);
    }
}

#[derive(DeviceData, Default)]
pub struct Total(u64);

#[resident(key = (u8, u64))]
impl Total {
    pub fn add(&mut self, amount: u64) -> u64 {
        self.0 += amount;
        self.0
    }
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Log<K>(Vec<u64>, std::marker::PhantomData<K>);

impl<K> Default for Log<K> {
    fn default() -> Self {
        Self(Vec::new(), Default::default())
    }
}

macro_rules! logs {
    ($($name:literal: $key:ty),*) => {$(
        #[grain(key = $key, durable = 0, name = $name)]
        impl Log<$key> {
            pub fn note(&mut self, entry: u64) {
                assert_ne!(entry, 13, "unlucky");
                self.0.push(entry);
            }

            pub fn tick(&mut self) {
                self.0.push(1000);
            }

            pub fn read(&self, cx: &Context<Self>) -> Vec<u64> {
                assert_eq!(Key::decode(&cx.key().encode()).as_ref(), Some(cx.key()));
                self.0.clone()
            }
        }
    )*};
}
logs!("Cards": Card, "Names": String, "Pairs": (String, u64), "Logins": Login);

/// All but `Spending`, whose options a test chooses.
pub fn with_receivers(silo: SiloBuilder) -> SiloBuilder {
    let silo = silo.resident::<Total>().grain::<Log<Card>>().grain::<Log<String>>();
    silo.grain::<Log<(String, u64)>>().grain::<Log<Login>>()
}

/// Has random cards report and swipe, and checks each log.
pub async fn check_reports(silo: &Silo) {
    silo.subscribe(&SWIPES, Subscriber::keyed(Log::<Card>::NOTE)).await.unwrap();
    silo.subscribe(&PAIRS, Subscriber::keyed(Log::<(String, u64)>::NOTE)).await.unwrap();
    let mut random = fastrand::Rng::with_seed(16);
    let sent = Vec::from_iter((100..160).map(|amount| (any_card(&mut random), amount)));
    silo.call_many(Spending::REPORT, &sent).await.into_result().unwrap();
    silo.call_many(Spending::SWIPE, &sent).await.into_result().unwrap();
    silo.topic(SWIPES).publish_many(&sent).await.into_result().unwrap();
    silo.settle().await.unwrap();
    for &(card, _) in &sent {
        let check = |mut log: Vec<u64>, times, reaches: &dyn Fn(Card) -> bool| {
            let own = sent.iter().filter(|(other, _)| reaches(*other));
            log.sort_unstable();
            assert_eq!(log, Vec::from_iter(own.flat_map(|it| vec![it.1; times])), "{card:?}");
        };
        let name = card.name.as_str();
        check(silo.grain::<Log<Card>>(card).read().await.unwrap(), 3, &|it| it == card);
        check(silo.grain::<Log<String>>(name).read().await.unwrap(), 1, &|it| it.name == name);
        let pair = silo.grain::<Log<(String, u64)>>((name, card.number)).read().await.unwrap();
        check(pair, 2, &|it| it.name == name && it.number == card.number);
        let login = silo.grain::<Log<Login>>(login(name, 7)).read().await.unwrap();
        check(login, 1, &|it| it.name == name);
    }
}
