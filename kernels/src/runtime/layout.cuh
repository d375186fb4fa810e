// The memory that the kernel shares with the host and between blocks. `launch.rs` and `cell.rs`
// describe the same bytes to the host, and the program asserts that both agree.

namespace wg::rt {

struct TopicSubscription {
  u32 topic_id, kernel_id;
  u16 queue_index, flags;
};
static_assert(sizeof(TopicSubscription) == 12 && alignof(TopicSubscription) == 4);

struct TopicRegistry {
  int subscription_count;
  const TopicSubscription* subscriptions;
  const u64* table;
  int capacity;
};
static_assert(sizeof(TopicRegistry) == 32 && alignof(TopicRegistry) == 8);

// A subscription together with the route that its `queue_index` selects, so that one load gets both.
struct alignas(16) Route {
  unsigned char kind, key_words;  // the words of the topic's key
  u16 method;
  u32 operand;  // where the grain's key is in `route_keys`, or the host subscriber
  u16 words;    // of key and message together
  // How many subscriptions the topic has, how many of them are on the host, and how many of the
  // others lead to durable grains.
  u16 count, hosts, durables;
  u32 key[2];            // the grain's key, if it is this short
  u64 known;             // the grain's number, below the `Launch::numbering` for which that holds
};

// A grain. Its key follows, and then its state.
struct Record {
  u32 lock;  // see lock.cuh
  u32 status;  // LIVE, STUCK, DIRTY, TOUCHED, FRESH, GONE, and how many of its messages wait on the host
};

// What one turn has written to a pool of envelopes: where its head is, and how many follow that.
struct alignas(8) Post {
  u32 at, count;
};

struct Pool {
  Unit* units;
  Post* posts;
};

struct alignas(128) PoolUse {
  u64 units;
  u32 posts, envelopes;
};

// Memory that the host enlarges when the step kernel asks: SCRATCH, REPLIES, or a board.
struct Buffer {
  char* at;
  u64 bytes;
};

// A grain that has made keys in a step; see new_keys.cuh.
struct Parent {
  u64 tag;
  u32 turns;
};

// The step kernel's second argument. Only ORDER_SWEEP has more than its kind and flags.
struct StepOrder {
  u32 kind, flags;
  u32 method, generation, mode, boards;
  u64 number, steps;
  u64 seed[2];
};

// Why the step kernel has halted, and how far it has come.
struct StepReport {
  u64 steps, bytes;
  u32 halt, buffer;
  u32 flags, envelopes;
  u32 visited, replies, is_listed, failure;
};

struct GrainTable {
  u32* index;     // followed by the due times, of timers.cuh, and by the marks, of grains.cuh
  char* records;  // see records.cuh
  u32 mask, capacity;
  u32 mode;
  u32 near;  // how many states lie on the device, if it is paged; or else 0
};

// The positions of one queue. Each stands alone in a cache line, since different blocks wait on it.
struct Cursors {
  // Cells before the low half belong to some block's tile. The high half is the queue's tail, as
  // last seen by a block that claimed some.
  alignas(128) u64 claims;
  u64 hot_until;  // what a lane's poller remembers between launches
  alignas(128) u32 ticketed;  // messages before this have their places in their grains' order
};

// A queue of messages between resident grains.
struct Ring {
  Cursors cursors;
  alignas(128) u32 tail;       // cells before this are written, or about to be
  u64 gathers_until;           // 0 unless its last tile has shrunk; see combining.cuh
  alignas(128) u64 used;       // cells reserved and not yet read, and OVERFLOWS
  u64 entering;                // cells that turns called from the host are asking for
  alignas(128) u32 started[2];  // cells sent in each generation
  alignas(128) u32 finished[2];
};

// Messages of the ring wait on the host, so all later ones must too. Only the host clears it.
constexpr u64 OVERFLOWS = 1ull << 62;

// What the device knows of a host subscriber's room.
struct CreditCache {
  u64 granted;    // a launch's number, above a count that `delivered` may reach in that launch
  u32 delivered;  // how many messages turns have sent to it
};

// The grains of a table that have become DIRTY since the last snapshot. It may name a grain twice,
// or one that is clean again. Once `count` passes `room`, a snapshot reads the whole table.
struct ChangeList {
  u64 count;
  u32* grains;
  u32 room;
};

constexpr u32 ABSENT_LOCKS = 4096;

// Device memory that only the kernel writes.
struct Control {
  alignas(128) u32 leave;  // a copy of `Signals::leave`
  u32 broken;              // a wait ran out, so every block must leave
  u32 pressure;            // a copy of the word at PRESSURE_WORD
  u32 events_read;         // a copy of `Signals::events_read`, maybe old
  alignas(128) u32 backlogs;  // a hint: a bit for each lane with cells that are seen and not claimed
  alignas(128) u32 events_tail;
  alignas(128) u32 sequencer;  // a ticket lock; see joint_pass.cuh
  alignas(128) u64 clock_offset;
  u64 throttled_at;  // when a turn last waited for room in the event ring
  alignas(128) u64 unheard;  // publishes that found no subscriber
  alignas(128) u32 attention;  // see `call_host`
  u32 step_serial;             // these two are for new keys in the running step
  u64 step_seed[2];
  alignas(128) u64 new_keys;  // how many turns have made some outside steps
  PoolUse pools[3];
  alignas(128) u32 grains[MAX_GRAIN_TYPES];
  alignas(128) ChangeList changes[MAX_GRAIN_TYPES];
  u64 horizons[MAX_GRAIN_TYPES];   // see SETS_HORIZON
  u32 absent_locks[ABSENT_LOCKS];  // keep the order of messages for grains without a record
  Cursors lanes[MAX_LANES];
  Ring rings[MAX_LANES];
};

// Mapped memory beside the lanes.
struct Signals {
  alignas(128) u32 leave;        // host: this launch and those before it are to end
  u64 now;                       // host: the time, if the user has replaced the clock
  alignas(128) u32 events_read;  // host: events before this position are taken
  alignas(128) u32 busy;         // device: the last launch that had work
  u32 broken;                    // device: see `Control::broken`
  alignas(128) StepReport step;  // device
};

struct Lane {
  alignas(128) u32 tail;                      // host
  alignas(128) Unit requests[2 * LANE_CELLS];  // host
  Unit replies[2 * LANE_CELLS];                // device
};

}  // namespace wg::rt

namespace wg {
struct Table {
  const void* rows;
  rt::u64 length, version;
};
}  // namespace wg

namespace wg::rt {

// The kernel's argument. Nothing in it changes during a launch.
struct Launch {
  Signals* signals;
  Lane* lanes;
  Unit* event_ring;
  const u64* credits;  // mapped: how many messages each host subscriber has room for
  Unit* gathered;    // mapped: the replies of a sweep
  u64* turns;      // mapped: for each block, each grain type's turns and each topic's publishes
  Control* control;
  Unit* rings;
  CreditCache* credit_caches;  // by host subscriber
  Pool pools[3];
  char* stepping;  // the step kernel's state
  Parent* parents;
  u32* backups;  // a copy of each thread's state, for states too large for registers
  TopicRegistry registry, overlay;
  Route* routes;    // by subscription
  u32* host_locks;  // keep the order of deliveries to each host subscriber
  const u32* route_keys;
  u64 seed, hash_mask, nonce[2];
  u64 now;  // 0 if the time is in `signals`
  u64 slice_nanos, overtime_nanos, patience_nanos, step_nanos, parent_mask;
  u64 herald_nanos;  // between two looks at `Signals::leave`
  u32 number, teams, ring_cells, envelope_units;
  u32 spill_cells;  // the most that one turn may send
  u32 reach;        // LACKS_SHARDS and EXPORTS_PUBLISHES
  u32 owned[SHARDS / 32];
  u64 numbering;  // changes when grains may have left or moved; never 0
  GrainTable grains[MAX_GRAIN_TYPES];
  Table tables[MAX_TABLES];
  Buffer buffers[FIRST_BOARD + MAX_BOARDS];
};

struct GrainShape {
  u32 key_words, stride, state_at;
  u32 clocks;     // how many its timers go by
  u32 active_at;  // in a state, or NONE
};

struct MethodShape {
  u16 type, argument_words, reply_words;
  bool takes_event, combines;
  u16 total;  // the board of its replies, or NO_BOARD
  bool is_lined_up;
};

struct BoardShape {
  u16 kind, method;  // the method is a total's
  u16 place_words, value_words;
  u32 row_bytes;
  u32 cells[3];  // the rest is a space's `Extent`
  float radius, size[3];
  double scale;
};

struct ParticipantShape {
  u16 type, key_at;          // where its key starts in the message, in words
  u16 tuple_at, key_bytes;   // and in the tuple of keys
  bool writes;
};

constexpr bool TRANSACTS = PARTICIPANTS > 0;

struct TransactionShape {
  u32 count, argument_at;
  ParticipantShape participants[TRANSACTS ? PARTICIPANTS : 1];
};

}  // namespace wg::rt

// NVRTC has no <stddef.h>, and its own `offsetof` is spelled otherwise.
#ifndef WARPGRAIN_EMULATOR
#define WG_OFFSET(type, field) __INTADDR__(&static_cast<type*>(nullptr)->field)
#else
#define WG_OFFSET(type, field) __builtin_offsetof(type, field)
#endif
