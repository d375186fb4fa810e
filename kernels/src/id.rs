//! Numbers for the names of topics and kernels.

use std::collections::{HashMap, HashSet};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

/// How many topic names one process can know at a time.
#[doc(hidden)]
pub const MAX_TOPIC_IDS: usize = 1 << 22;

/// How many kernel names one process can know: one for each 16-bit id but zero.
#[doc(hidden)]
pub const MAX_KERNEL_IDS: usize = u16::MAX as usize;

static TOPICS: LazyLock<Mutex<Ids>> = LazyLock::new(|| Ids::new(u32::MAX, MAX_TOPIC_IDS));
static KERNELS: LazyLock<Mutex<Ids>> = LazyLock::new(|| Ids::new(0xFFFF, MAX_KERNEL_IDS));

/// The 32-bit FNV-1a hash of a name's UTF-8 bytes.
///
/// ```
/// assert_eq!(warpgrain_kernels::id::fnv1a("physics.particles"), 0xC36D_927F);
/// ```
pub const fn fnv1a(name: &str) -> u32 {
    let bytes = name.as_bytes();
    let (mut hash, mut at) = (0x811C_9DC5_u32, 0);
    while at < bytes.len() {
        hash = (hash ^ bytes[at] as u32).wrapping_mul(0x0100_0193);
        at += 1;
    }
    hash
}

/// A topic's id in this process: the name's hash, unless that is zero or another name has it.
///
/// `None` once the process knows [`MAX_TOPIC_IDS`] other names.
pub fn topic_id(name: &str) -> Option<u32> {
    lock(&TOPICS).id(name)
}

/// Gives back an id that [`topic_id`] gave. Another name may get it once all have done so.
#[doc(hidden)]
pub fn release_topic_id(name: &str) {
    lock(&TOPICS).release(name);
}

/// A kernel's id in this process: the low 16 bits of the name's hash, unless those are zero or
/// another name has them.
///
/// `None` once the process knows [`MAX_KERNEL_IDS`] other names.
pub fn kernel_id(name: &str) -> Option<u16> {
    lock(&KERNELS).id(name).map(|id| id as u16)
}

fn lock(ids: &Mutex<Ids>) -> MutexGuard<'_, Ids> {
    ids.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Ids {
    mask: u32,
    limit: usize,
    /// Each id, and how often it has been given and not given back.
    by_name: HashMap<Box<str>, (u32, u64)>,
    taken: HashSet<u32>,
}

impl Ids {
    fn new(mask: u32, limit: usize) -> Mutex<Self> {
        Mutex::new(Self { mask, limit, by_name: HashMap::new(), taken: HashSet::new() })
    }

    fn id(&mut self, name: &str) -> Option<u32> {
        if let Some((id, holders)) = self.by_name.get_mut(name) {
            *holders += 1;
            return Some(*id);
        }
        if self.by_name.len() == self.limit {
            return None;
        }
        let mut id = fnv1a(name) & self.mask;
        while id == 0 || !self.taken.insert(id) {
            // An odd stride visits every id.
            id = id.wrapping_add(0x9E37_79B1) & self.mask;
        }
        self.by_name.insert(name.into(), (id, 1));
        Some(id)
    }

    fn release(&mut self, name: &str) {
        let (id, holders) = self.by_name.get_mut(name).expect("it was given");
        *holders -= 1;
        if *holders == 0 {
            self.taken.remove(id);
            self.by_name.remove(name);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hashes_match_the_published_vectors() {
        for (name, hash) in [
            ("physics.particles", 0xC36D_927F),
            ("physics.*", 0x1419_4ACA),
            ("température.salle", 0x4F7C_8FC1),
            ("VectorAdd", 0x898C_3259),
        ] {
            assert_eq!(fnv1a(name), hash);
            assert_eq!(topic_id(name), Some(hash));
        }
        assert_eq!(kernel_id("VectorAdd"), Some(0x3259));
    }

    #[test]
    fn names_with_one_hash_get_different_lasting_ids() {
        assert_eq!([fnv1a("costarring"), fnv1a("liquid")], [0x5E4D_AA9D; 2]);
        let ids = [topic_id("costarring"), topic_id("liquid")];
        assert_eq!(ids[0], Some(0x5E4D_AA9D));
        assert_ne!(ids[0], ids[1]);
        assert_eq!([topic_id("costarring"), topic_id("liquid")], ids);

        assert_eq!(kernel_id("kernel_358"), Some(0x3ED7));
        assert_eq!(fnv1a("kernel_1320") & 0xFFFF, 0x3ED7);
        assert_ne!(kernel_id("kernel_1320"), Some(0x3ED7));
    }

    #[test]
    fn no_id_is_zero() {
        assert_eq!(fnv1a("zero.nsnyalff"), 0);
        assert!(topic_id("zero.nsnyalff").is_some_and(|id| id != 0));
    }

    #[test]
    fn a_full_table_refuses_only_new_names() {
        let ids = Ids::new(0xF, 15);
        let mut ids = lock(&ids);
        let given: HashSet<_> = (0..15).map(|n| ids.id(&n.to_string()).unwrap()).collect();
        assert_eq!(given, (1..16).collect());
        assert_eq!(ids.id("another"), None);
        assert!(ids.id("3").is_some());
        ids.release("3");
        assert_eq!(ids.id("another"), None);
        ids.release("3");
        assert!(ids.id("another").is_some());
    }
}
