use std::cmp::Ordering;

use warpgrain::{DeviceData, FixedVec, device, f16};

/// Its traits agree with derived ones on nearly all values.
#[derive(DeviceData, Copy)]
struct Angle<T>(T, u16);

impl<T> PartialEq for Angle<T> {
    fn eq(&self, other: &Self) -> bool { self.1 % 360 == other.1 % 360 }
}

impl<T> Eq for Angle<T> {}

impl<T> PartialOrd for Angle<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> { Some(self.cmp(other)) }
}

impl<T> Ord for Angle<T> {
    fn cmp(&self, other: &Self) -> Ordering { (self.1 % 360).cmp(&(other.1 % 360)) }
}

impl<T: Copy> Clone for Angle<T> {
    fn clone(&self) -> Self { Self(self.0, self.1 % 360) }
}

type A = Angle<u8>;

#[derive(DeviceData, Clone, PartialEq)]
struct Outer(Option<(u8, [A; 2])>);

#[device] fn equal(a: A, b: A) -> bool { a == b } //~ cannot run the `PartialEq` of `Angle`
#[device] fn inside(a: &Outer, b: &Outer) -> bool { a != b } //~ `PartialEq` of `Angle`
#[device] fn asserted(a: A, b: A) { assert_eq!(a, b) } //~ `PartialEq` of `Angle`
#[device] fn contains(all: &[A], a: A) -> bool { all.contains(&a) } //~ `PartialEq` of `Angle`
#[device] fn sorts(all: &mut [A]) { all.sort() } //~ `PartialOrd` of `Angle`
#[device] fn by_key(all: &mut [u8], a: A) { all.sort_by_key(|_| a) } //~ `PartialOrd` of `Angle`
#[device] fn finds(all: &[A], a: A) -> bool { all.binary_search(&a).is_ok() } //~ `Ord` of `Angle`
#[device] fn starts(a: &[A], b: &[A]) -> bool { a.starts_with(b) } //~ `PartialEq` of `Angle`
#[device] fn lists(a: FixedVec<A, 2>) -> bool { a == a } //~ `PartialEq` of `Angle`
#[device] fn less(a: Result<u8, A>) -> bool { a < a } //~ `PartialOrd` of `Angle`
#[device] fn lesser(a: A, b: A) -> A { std::cmp::min(a, b) } //~ `PartialOrd` of `Angle`
#[device] fn imported(a: A) -> A { use std::cmp::max; max(a, a) } //~ `PartialOrd` of `Angle`
#[device] fn least(all: &[A]) -> Option<&A> { all.iter().min() } //~ `Ord` of `Angle`
#[device] fn keyed(a: A) -> Option<u8> { (0..3).max_by_key(|_| a) } //~ `Ord` of `Angle`
#[device] fn cloned(a: &Outer) -> Outer { a.clone() } //~ `Clone` of `Angle`
#[device] fn each(all: &[A]) -> usize { all.iter().cloned().count() } //~ `Clone` of `Angle`
#[device] fn maybe(a: Option<&A>) -> Option<A> { a.cloned() } //~ `Clone` of `Angle`
#[device] fn filled(all: &mut [A], a: A) { all.fill(a) } //~ `Clone` of `Angle`
#[device] fn halves(a: f16, b: f16) -> bool { a == b } //~ but not compare it

#[device]
fn generic<T: DeviceData + PartialEq>(a: T, b: T) -> bool {
    a == b //~ `PartialEq` of `Angle`
}

#[device]
fn instances(a: A) -> bool {
    generic(1, 2) && generic(a, a)
}

/// None of this needs the traits.
#[device]
fn allowed(a: A, all: &[A]) -> usize {
    let copy = a;
    (&all).clone().iter().copied().filter(|each| each.1 == copy.1).count()
}

#[derive(DeviceData)]
struct Tagged<T>(T, u8);

#[device]
impl PartialEq for Tagged<u8> {
    fn eq(&self, other: &Self) -> bool { self.1 == other.1 }
}

#[device] fn one_instance(a: Tagged<u8>) -> bool { a == a } //~ whose only bounds are `DeviceData`

#[derive(
    PartialEq,
)]
/// Its lists are apart.
#[repr(C)]
#[derive(DeviceData, /* PartialOrd, */ std::clone::Clone)]
#[cfg_attr(all(), derive(PartialOrd))]
struct Lists(u8);

#[device] fn earlier(a: Lists) -> bool { a == a }
#[device] fn later(a: Lists) -> bool { a.clone() < a }

#[derive(Clone)]
struct Neighbour;
/*
#[derive(Clone)]
*/
// #[derive(Clone)]
#[derive(DeviceData, /* Clone, */ // Clone,
    Default)]
struct Commented;

impl Clone for Commented {
    fn clone(&self) -> Self { panic!() }
}

#[device] fn commented(a: &Commented) { a.clone(); } //~ `Clone` of `Commented`

macro_rules! made { ($($derive:path),*) => { #[derive($($derive),*)] struct Made(u8); } }
made!(DeviceData, PartialEq);

#[device] fn made(a: Made) -> bool { a == a } //~ in a second `#[derive(…)]`

#[derive(PartialEq)]
struct Before(u8);
#[derive(DeviceData)]
struct After(u8);

impl PartialEq for After {
    fn eq(&self, _: &Self) -> bool { true }
}

#[device] fn after(a: After) -> bool { a == a } //~ `PartialEq` of `After`

#[derive(DeviceData)]
struct Wrapper(Lists);

impl std::ops::Deref for Wrapper {
    type Target = Lists;

    fn deref(&self) -> &Lists { &self.0 }
}

const WRAPPED: Wrapper = Wrapper(Lists(1));

#[device] fn wrapped(a: &[Wrapper]) {} //~ does not call the `Deref` of `Wrapper`
#[device] fn coerced() { let _: &Lists = &WRAPPED; } //~ does not call the `Deref` of `Wrapper`

#[derive(DeviceData)]
struct Guard(u8);

impl Drop for Guard {
    fn drop(&mut self) { assert!(self.0 > 0) }
}

#[device] fn dropped(n: u8) { Guard(n); } //~ does not call the `Drop` of `Guard`
