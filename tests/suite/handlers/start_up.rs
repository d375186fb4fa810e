//! What no macro and no constant can see, and a runtime refuses when it starts.

use std::ops::Deref;
use std::sync::atomic::{AtomicU32, Ordering};

use warpgrain::resident::Runtime;
use warpgrain::{Bridge, Device, DeviceData, device, resident};

/// A grain of one method with this body must be refused in these words, with its place.
macro_rules! refused {
    ($test:ident, $words:literal, |$argument:ident: $ty:ty| -> $reply:ty $body:block) => {
        #[tokio::test]
        async fn $test() {
            #[derive(DeviceData, Default)]
            struct Grain;

            #[resident]
            impl Grain {
                fn run(&self, $argument: $ty) -> $reply $body
            }

            let bridge = Bridge::new(Device::Cpu).unwrap();
            let started = Runtime::builder().grain::<Grain>().start(&bridge).await;
            let error = started.map(drop).unwrap_err().to_string();
            assert!(error.contains($words) && error.contains(concat!(file!(), ":")), "{error}");
        }
    };
}

#[derive(DeviceData, Clone, Copy)]
struct Endless(u8);

#[device]
impl PartialEq for Endless {
    fn eq(&self, other: &Self) -> bool {
        self.0 == 0 || Self(self.0 - 1) == *other
    }
}

refused!(recursion_through_a_comparison, "ends up calling itself", |a: Endless| -> bool { a == a });

#[derive(DeviceData, Clone, Copy, PartialEq)]
struct Length(u8);

mod imperial {
    #[derive(warpgrain::DeviceData)]
    pub struct Length(pub u8);
}

impl PartialEq<imperial::Length> for Length {
    fn eq(&self, other: &imperial::Length) -> bool {
        self.0 / 3 == other.0
    }
}

impl PartialEq<Length> for u8 {
    fn eq(&self, _: &Length) -> bool {
        true
    }
}

impl PartialEq<&Length> for Length {
    fn eq(&self, _: &&Length) -> bool {
        true
    }
}

refused!(a_comparison_with_a_namesake, "with another type", |n: u8| -> bool {
    Length(n) == imperial::Length(n)
});
refused!(a_comparison_of_a_number, "with another type", |a: (u8, Length)| -> bool { a.0 == a.1 });
refused!(a_comparison_with_a_reference, "with another type", |a: Length| -> bool {
    let borrowed = &Length(1);
    a == borrowed
});

trait Count {
    fn len(&self) -> usize {
        7
    }
}

impl Count for [u8; 2] {}

refused!(a_trait_s_function_for_a_slice_s, "Count>::len` that hides", |a: [u8; 2]| -> usize {
    <[u8; 2]>::len(&a)
});

mod marked {
    pub trait Weigh {
        fn weight(&self) -> u8;
    }

    #[warpgrain::device]
    impl Weigh for super::Length {
        fn weight(&self) -> u8 {
            1
        }
    }

    #[warpgrain::device]
    impl super::Length {
        pub fn unit() -> u8 {
            1
        }
    }
}

trait Unmarked {
    fn weight(&self) -> u8 {
        2
    }

    fn unit(&self) -> u8 {
        2
    }
}

impl Unmarked for Length {}

refused!(a_function_of_the_other_trait, "Unmarked>::weight` that hides", |a: Length| -> u8 {
    Length::weight(&a)
});
refused!(a_method_named_like_a_function, "`unit` that hides", |a: Length| -> u8 { a.unit() });

mod globbed {
    #[warpgrain::device]
    pub fn halved(x: u8) -> u8 {
        x / 2
    }
}

mod over_a_glob {
    use warpgrain::*;

    use super::Runtime;
    use super::globbed::*;

    fn halved(x: u8) -> u8 {
        x
    }

    fn erf(x: f32) -> f32 {
        x
    }

    refused!(a_host_function, "glob::halved` that hides", |n: u8| -> u8 { halved(n) });
    refused!(a_namesake_of_a_builtin, "glob::erf` that hides", |x: f32| -> f32 { erf(x) });
}

trait Copied {
    fn copied(self) -> Option<u8>;
}

impl Copied for Option<u8> {
    fn copied(self) -> Option<u8> {
        None
    }
}

refused!(a_method_of_other_options, "`copied` that hides", |a: Option<u8>| -> Option<u8> {
    a.copied()
});

#[derive(DeviceData)]
struct Ticket(u32);

impl Default for Ticket {
    fn default() -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

refused!(a_default_that_changes, "gives a new value each time", |_n: u8| -> Ticket {
    Ticket::default()
});

impl Default for &Ticket {
    fn default() -> Self {
        &Ticket(0)
    }
}

refused!(the_default_of_a_reference, "`Default` of a reference", |_n: u8| -> u32 {
    let (_, ticket): (u8, &Ticket) = Default::default();
    ticket.0
});

#[derive(DeviceData)]
enum Level {
    Low,
    High,
}

impl TryFrom<Level> for i8 {
    type Error = ();

    fn try_from(_: Level) -> Result<i8, ()> {
        Ok(7)
    }
}

refused!(a_conversion_to_a_number, "`try_from` on `Level`", |level: Level| -> Result<i8, ()> {
    i8::try_from(level)
});

#[derive(DeviceData)]
struct Wrapper<T> {
    inner: T,
}

impl Deref for Wrapper<Length> {
    type Target = Length;

    fn deref(&self) -> &Length {
        &self.inner
    }
}

refused!(the_deref_of_one_instance, "`Deref` to reach", |a: Wrapper<Length>| -> u8 { a.0 });

#[allow(non_upper_case_globals)]
const Short: Length = Length(1);

refused!(a_constant_named_like_a_variant, "not in capitals", |a: Length| -> bool {
    #[allow(non_upper_case_globals)]
    let is_short = matches!(a, Short);
    is_short
});

fn min(a: u8, _: u8) -> u8 {
    a
}

refused!(a_host_function_named_like_a_builtin, "without `#[device]`", |n: u8| -> u8 { min(n, 1) });

refused!(variables_past_a_thread_s_memory, "the limit is 262144", |index: usize| -> u64 {
    let mut all = [0; 40_000];
    all[index] = 1;
    all[1]
});

trait Scale<By> {
    fn scale(&self, by: By) -> u8;
}

#[device]
impl Scale<u64> for Length {
    fn scale(&self, _: u64) -> u8 {
        1
    }
}

/// A device lays a `usize` out as a `u64`.
impl Scale<usize> for Length {
    fn scale(&self, _: usize) -> u8 {
        2
    }
}

refused!(another_impl_of_a_marked_trait, "`scale` that hides", |by: usize| -> u8 {
    Length(1).scale(by)
});

mod masses {
    use warpgrain::{DeviceData, device};

    #[derive(DeviceData, Clone, Copy)]
    pub struct Grams(pub u8);

    pub trait Mass: Copy {
        fn mass(&self) -> u8;
    }

    #[device]
    impl Mass for Grams {
        fn mass(&self) -> u8 {
            1
        }
    }

    #[device]
    pub trait Volume {
        fn volume(&self) -> u8;
    }

    #[device]
    impl Volume for Grams {
        fn volume(&self) -> u8 {
            1
        }
    }
}

/// A module whose blanket trait has a method that is named like a marked one.
macro_rules! blanket {
    ($name:ident, $(#[$mark:meta])? $bound:path, $method:ident, $words:literal) => {
        mod $name {
            use super::masses::Grams;
            use super::{Bridge, Device, DeviceData, Runtime, resident};

            $(#[$mark])?
            trait Own {
                fn $method(&self) -> u8 {
                    2
                }
            }

            impl<T: $bound> Own for T {}

            refused!(is_refused, $words, |a: Grams| -> u8 { a.$method() });
        }
    };
}
blanket!(a_blanket_over_the_trait, super::masses::Mass, mass, "masses::Mass`, which may not");
blanket!(a_blanket_over_all_types, Sized, mass, "masses::Mass`, which may not");
blanket!(a_blanket_over_its_supertrait, Copy, mass, "masses::Mass`, which may not");
blanket!(
    a_blanket_over_a_marked_trait,
    super::masses::Volume,
    volume,
    "masses::Volume`, which may not"
);
blanket!(
    a_marked_blanket,
    #[warpgrain::device]
    super::masses::Volume,
    volume,
    "masses::Volume`, which may not"
);
