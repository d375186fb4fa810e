use warpgrain::DeviceData;

/// A module in which a trait without `#[device]` has this method for this type.
macro_rules! hiding {
    ($module:ident, $ty:ty, fn $name:ident($($parameters:tt)*) -> $result:ty; $($item:item)*) => {
        mod $module {
            use warpgrain::{FixedString, FixedVec, Turn, device};

            use super::*;

            trait Own { fn $name($($parameters)*) -> $result; }
            impl Own for $ty { fn $name($($parameters)*) -> $result { panic!() } }
            $($item)*
        }
    };
}

hiding! { array_len, [u32; 4], fn len(&self) -> usize;
    #[device] fn owned(a: [u32; 4]) -> usize { a.len() } //~ same name
    #[device] fn shared(a: &[u32; 4]) -> usize { a.len() } //~ same name
    #[device] fn unique(a: &mut [u32; 4]) -> usize { a.len() } //~ same name
    #[device] fn nested(a: &&[u32; 4]) -> usize { a.len() } //~ same name
    #[device] fn in_a_closure(a: [[u32; 4]; 2]) -> usize { a.iter().map(|b| b.len()).sum() } //~ same name
    #[device] fn of_other_types(a: [u32; 3], b: [u32; 4]) -> usize { a.len() + b[..].len() }
}
hiding! { array_contains, [f32; 2], fn contains(&self, _x: &f32) -> bool;
    #[device] fn f(a: [f32; 2]) -> bool { a.contains(&1.0) } //~ same name
}
hiding! { at_the_last_step, [u8; 2], fn is_empty(&mut self) -> bool;
    #[device] fn owned(mut a: [u8; 2]) -> bool { a.is_empty() } //~ multiple applicable
}
hiding! { slice_before_mut, [u8], fn reverse(&self) -> ();
    #[device] fn of_an_array(mut a: [u8; 2]) { a.reverse() } //~ multiple applicable
    #[device] fn of_a_slice(a: &mut [u8]) { a.reverse() }
}
hiding! { vector, FixedVec<u8, 2>, fn first(&self) -> Option<&u8>;
    #[device] fn f(a: FixedVec<u8, 2>) -> bool { a.first().is_some() } //~ same name
}
hiding! { text, FixedString<2>, fn len(&self) -> usize;
    #[device] fn f(a: FixedString<2>) -> usize { a.len() } //~ same name
}
hiding! { number, f32, fn sqrt(&self) -> f32;
    #[device] fn borrowed(x: &f32) -> f32 { x.sqrt() } //~ same name
    #[device] fn owned(x: f32) -> f32 { x.sqrt() }
}
hiding! { two_references, &f32, fn sqrt(&self) -> f32;
    #[device] fn one(x: &f32) -> f32 { x.sqrt() } //~ same name
}
hiding! { three_references, &&f32, fn sqrt(&self) -> f32;
    #[device] fn two(x: &&f32) -> f32 { x.sqrt() } //~ same name
    #[device] fn three(x: &&&f32) -> f32 { x.sqrt() } //~ same name
    #[device] fn one(x: &f32) -> f32 { x.sqrt() }
}
hiding! { option, Option<u8>, fn is_some(self) -> bool;
    #[device] fn owned(x: Option<u8>) -> bool { x.is_some() } //~ multiple applicable
    #[device] fn borrowed(x: &Option<u8>) -> bool { x.is_some() }
}
hiding! { defaulted, Option<u8>, fn unwrap_or_default(&self) -> u8;
    #[device] fn f(x: &Option<u8>) -> u8 { x.unwrap_or_default() } //~ same name
}
hiding! { comparison, u8, fn cmp(self, _other: &u8) -> std::cmp::Ordering;
    #[device] fn f(x: u8) -> bool { x.cmp(&1).is_lt() } //~ multiple applicable
}
hiding! { turn, Turn<'_>, fn now(&mut self) -> u64;
    #[device] fn f(turn: &mut Turn) -> u64 { turn.now() } //~ same name
}
hiding! { source, [u8; 2], fn iter(&self) -> std::slice::Iter<'_, u8>;
    #[device] fn f(a: [u8; 2]) -> u8 { a.iter().sum() } //~ same name
}
hiding! { owned_source, &&[u8; 2], fn into_iter(self) -> std::array::IntoIter<u8, 2>;
    #[device] fn f(a: &&[u8; 2]) -> u8 { a.into_iter().sum() } //~ multiple applicable
}
hiding! { consumer, std::ops::Range<u8>, fn any(self, _test: fn(u8) -> bool) -> bool;
    #[device] fn f(n: u8) -> bool { (0..n).any(|x| x > 1) } //~ same name
}
hiding! { range, std::ops::Range<u8>, fn contains(self, _x: &u8) -> bool;
    #[device] fn f(n: u8) -> bool { (0..n).contains(&1) } //~ multiple applicable
}
hiding! { cloned, u8, fn clone(self) -> u8;
    #[device] fn f(x: u8) -> u8 { x.clone() } //~ multiple applicable
}

#[derive(DeviceData, Clone, Copy)]
pub struct Meters(u8);

mod marked {
    use super::Meters;

    pub trait Weigh { fn weight(&self) -> u8; }

    #[warpgrain::device]
    impl Weigh for Meters { fn weight(&self) -> u8 { 1 } }

    #[warpgrain::device]
    impl Meters {
        pub fn feet(&self) -> u8 { 3 }
        fn private(&self) -> u8 { 1 }
    }
}

hiding! { inherent, Meters, fn feet(self) -> u8;
    #[device] fn f(x: Meters) -> u8 { x.feet() } //~ multiple applicable
}
hiding! { private, Meters, fn private(&self) -> u8;
    #[device] fn f(x: Meters) -> u8 { x.private() } //~ is private
}
hiding! { not_imported, Meters, fn weight(&self) -> u8;
    #[device] fn f(x: Meters) -> u8 { x.weight() } //~ for opaque type `impl Weigh`
}

mod imported_in_a_block {
    mod own {
        pub trait Own { fn len(&self) -> usize { 7 } }
        impl Own for [u8; 2] {}
    }

    #[warpgrain::device]
    fn f(a: [u8; 2]) -> usize {
        a.len() + {
            use own::Own;
            a.len() //~ same name
        }
    }
}

mod in_the_trait_s_own_block {
    mod own {
        pub trait Own { fn len(&self) -> usize { 7 } }
        impl Own for [u8; 2] {}
    }

    #[derive(warpgrain::DeviceData)]
    struct Pair([u8; 2]);

    #[warpgrain::device]
    impl own::Own for Pair {
        fn len(&self) -> usize { self.0.len() } //~ same name
    }
}

mod conversion {
    use super::Meters;

    #[warpgrain::device]
    impl From<Meters> for u16 { fn from(_: Meters) -> u16 { 1 } }

    impl Meters { fn into(self) -> u16 { 2 } }

    #[warpgrain::device] fn f(x: Meters) -> u16 { x.into() } //~ mismatched types
}

mod of_one_instance {
    use warpgrain::{DeviceData, device};

    #[derive(DeviceData, Clone)] pub struct Copied<T>(T); //~ duplicate definitions with name `clone`

    #[derive(DeviceData)]
    pub struct Weighed<T>(T);

    #[device]
    impl<T: DeviceData> super::marked::Weigh for Weighed<T> {
        fn weight(&self) -> u8 { 1 } //~ duplicate definitions with name `weight`
    }

    mod elsewhere {
        impl super::Copied<u8> { fn clone(&self) -> Self { Self(0) } }
        impl super::Weighed<u8> { fn weight(&self) -> u8 { 2 } }
    }
}

mod named_like_an_operator {
    trait Neg { fn neg(self) -> Self; }

    impl std::ops::Neg for super::Meters {
        type Output = Self;
        fn neg(self) -> Self { self }
    }

    #[warpgrain::device]
    impl Neg for super::Meters {
        fn neg(self) -> Self { Self(0) } //~ same name
    }
}

mod index_of_a_reference {
    use std::ops::Index;

    use super::Meters;

    #[warpgrain::device]
    impl Index<usize> for Meters { type Output = u8; fn index(&self, _: usize) -> &u8 { &1 } }

    impl Index<usize> for &Meters { type Output = u8; fn index(&self, _: usize) -> &u8 { &2 } }

    #[warpgrain::device] fn one(x: &Meters) -> u8 { x[0] } //~ RemoveTheIndexOfTheReference
    #[warpgrain::device] fn two(x: &mut &Meters) -> u8 { x[0] } //~ RemoveTheIndexOfTheReference
    #[warpgrain::device] fn others(x: &Meters, y: &mut Meters) -> u8 { (*x)[0] + y[0] }
}
