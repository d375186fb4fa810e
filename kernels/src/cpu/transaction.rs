//! One transaction on the CPU.

use std::cell::OnceCell;
use std::marker::PhantomData;

use super::guard;
use crate::grain::{Destination, Fault, Keys, Tables, Turn, World};
use crate::layout::DeviceData;

/// Runs `function` on a copy of the tuple of states `G`, and stores the copy unless it fails. The caller
/// discards the states and the messages if the reply is an `Err`.
#[inline]
#[track_caller]
pub fn take_transaction<G: DeviceData, K: Keys, A: DeviceData, R: DeviceData>(
    (states, rest, reply): (&mut [u8], &[u8], &mut [u8]),
    (world, tables): (&mut dyn World, &dyn Tables),
    budget: u64,
    function: impl FnOnce(&mut G, A, &mut Turn<'_, K>) -> R,
) -> Result<(), Fault> {
    guard(
        budget,
        #[inline(always)]
        || {
            let mut world =
                WithKeys::<K> { world, rest, keys: OnceCell::new(), tuple: PhantomData };
            let (mut grains, argument) = (G::load(states), A::load(&rest[K::REST..]));
            function(&mut grains, argument, &mut Turn::new(&mut world, tables)).store(reply);
            grains.store(states);
        },
    )
}

/// The first grain's world, with the tuple `K` in the place of its key.
struct WithKeys<'a, K> {
    world: &'a mut dyn World,
    rest: &'a [u8],
    keys: OnceCell<Vec<u8>>,
    tuple: PhantomData<K>,
}

impl<K: Keys> World for WithKeys<'_, K> {
    fn key(&self) -> &[u8] {
        self.keys.get_or_init(|| {
            let mut bytes = vec![0; K::SIZE];
            K::gather(self.world.key(), self.rest).store(&mut bytes);
            bytes
        })
    }

    fn now(&self) -> u64 {
        self.world.now()
    }

    fn send(&mut self, to: &Destination, key: usize, message: usize) -> (&mut [u8], &mut [u8]) {
        self.world.send(to, key, message)
    }

    fn new_key(&mut self) -> [u8; 16] {
        self.world.new_key()
    }

    fn wish(&mut self, _: &Destination, _: &Destination, _: bool) {
        unreachable!("linking refuses a transaction that subscribes")
    }

    fn delete(&mut self) {
        unreachable!("linking refuses a transaction that deletes")
    }
}
