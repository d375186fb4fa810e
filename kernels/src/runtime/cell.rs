//! Cells: how requests, replies and events lie in a ring. `cell.cuh` is the device's side.
//!
//! A cell is two units of 16 bytes, and a unit is a tag and three words of payload. PCIe delivers
//! a unit whole, and each tag starts with the mark of the ring's lap, so a reader needs no counter
//! and no fence to know that a unit is there. The first cell of a message has its [`Header`] in
//! the rest of its tags; the others are of the kind `MORE`.
//!
//! | bits | first tag | second tag |
//! |---|---|---|
//! | 0..4 | mark | mark |
//! | 4..8 | kind | flags |
//! | 8 | generation | flags |
//! | 9..16 | cells | flags |
//! | 16..32 | target, low half | target, high half |
//!
//! A reply lies at the position of its request, in as many cells, unless it is [`PACKED`]. A key is
//! padded with zeros to whole words.

use super::limits::{MAX_CELLS, TURNS_PER_CELL};

/// Declares constants, and a list of them for the kernel's source.
macro_rules! shared {
    ($($(#[$doc:meta])* $name:ident = $value:expr;)*) => {
        $($(#[$doc])* pub const $name: u32 = $value;)*
        pub(super) const SHARED: &[(&str, u32)] = &[$((stringify!($name), $name)),*];
    };
}

shared! {
    /// Any kind of ring: a later cell of a message.
    MORE = 0;

    /// Request: a key and an argument, for the method that is the target.
    CALL = 1;
    /// Request: a `CALL` that was stashed, and passes the grain's other stashed messages.
    REPLAY = 2;
    /// Request: a key of the type that is the target, and a count of stashed messages that will never be
    /// replayed. The grain is `STUCK` no longer.
    RELEASE = 3;
    /// Request: a key and a message, for the topic that is the target. Replies with the number of
    /// subscribers.
    PUBLISH = 4;
    /// Request: a `PUBLISH` whose subscribers' replies are wanted.
    ASK = 5;
    /// Request: a turn of the target method for each of a range of grains.
    SWEEP = 6;
    /// Request: the state of the runtime, and of the grain type that is the target.
    PROBE = 8;
    /// Request: the timers that are due in one group of grains, of the type that is the target.
    TICK = 9;

    /// Flag: what the turn sends is an envelope of a step.
    STEP = 1;
    /// Flag: that envelope goes to the second pool.
    ODD = 2;
    /// Flag: a step has gone on too long, so turns that send fail.
    LAST_ROUND = 4;
    /// Flag: the call's reply may be `PACKED` with those of its neighbours that have the same header.
    PACKABLE = 8;
    /// Flag of every other run of such calls, so that no two runs are packed together.
    ODD_RUN = ODD;

    /// Flag: a sweep's replies are wanted. With `STEP`, they are offered for the method's total.
    GATHER = 16;
    /// Flag: a probe asks whether its generation's messages between grains have all run.
    QUIET = 32;
    /// Flag of a replay: a snapshot waits for it, so it passes full queues whose senders wait.
    FORCED = QUIET;
    /// Flag: the turn is a sweep's.
    SWEPT = 64;
    /// Flag: a step's envelopes all go through the host, since some receivers are not on the
    /// device.
    BY_HOST = 128;
    /// Flag: no caller waits for the message, so it has no deadline, and a failure is a dead
    /// letter.
    ONE_WAY = 256;
    /// Flags: a volatile grain sent the message.
    FROM_VOLATILE = 512;
    /// Flags: a checkpointed grain did.
    FROM_CHECKPOINTED = 2 * FROM_VOLATILE;
    /// Flags: a durable grain did.
    FROM_DURABLE = 3 * FROM_VOLATILE;
    /// The flags that say so. All are clear if the host sent it.
    FROM = FROM_DURABLE;
    /// Flag: the message, or one that caused it, is from before a restart.
    RECOVERED = 2048;
    /// The flags that say who sent a message, which it keeps wherever it waits.
    SENDER_FLAGS = ONE_WAY | FROM | RECOVERED;

    /// Reply: the payload is the reply.
    DONE = 1;
    /// Reply: the payload is the number of subscribers, and of the events that say the rest.
    LATE = 2;
    /// Reply: a replay still cannot run.
    REFUSED = 3;
    /// Reply: the replies of several calls in a row, one after the other from this cell on. The target is their
    /// number. The calls' other cells are left as they were.
    PACKED = 4;
    /// One lap in so many has no `PACKED` reply, so no cell is left until its mark comes round again.
    PACKING_LAPS = 4;

    /// Event: the target method failed for this key and argument. The detail says why.
    FAILED = 1;
    /// Event: this key and argument wait on the host. For a transaction, the detail has a bit for each of its
    /// grains that is not on the device.
    STASHED = 2;
    /// Event: one subscriber's reply to an ask.
    REPLIED = 3;
    /// Event: a key and message of the target topic. The detail is the host subscriber.
    DELIVERED = 4;
    /// Event: an envelope's sender type, sequence number and sender key, then a key and argument.
    SPILLED = 5;
    /// The detail of a `SPILLED` whose turn is due, and has to wait. One grain's come in order.
    DEFERRED = 1;
    /// Event: as `SPILLED`, with the target, detail and message of a `DELIVERED`.
    SPILLED_TO_HOST = 6;
    /// Event: a `DELIVERED` whose answer is wanted.
    ASKED = 7;
    /// Event: a `STASHED` whose grain is not on the device, or belongs to another node. With a detail of
    /// 1, its message is an `Event` whose time has not come instead.
    ABSENT = 8;
    /// Those events start with the lane and item that they answer, the position, and a detail. The
    /// following ones are only a message, so that the host can take runs of them at once.
    EVENT_WORDS = 3;
    /// Event: a key and argument for the target method, which leave the runtime.
    SENT = 9;
    /// Event: a turn's key and message of the target topic, for all that the device does not serve.
    PUBLISHED = 10;
    /// Event: a key and argument from a ring, whose turn of the target method a storm has failed.
    STORMED = 11;
    /// Event: a `CALL` that its ring has no room for.
    EXCESS_CALL = 12;
    /// Event: a `PUBLISH` that its ring has no room for.
    EXCESS_PUBLISH = 13;
    /// Event: the key of a grain that has deleted itself. The target is its type.
    DELETED = 14;
    /// Event: a clock, a group of the target type's grains, and a time at which one of them may be due.
    DUE = 15;
    /// The flags of the two `EXCESS` events that hold the ring's number.
    EXCESS_RING = 31;
    /// The lane of an event that answers nothing.
    NO_LANE = 0xFF;

    /// Verdict: the turn must wait. Lower ones are 1 + the index of a handler's fault.
    BLOCKED = 1 << 31;
    /// Verdict: a host subscriber is full, and refuses.
    RECEIVER_FULL = BLOCKED + 1;
    /// Verdict: the messages between grains have outgrown the host's budget too.
    STORM = BLOCKED + 2;
    /// Verdict: the pool of envelopes overflowed.
    STEP_FULL = BLOCKED + 3;
    /// Verdict: a transaction names a grain twice.
    SAME_GRAIN = BLOCKED + 4;
    /// Verdict: a step's turn starts a transaction.
    TRANSACTS_IN_STEP = BLOCKED + 5;
    /// Verdict: a turn offers at a position that is not finite.
    BAD_POSITION = BLOCKED + 6;
    /// Verdict: a turn offers, and is not part of a step.
    OFFERS_OUTSIDE_STEP = BLOCKED + 7;

    /// Order to the step kernel: begin steps.
    ORDER_SWEEP = 0;
    /// Order: go on after a time slice, or with more memory.
    ORDER_RESUME = 1;
    /// Order: say again how many envelopes the last round has.
    ORDER_COUNT = 2;
    /// Order: hand those to the host.
    ORDER_SPILL = 3;
    /// Order: run the next round.
    ORDER_DELIVER = 4;
    /// Order: replace the boards, and end the step.
    ORDER_PUBLISH = 5;
    /// Mode of a sweep: its argument starts with the step's number.
    NUMBERED = 1;
    /// Mode: the kernel halts after each round.
    ATTENDED = 2;
    /// Mode: a step that visits no grain does not count, and is the end.
    ENDS_AT_REST = 4;
    /// Why the step kernel has halted: its time slice is over.
    HALT_FOR_TIME = 0;
    /// Halt: a buffer is too small.
    HALT_FOR_MEMORY = 1;
    /// Halt: a round has ended, and the host orders what follows.
    HALT_AFTER_ROUND = 2;
    /// Halt: a step has ended.
    HALT_AFTER_STEP = 3;
    /// Halt: all grains rest.
    HALT_AT_REST = 4;
    /// A turn has left the host something to do before the next round.
    AFTER_ROUND = 1;
    /// The same, before the next step.
    AFTER_STEP = 2;
    /// The pool of a step's offers, after the two of its messages.
    OFFERS = 2;
    /// Buffer: what the step kernel lists and sorts in.
    SCRATCH = 0;
    /// Buffer: for each grain of a sweep, whether it has replied, its key and its reply.
    REPLIES = 1;
    /// The buffer of the first board.
    FIRST_BOARD = 2;
    /// Kind of board: a space.
    SPACE = 0;
    /// Kind of board: values under keys.
    KEYED = 1;
    /// Kind of board: a method's total.
    TOTAL = 2;
    /// In the place of the board of a method that has no total.
    NO_BOARD = 0xFFFF;
    /// How many values one node of the tree of merges has; a power of two.
    MERGED_AT_ONCE = 16;

    /// Word of a `SWEEP`: the first of the range.
    RANGE_FIRST = 0;
    /// Word: the length of the range.
    RANGE_COUNT = 1;
    /// Word of a `SWEEP`: the entry of the gathering window for the first of the range.
    SWEEP_WINDOW = 2;
    /// Word: the tag of the units that it writes there.
    SWEEP_STAMP = 3;
    /// The words of a `SWEEP` before its argument.
    SWEEP_WORDS = 4;

    /// Word of a `TICK`: the number of the group.
    TICK_GROUP = 0;
    /// Word: the number of the clock, and `VISITS_ALL`; or `SETS_HORIZON`.
    TICK_MODE = 1;
    /// Two words: the time.
    TICK_TIME = 2;
    /// Mode: the host has placed or moved grains of the group, so their due times are not known.
    VISITS_ALL = 2;
    /// Mode: no timer fires, and from now on the type's events before that time run.
    SETS_HORIZON = 4;
    /// How many grains, by their numbers, are one group.
    TIMER_GROUP = 1024;
    /// The most timers that a grain fires before others have their turns.
    FIRED_AT_ONCE = 4096;
    /// The number of the clock of event time.
    EVENT_CLOCK = 1;

    /// Word of a probe's reply: see `QUIET`.
    PROBE_QUIET = 0;
    /// Word: the event ring's tail.
    PROBE_EVENTS = 1;
    /// Word: how many grains the type has.
    PROBE_GRAINS = 2;
    /// Two words: how many publishes have found no subscriber.
    PROBE_TOTAL = 4;

    /// Route: to the grain whose key the message carries.
    ROUTE_KEYED = 0;
    /// Route: to one grain.
    ROUTE_GRAIN = 1;
    /// Route: to a host subscriber.
    ROUTE_HOST = 2;

    /// Credit of a host subscriber: a turn waits while it is full.
    CREDIT_WAITS = 0;
    /// Credit: a turn fails while it is full.
    CREDIT_REFUSES = 1;
    /// Credit: it takes every message.
    CREDIT_UNLIMITED = 2;
    /// Added to `CREDIT_WAITS`: it has been full for too long, so a turn with a caller fails.
    CREDIT_STALLED = 4;
    /// Added to `CREDIT_WAITS`: it feeds resident grains, so a turn that a grain caused overfills
    /// it. Waiting could be a deadlock.
    CREDIT_FEEDS = 8;
    /// After the credits of the host subscribers, the word for the pressure on the host's memory.
    PRESSURE_WORD = 1 << 16;
    /// Pressure: turns that the host has called wait, if they send.
    CONGESTED = 1;
    /// Pressure: and the others fail, if what they send has to wait anywhere.
    EXHAUSTED = 2;

    /// A record's `status` word: its key and state are written.
    LIVE = 1;
    /// `status`: a replay was refused, so the rest of its batch must be too.
    STUCK = 2;
    /// `status`: a turn has changed the state since it was last saved.
    DIRTY = 4;
    /// `status`: it has had a message since the host last looked for idle grains.
    TOUCHED = 8;
    /// `status`: the grain is new, so a turn that may write makes it `DIRTY` even without a change.
    FRESH = 16;
    /// `status`: a turn has deleted the grain, and the host has not yet removed it. From this bit up,
    /// a word says that messages must wait.
    GONE = 32;
    /// `status`: the unit in which messages that wait on the host are counted.
    ONE_STASHED = 64;

    /// An entry of a table's index whose grain is being activated.
    BEING_ACTIVATED = u32::MAX;
    /// An entry whose grain was removed.
    REMOVED = u32::MAX - 1;

    /// A table's mode: only the host activates its grains. The mode also has the type's `FROM`
    /// flags.
    SEALED = 1;
    /// Mode: the table has a change list, to which a grain is added when it becomes `DIRTY`.
    LISTS_CHANGES = 2;

    /// Maintenance: copy or remove the records that a filter picks, of all or of given keys.
    SELECT = 0;
    /// Maintenance: write records, whether or not their grains are there.
    PLACE = 1;
    /// Maintenance: fill an empty index.
    REINDEX = 2;
    /// Maintenance: give each ring's head and tail, each table's count, and each change list's.
    SURVEY = 3;
    /// Maintenance: as `SELECT`, of the grains in the change list.
    SELECT_LISTED = 4;
    /// Maintenance: give a table an empty change list.
    START_LIST = 5;
    /// Maintenance: copy all records, those of removed grains too, to another table.
    COPY = 6;
    /// Maintenance: move the states of a paged table's busiest grains to the device.
    BALANCE = 7;

    /// A launch's reach: the runtime lacks some shards.
    LACKS_SHARDS = 1;
    /// Reach: what turns publish only leaves the runtime.
    EXPORTS_PUBLISHES = 2;

    /// A turn's destination: a topic, and not a method.
    TO_TOPIC = 1 << 31;
    /// A turn's destination that stands for the deletion of its grain.
    TO_DELETE = 1 << 30;
    /// A turn's destination: a board.
    TO_BOARD = 1 << 29;
}

/// The words of payload in a cell.
pub const CELL_WORDS: usize = 6;

/// The payload of one cell.
pub type Cell = [u32; CELL_WORDS];

/// The multiplier of [`hash_key`].
pub(super) const HASH_FACTOR: u64 = 0x9E37_79B9_7F4A_7C15;

/// What the first cell of a message says about it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    /// One of the request, reply or event kinds.
    pub kind: u32,
    /// Which of two generations of messages it belongs to; `settle` waits for one at a time.
    pub generation: usize,
    /// How many cells it takes.
    pub cells: usize,
    /// Its flags.
    pub flags: u32,
    /// A method's number or a topic's id.
    pub target: u32,
}

impl Header {
    /// The two tags, without their marks.
    #[inline]
    pub fn tags(self) -> [u32; 2] {
        let Self { kind, generation, cells, flags, target } = self;
        [
            kind << 4 | (generation as u32) << 8 | (cells as u32) << 9 | target << 16,
            flags << 4 | target & 0xFFFF_0000,
        ]
    }

    /// Reads two tags.
    #[inline]
    pub fn from_tags([first, second]: [u32; 2]) -> Self {
        Self {
            kind: first >> 4 & 15,
            generation: (first >> 8 & 1) as usize,
            cells: (first >> 9 & 127) as usize,
            flags: second >> 4 & 0xFFF,
            target: first >> 16 | second & 0xFFFF_0000,
        }
    }
}

/// The mark of the lap that `position` is in, in a ring whose capacity is a power of two.
#[inline]
pub const fn mark(position: u32, capacity: usize) -> u32 {
    position >> capacity.trailing_zeros() & 7 | 8
}

/// The words that hold so many bytes.
#[inline]
pub const fn words_for(bytes: usize) -> usize {
    bytes.div_ceil(4)
}

/// The cells of a message of so many words.
#[inline]
pub const fn cells_for(words: usize) -> usize {
    if words == 0 { 1 } else { words.div_ceil(CELL_WORDS) }
}

/// The fewest cells of a publish to so many subscribers.
#[inline]
pub fn cells_for_turns(turns: usize) -> usize {
    turns.div_ceil(TURNS_PER_CELL).min(MAX_CELLS)
}

/// What becomes of a turn with these flags that publishes to a full host subscriber whose credit
/// has this mode: a verdict, or 0 if it overfills the subscriber's queue.
#[inline]
pub const fn verdict_of_full(mode: u32, flags: u32) -> u32 {
    if mode == CREDIT_REFUSES {
        RECEIVER_FULL
    } else if flags & FORCED != 0 || mode & CREDIT_FEEDS != 0 && flags & FROM != 0 {
        0
    } else if mode & CREDIT_STALLED != 0 && flags & ONE_WAY == 0 {
        RECEIVER_FULL
    } else {
        BLOCKED
    }
}

/// The units of a pool that an envelope of so many words takes, or the head of a post with such a key.
#[inline]
pub const fn envelope_units(words: usize) -> usize {
    (8 + 4 * words).div_ceil(16)
}

/// The hash that places a key in a grain table.
#[inline]
pub fn hash_key(seed: u64, key: &[u32]) -> u64 {
    let mix = |hash: u64, &word: &u32| {
        let hash = (hash ^ u64::from(word)).wrapping_mul(HASH_FACTOR);
        hash ^ hash >> 29
    };
    key.iter().fold(seed, mix).wrapping_mul(HASH_FACTOR)
}
