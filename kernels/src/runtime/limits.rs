//! The fixed limits of the resident runtime, each with its reason.

/// The largest key, in bytes. A key travels with every message, and is compared whole.
pub const MAX_KEY_BYTES: usize = 256;

/// The longest text that a turn can give for a `String` in a host grain's tuple or struct key. Each
/// travels at this size, and several must fit [`MAX_KEY_BYTES`].
pub const MAX_SENT_TEXT_BYTES: usize = 64;

/// The largest argument, reply or topic message, in bytes. With two keys and an event's own words
/// it must fit [`MAX_CELLS`].
pub const MAX_MESSAGE_BYTES: usize = 2048;

/// The largest state, in bytes. Each of a GPU's threads keeps a backup of this size.
pub const MAX_STATE_BYTES: usize = 16 * 1024;

/// The most grains of one type on a device. The index is twice as large, and its entries have 32 bits.
pub const MAX_GRAINS: usize = 1 << 30;

/// The most resident grain types. Their tables travel in the kernel's argument, which has 4 KiB.
pub const MAX_GRAIN_TYPES: usize = 64;

/// The most shared tables, for the same reason.
pub const MAX_TABLES: usize = 32;

/// The most methods of all grain types together. A route holds a method's number in 16 bits.
pub const MAX_METHODS: usize = 1 << 15;

/// The most lanes. A few polling blocks are enough to fill the link, and more slow each other.
pub const MAX_LANES: usize = 32;

/// The cells of a lane: enough that a sender can write while several tiles cross the link.
pub const LANE_CELLS: usize = 1 << 15;

/// The cells of the event ring: enough for an event from every thread of a large GPU at once.
pub const EVENT_CELLS: usize = 1 << 18;

/// The most cells of one message. The header counts them in 7 bits.
pub const MAX_CELLS: usize = 127;

/// A publish takes a cell for every so many subscribers, which bounds the time of a tile.
pub const TURNS_PER_CELL: usize = 128;

/// The largest state that a GPU thread copies to run a turn. A larger one is changed in place.
pub const SMALL_STATE_BYTES: usize = 256;

/// Where every ring's position starts: just before it wraps, so that each run crosses that point.
pub const FIRST_POSITION: u32 = u32::MAX - 4095;

/// The most grains of one transaction. An event says in a byte which of them are not on the device.
pub const MAX_PARTICIPANTS: usize = 8;

/// The most spaces, boards and reduced methods together. A step says in 32 bits which it replaces.
pub const MAX_BOARDS: usize = 32;
