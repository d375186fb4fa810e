// The step kernel's state, which lasts from launch to launch.
//
// The kernel goes through phases. Each has a number of items, which are cut into stripes that blocks claim. The block
// that ends a phase's last stripe plans the next phase. So blocks wait only for blocks that are running, the launch
// need not be cooperative, and it can end between any two stripes.

namespace wg::rt {

// The most stripes of a phase that keeps a count for each.
constexpr u32 STRIPES = 1024;

constexpr u32 DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS, SORTED_EACH = 8;

enum class Phase : u32 {
  NONE,
  LIST_OFFERERS, LIST_GRAINS, TURNS,             // turns.cuh
  FIND_KEYS, RANK, COUNT, ADD_COUNTS, SCATTER,   // sort.cuh
  SUM_POSTS, UNPACK, SPILL,                      // posts.cuh
  FIND_RUNS, GROUP, MERGE,                       // runs.cuh
  BOUND, FILL,                                   // publish.cuh
};

// What the planner does next; see planner.cuh.
enum class Stage : u32 {
  BEGIN_STEP, LIST, SWEEP, SWEPT, END_ROUND, BEGIN_ROUND, SPILL, SPILLED,
  SORT_WORD, SORT_BITS, SORT_DIGIT, COUNTED, ADDED, SORTED_DIGIT, SORTED_WORD,
  SUM_POSTS, UNPACK, UNPACKED, FIND_RUNS, GROUP, MERGE, DELIVER, DELIVERED,
  PUBLISH, NEXT_BOARD, BOUNDED, FILL, END_STEP,
};

// What is sorted: posts by their senders, a board's offers by key or bucket, or pairs by the keys that they have.
enum class By : u32 { SENDER, KEY, BUCKET, NUMBER };

// A key to sort by, and the number of a post or the position of an envelope.
struct alignas(8) Pair {
  u32 value, key;
};

// Only the planner changes it. Each block has a copy.
struct alignas(8) Plan {
  StepOrder order;  // that of the sweep
  u64 steps;        // how many of those have ended
  u64 last_start;   // no step starts after this time
  Stage stage;
  Phase phase;
  u32 items, stripe;

  u32 flags;     // of the round's turns
  u32 attended;  // the host has a part in this step, and orders each round
  u32 grains, is_listed, visited;
  u32 pool, posts, envelopes;  // the pool that is being read
  u32 only_method, merges;     // of its messages: NONE if there are several, and whether any combines
  u32 receivers, board;

  // The pairs in hand, in one of two arrays.
  u32 first, count, side;
  u32 first_value;
  By by;
  u32 word, is_last_word, shift, end_bit, digit_bits;
  Stage after_sort;
  u32 boards_side;
  u32 merge_stride, merge_side;
};

// What blocks count during a phase. The planner clears what it reads.
struct Tallies {
  u32 listed, visited, receivers, postponed, failure;
  u32 differing, differs_later;
  u32 most_method, least_method_flipped, merges;
  u32 merge_groups;
  u32 bounds[6];  // for each axis: FARTHEST_CELL less the lowest cell, and plus the highest
};

// In `Stepping::open`: blocks leave this phase when the time slice is over.
constexpr u64 MAY_LEAVE = 1ull << 63;

struct Stepping {
  u32 argument[MAX_ARGUMENT_WORDS];  // the host writes it
  alignas(128) u64 open;             // the phase's stripes, above how many have been claimed
  u32 halted;                        // the last launch that has been told to end
  alignas(128) u32 done;
  alignas(128) u32 arrived, started;  // the last launch with a block that has come, and that has set the next two
  u64 leave_at;
  alignas(128) Plan plan;
  alignas(128) Tallies tallies;
  u32 firsts[MAX_GRAIN_TYPES + 1];  // where each type starts, in one numbering of the round's receivers
  u32 of_stripes[STRIPES], of_digits[DIGITS];
  u32 counts[DIGITS][STRIPES];
};
static_assert(sizeof(Stepping) <= STEPPING_BYTES);

struct StepBlock : Block {
  Plan plan;
  u32 stripe;  // NONE to leave
  u32 for_scans[WARPS];
  // See sort.cuh.
  u32 offsets[DIGITS], starts[DIGITS];
  u16 ranks[WARPS][DIGITS];
  Pair staged[THREADS * SORTED_EACH];
};
static_assert(BLOCK_MEMORY_AT + sizeof(StepBlock) <= STEP_BYTES);

__device__ __forceinline__ StepBlock& step_block() { return *static_cast<StepBlock*>(block_memory()); }
__device__ __forceinline__ Plan& plan() { return step_block().plan; }
__device__ __forceinline__ Stepping& stepping(const Launch& launch) { return *in_device_memory<Stepping>(launch.stepping); }
__device__ __forceinline__ Tallies& tallies(const Launch& launch) { return stepping(launch).tallies; }

// The items that a block has claimed.
struct Stripe {
  u32 number, first, end;

  template <class Visit>
  __device__ __forceinline__ void each(Visit visit) const {
    ROLLED for (u32 item = first + threadIdx.x; item < end; item += THREADS) visit(item);
  }

  // The same, with all threads in each round. Those past the end are told so.
  template <class Visit>
  __device__ __forceinline__ void in_rounds(Visit visit) const {
    ROLLED for (u32 at = first; at < end; at += THREADS) visit(at + threadIdx.x, at + threadIdx.x < end);
  }
};

// The join of all threads' values.
template <class Join>
__device__ __forceinline__ u32 join_block(u32 own, Join join) {
  u32 total;
  scan_block(step_block().for_scans, own, total, join);
  return total;
}

// The join of what the stripes before this one have left in the last phase.
template <class Join>
__device__ __forceinline__ u32 join_earlier(const Launch& launch, Stripe stripe, Join join) {
  u32 own = 0;
  ROLLED for (u32 at = threadIdx.x; at < stripe.number; at += THREADS) own = join(own, stepping(launch).of_stripes[at]);
  return stripe.number ? join_block(own, join) : 0;
}

// The scratch memory has the list of a sweep, or else these arrays for the pool's envelopes.

__device__ constexpr u64 scratch_bytes(u32 envelopes) { return 8 * (2ull * envelopes + envelopes / 2 + envelopes / 8 + 2); }

__device__ __forceinline__ Pair* pairs(const Launch& launch, u32 side) {
  return in_device_memory<Pair>(launch.buffers[SCRATCH].at) + u64(side) * plan().envelopes;
}

// Once the pairs are sorted, the other array has the end of each run by its start, and the start of each receiver.
__device__ __forceinline__ u32* run_ends(const Launch& launch) {
  return reinterpret_cast<u32*>(pairs(launch, !plan().side));
}
__device__ __forceinline__ u32* receiver_starts(const Launch& launch) { return run_ends(launch) + plan().envelopes; }

// The groups to merge, each as its first pair and that of its run. The first level has the larger array.
__device__ __forceinline__ Pair* merge_groups(const Launch& launch, u32 side) {
  return pairs(launch, 2) + side * (plan().envelopes / 2 + 1);
}

__device__ __forceinline__ Envelopes pool_in_hand(const Launch& launch) { return {launch, plan().pool}; }

}  // namespace wg::rt
