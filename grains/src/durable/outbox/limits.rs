//! Every limit and default of the outbox, each with its reason.

use std::time::Duration;

use crate::limits::LARGEST_RECORD;

/// What accepted messages may weigh while they wait: a quarter of a million small ones before
/// callers are slowed, and twice that before turns fail.
pub const OUTBOX_BYTES: usize = 256 << 20;

/// What dead letters may weigh, in memory and in the store together.
pub const DEAD_LETTER_BYTES: usize = 256 << 20;

/// What a record weighs beside its messages: about its row, or its place in a mailbox.
pub const RECORD_WEIGHT: usize = 512;

/// What an envelope weighs in its record beside its messages: about the bytes of its address.
pub const ENVELOPE_WEIGHT: usize = 64;

/// A stored argument leaves room in its record for the key, the address and the request context.
pub const LARGEST_ARGUMENT: usize = LARGEST_RECORD - (64 << 10);

/// The pause before a message, a read or a commit is tried again.
pub const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// How many records are read at once.
pub const PAGE_RECORDS: usize = 1024;

/// How many of the silo's own small changes share one commit.
pub const JOBS_AT_ONCE: usize = 4096;

/// How many messages for all grains of a type share a record, and so the commit that copies them.
pub const TO_ALL_AT_ONCE: usize = 16;

/// The weight of such copies at which a commit takes no further record's.
pub const EXPANDED_AT_ONCE: usize = 4 << 20;

/// How long the mark of a commit that was given up is kept: far longer than any request lives.
pub const TOMBSTONE_LIFE: Duration = Duration::from_secs(3600);

/// How long changes to subscriptions and tables gather before they are stored, unless a commit
/// needs them sooner. The same pause lies between two counts of dead letters that fill their budget.
pub const MEMORY_PERIOD: Duration = Duration::from_secs(1);

/// A part of a shared table.
pub const TABLE_PART_BYTES: usize = 4 << 20;

/// The bytes of a page of what resident turns have published. With its last message it stays within the 1 MiB that
/// the disk store gives it.
pub const GATHERED_PAGE_BYTES: usize = (1 << 20) - (64 << 10);
