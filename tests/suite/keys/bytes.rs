//! What keys encode to.

use std::collections::HashMap;

use warpgrain::{Key, Uuid};

use super::grains::{card, login};

#[derive(Key, Clone, Debug, PartialEq, Eq, Hash)]
struct Id<K>(K);

#[derive(Key, Clone, Debug, PartialEq, Eq, Hash)]
struct Nothing;

/// A key that encodes itself.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Blob(Vec<u8>);

impl Key for Blob {
    fn encode(&self) -> Vec<u8> {
        self.0.clone()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        Some(Self(bytes.to_vec()))
    }
}

#[derive(Key, Clone, Debug, PartialEq, Eq, Hash)]
struct Nested {
    first: (Blob, Id<String>),
    r#type: u8,
    nothing: Nothing,
    last: (String, Blob),
}

#[track_caller]
fn check<K: Key>(key: K, bytes: &[u8]) {
    assert_eq!(key.encode(), bytes);
    assert_eq!(K::decode(bytes), Some(key));
}

#[test]
fn bytes_never_change() {
    let text = str::to_owned;
    check(-2_i16, b"\xFE\xFF");
    check(1_usize, b"\x01\0\0\0\0\0\0\0");
    check(text("a\0b"), b"a\0b");
    check(Uuid::from_bytes([7; 16]), &[7; 16]);
    check(Id(text("a\0b")), b"a\0b");
    check((1_u8, 2_u16, [3_u8, 0]), b"\x01\x02\0\x03\0");
    check((text("a\0b"), text("c\0")), b"a\0\x01b\0\0c\0");
    check((text("a"), ()), b"a\0\0");
    check(((text("a"), text("")), 1_u8), b"a\0\0\0\0\x01");
    check(card(1, 2, "ab"), b"\x01\x02\0\0\0\0\0\0\0ab");
    check(login("ab", 2), b"ab\0\0\x02\0\0\0\0\0\0\0");
}

#[test]
fn each_key_has_its_own_bytes_and_no_others() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut bytes = |most| Vec::from_iter((0..random.usize(..=most)).map(|_| random.u8(..3) / 2));
    let (mut seen, mut decoded) = (HashMap::new(), 0);
    for _ in 0..20_000 {
        let [a, b] = [(); 2].map(|()| Blob(bytes(2)));
        let [c, d] = [(); 2].map(|()| String::from_utf8(bytes(2)).unwrap());
        let r#type = bytes(2).len() as u8;
        let key = Nested { first: (a, Id(c)), r#type, nothing: Nothing, last: (d, b) };
        assert_eq!(Nested::decode(&key.encode()).as_ref(), Some(&key));
        assert_eq!(seen.entry(key.encode()).or_insert(key.clone()), &key);

        let any = bytes(14);
        if let Some(key) = Nested::decode(&any) {
            assert_eq!(key.encode(), any);
            decoded += 1;
        }
    }
    assert!(seen.len() > 1000 && decoded > 100, "{} and {decoded}", seen.len());
    assert_eq!(<(u8, u8)>::decode(&[1, 2, 3]), None);
    assert_eq!(<(String, u8)>::decode(b"a\0\x02\0\0\x01"), None);
}
