//! Such keys in the store, and what the catalog makes of a change.

use std::marker::PhantomData;
use std::time::Duration;

use futures::TryStreamExt;
use warpgrain::store::MemoryStore;
use warpgrain::testing::TestSilo;
use warpgrain::{
    CatalogError, Device, DeviceData, Key, ResidentOptions, Schedule, Silo, SiloBuilder,
    StartError, grain, resident,
};

use super::grains::*;
use crate::host::check;

#[test]
fn states_and_reminders_outlast_a_crash() {
    check(async || {
        let register =
            |silo| with_receivers(silo).resident_with::<Spending>(ResidentOptions::durable());
        let mut silo = TestSilo::start(register).await.unwrap();
        let (card, login, hour) = (card(1, 2, "ab"), login("a\0b", 2), Duration::from_secs(3600));
        silo.grain::<Spending>(card).add(1).await.unwrap();
        silo.grain::<Log<Login>>(&login).note(1).await.unwrap();
        silo.remind(Spending::TICK, card, Schedule::after(hour)).await.unwrap();
        silo.remind(Log::<Login>::TICK, &login, Schedule::after(hour)).await.unwrap();
        silo.crash().await.unwrap();
        silo.advance(hour).await;
        assert_eq!(silo.peek::<Spending>(card).await.unwrap(), Some(Spending(1001)));
        let all: Vec<_> = silo.stored::<Log<Login>>().scan().try_collect().await.unwrap();
        assert_eq!(all, [(login, vec![1_u64, 1000])]);
    });
}

#[derive(Key, Clone, Debug, PartialEq, Eq, Hash)]
struct Tenant(u32);

#[derive(Key, Clone, Debug, PartialEq, Eq, Hash)]
struct User(u32);

#[derive(Key, Clone, Debug, PartialEq, Eq, Hash)]
struct Seat {
    row: u32,
    number: u32,
}

/// The same key under another name.
#[derive(Key, Clone, Debug, PartialEq, Eq, Hash)]
struct Place {
    row: u32,
    number: u32,
}

mod reordered {
    #[derive(warpgrain::Key, Clone, Debug, PartialEq, Eq, Hash)]
    pub struct Seat {
        pub number: u32,
        pub row: u32,
    }
}

struct Till<K>(u64, PhantomData<K>);

#[grain(key = K, durable = 0, name = "Till")]
impl<K: Key> Till<K> {
    fn add(&mut self, amount: u64) -> u64 {
        self.0 += amount;
        self.0
    }
}

fn tills<K: Key>(store: &MemoryStore) -> SiloBuilder {
    let silo = Silo::builder().device(Device::Cpu).threads(1).store(store.clone());
    silo.grain_with::<Till<K>>(|_| Till(0, PhantomData))
}

async fn add<K: Key>(silo: SiloBuilder, key: K) -> u64 {
    let silo = silo.start().await.unwrap();
    let total = silo.grain::<Till<K>>(key).add(1).await.unwrap();
    silo.shutdown().await.unwrap();
    total
}

/// The stored key and the program's, as the refusal has them.
async fn refused(silo: SiloBuilder) -> [String; 2] {
    match silo.start().await.unwrap_err() {
        StartError::Catalog(CatalogError::Key { stored, key, .. }) => [stored.unwrap(), key],
        other => panic!("{other}"),
    }
}

async fn change<Old: Key, New: Key>(key: Old) -> [String; 2] {
    let store = MemoryStore::new();
    add(tills::<Old>(&store), key).await;
    refused(tills::<New>(&store)).await
}

#[test]
fn a_host_keys_bytes_are_never_read_as_another_key() {
    check(async || {
        assert_eq!(
            change::<(u32, u64), (u64, u32)>((1, 2)).await,
            ["`(u32, u64)`", "`(u64, u32)`"]
        );
        assert_eq!(change::<(u32, u32), u64>((1, 2)).await, ["`(u32, u32)`", "`u64`"]);
        assert_eq!(
            change::<_, (User, Tenant)>((Tenant(1), User(2))).await,
            ["`(Tenant(u32), User(u32))`", "`(User(u32), Tenant(u32))`"]
        );
        assert_eq!(
            change::<_, reordered::Seat>(Seat { row: 1, number: 2 }).await,
            ["`Seat { row: u32, number: u32 }`", "`Seat { number: u32, row: u32 }`"]
        );
    });
}

#[test]
fn a_host_key_may_be_renamed_or_converted() {
    check(async || {
        let store = MemoryStore::new();
        add(tills::<Seat>(&store), Seat { row: 1, number: 2 }).await;
        assert_eq!(add(tills::<Place>(&store), Place { row: 1, number: 2 }).await, 2);
        type Pair = (String, u32);
        let wrong = |old: reordered::Seat| (old.row.to_string(), old.number);
        refused(tills::<Pair>(&store).rekeyed::<Till<Pair>, _>(wrong)).await;
        let right = |old: Seat| (old.row.to_string(), old.number);
        let silo = tills::<Pair>(&store).rekeyed::<Till<Pair>, _>(right);
        assert_eq!(add(silo, ("1".to_owned(), 2_u32)).await, 3);
    });
}

/// Releases of one key that encodes itself.
macro_rules! by_hand {
    ($($release:ident($ty:ty): $encode:expr, $decode:expr;)*) => {$(
        mod $release {
            #[derive(Clone, Debug, PartialEq, Eq, Hash)]
            pub struct K(pub $ty);

            impl warpgrain::Key for K {
                fn encode(&self) -> Vec<u8> {
                    ($encode as fn($ty) -> Vec<u8>)(self.clone().0)
                }

                fn decode(bytes: &[u8]) -> Option<Self> {
                    ($decode as fn(&[u8]) -> Option<$ty>)(bytes).map(Self)
                }
            }
        }
    )*};
}
by_hand! {
    number(u32): |it| it.to_le_bytes().into(), |it| it.try_into().ok().map(u32::from_le_bytes);
    big_endian(u32): |it| it.to_be_bytes().into(), |it| it.try_into().ok().map(u32::from_be_bytes);
    pair((u8, u8)): |it| vec![it.0, it.1], |it| <[u8; 2]>::try_from(it).ok().map(|[a, b]| (a, b));
    swapped((u8, u8)): |it| vec![it.1, it.0], |it| <[u8; 2]>::try_from(it).ok().map(|[a, b]| (b, a));
    // It trusts its length, so a sample with a huge one would end the process.
    counted((u64, Vec<u8>)): |it| [&it.0.to_le_bytes(), &*it.1].concat(), |it| {
        let (length, rest) = it.split_first_chunk()?;
        let mut bytes = vec![0; u64::from_le_bytes(*length) as usize];
        bytes.iter_mut().zip(rest).for_each(|(to, from)| *to = *from);
        Some((bytes.len() as u64, bytes))
    };
    signed(i32): |it| it.to_le_bytes().into(), |it| it.try_into().ok().map(i32::from_le_bytes);
    bytes([u8; 4]): |it| it.into(), |it| it.try_into().ok();
    text(String): |it| it.into(), |it| str::from_utf8(it).ok().map(Into::into);
    boxed(Box<str>): |it| it.as_bytes().into(), |it| str::from_utf8(it).ok().map(Into::into);
    tagged(u8): |it| vec![b'#', it], |it| it.strip_prefix(b"#")?.first().copied();
    tagged_list(Vec<u8>): |it| [b"#", &*it].concat(), |it| it.strip_prefix(b"#").map(Into::into);
    // As an interned key does, it shows a number that its bytes do not decide.
    numbered((u8, u64)): |it| vec![it.0], |it| Some((*it.first()?, fastrand::u64(..)));
    careless(u16): |it| it.to_le_bytes().into(), |it| Some(u16::from_le_bytes([it[0], it[1]]));
}

#[test]
fn a_key_that_encodes_itself_is_refused_once_it_reads_its_bytes_in_another_way() {
    check(async || {
        let key = || number::K(825_373_492);
        let [stored, _] = change::<_, text::K>(key()).await;
        assert!(stored.contains("number::K`, with other fields"), "{stored}");
        change::<_, signed::K>(key()).await;
        change::<_, bytes::K>(key()).await;
        change::<_, big_endian::K>(key()).await;
        change::<_, swapped::K>(pair::K((1, 2))).await;
        change::<_, (u8, text::K)>((1_u8, key())).await;
        change::<_, tagged_list::K>(tagged::K(1)).await;

        let store = MemoryStore::new();
        add(tills::<number::K>(&store), key()).await;
        let convert = |old: number::K| text::K(old.0.to_string());
        for total in [2, 3] {
            let silo = tills::<text::K>(&store).rekeyed::<Till<text::K>, _>(convert);
            assert_eq!(add(silo, convert(key())).await, total);
        }
    });
}

#[test]
fn a_key_that_encodes_itself_as_before_is_taken() {
    async fn kept<Old: Key, New: Key>(old: Old, new: New) {
        let store = MemoryStore::new();
        add(tills::<Old>(&store), old).await;
        assert_eq!(add(tills::<New>(&store), new).await, 2);
    }
    check(async || {
        kept(text::K("a".into()), boxed::K("a".into())).await;
        kept(tagged::K(1), tagged::K(1)).await;
        kept(numbered::K((1, 0)), numbered::K((1, 0))).await;
        kept(careless::K(1), careless::K(1)).await;
        kept(big_endian::K(1), big_endian::K(1)).await;
        kept(counted::K((1, vec![7])), counted::K((1, vec![7]))).await;
    });
}

#[derive(DeviceData, Default)]
struct Swapped(u64);

#[resident(key = (u64, u8))]
impl Swapped {
    fn read(&self) -> u64 {
        self.0
    }
}

#[test]
fn a_resident_key_with_swapped_parts_is_refused_until_it_is_converted() {
    check(async || {
        let store = MemoryStore::new();
        let builder = || Silo::builder().device(Device::Cpu).threads(1).store(store.clone());
        let silo =
            builder().resident_with::<Total>(ResidentOptions::durable()).start().await.unwrap();
        silo.grain::<Total>((1, 2)).add(5).await.unwrap();
        silo.shutdown().await.unwrap();

        let options = || ResidentOptions::<Swapped>::durable().name("Total");
        assert_eq!(
            refused(builder().resident_with(options())).await,
            ["`(u8, u64)`", "`(u64, u8)`"]
        );
        let silo = builder().resident_with(options().rekeyed(|(a, b): (u8, u64)| (b, a)));
        assert_eq!(silo.start().await.unwrap().grain::<Swapped>((2, 1)).read().await.unwrap(), 5);
    });
}
