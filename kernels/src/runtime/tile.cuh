// A tile: the cells that a block has claimed from one queue, in its shared memory.

namespace wg::rt {

constexpr u32 NO_ITEM = THREADS;

// All that differs between turns that follow each other in the short loop of a hot grain.
struct alignas(16) Call {
  u32 argument, payload;  // where these start, in the tile's words
  u32 room;               // for a reply in the payload's place
  u32 repeat;             // `Item::next` if that is just like this one, or else NO_ITEM
};

// One turn, or one delivery to the host, that a tile's message asks for.
struct Item {
  Call call;
  u32 method;
  u32 next;    // the thread with the next item for the same receiver, or NO_ITEM
  u32 number;  // which of the message's items this is
  u32 traits;  // the message's header, less its target

  __device__ u32 cell() const { return call.payload / CELL_WORDS; }  // the message's first
  __device__ Header header() const { return {traits & 0xFFFF, traits >> 16}; }
};

struct Receiver {
  u32 type = NONE, number = 0;
};

// A group of items, and its place in its receiver's order.
struct Errand {
  Receiver receiver;
  u32 first;  // item
  Ticket ticket = {};
};

constexpr u32 FEW_WAITING = larger(THREADS / 8, 2);

// The grains that the items of a pass with transactions name; see joint_pass.cuh. A grain goes by the number of
// the first claim that has found it. `table` and `left` are all zero between passes.
struct Claims {
  u64 table[2 * CLAIMS];
  u32 left[CLAIMS];     // the claims on it whose items have not run
  u32 first[CLAIMS];    // the first thread that has one of those
  u32 tickets[CLAIMS];  // see `Ticket::seen`
};

// What the leader thread remembers between claims.
struct Claiming {
  u64 leave_at, hot_until;
  u32 team;
  u32 guess;  // the lane's tail, when the block last saw it
  u64 poll_at, polled_at, herald_at;
  u32 backlogs, helped;
  u32 ring_tiles;  // since its last tile of a lane
  u32 busy, has_looked;

};

struct Tile : Block {
  // The leader thread sets these as it claims the cells.
  u32 team, start, count;  // the team is the one whose queue this is
  u32 from_lane;
  u32 cells_read;  // those that are in the tile already
  u32 merged;      // the cells before `start` that have been merged into its own
  u32 lone;  // it is one message in one cell of a lane
  // That is a call, whose key is compared only under the lock, with one load less to wait for. If
  // the grain is the wrong one, this is cleared and the pass runs again.
  u32 guesses;

  u32 lead, extent;  // the tile's messages lie in these cells; the last may end past `count`
  u32 finished[2];   // cells of each generation, if the queue is a ring
  u32 tags[2 * (THREADS + MAX_CELLS)];
  // A reply takes its request's place. The last cell stays unused, as the argument of NO_ITEM.
  alignas(8) u32 words[CELL_WORDS * (THREADS + MAX_CELLS)];

  // By a message's first cell.
  u32 item_count[THREADS];
  u32 items_through[THREADS];  // the running sum of `item_count`
  u32 first_subscription[THREADS];
  u32 late[THREADS];  // how many events the host must wait for, or BLOCKED

  // For one pass; see group.cuh. `groups` and `chains` are all zero between passes.
  Item items[THREADS + 1];
  u64 groups[2 * THREADS];
  u32 chains[THREADS], links[THREADS];
  Errand errands[FEW_WAITING];
  u32 errand_count;
  Claims claims;
  u64 type_traits[COMBINES ? GRAIN_TYPES : 1];  // see combining.cuh

  Claiming claiming;  // for the whole launch

  __device__ Header header(u32 cell) const { return {tags[2 * cell], tags[2 * cell + 1]}; }
  // Where the queue's `ticketed` stands when it is this tile's turn to take tickets.
  __device__ u32 due_at() const { return COMBINES ? start - merged : start; }
  __device__ u32* payload(u32 cell) { return words + CELL_WORDS * cell; }
  __device__ void put(u32 at, Unit unit) {
    tags[at] = unit.tag;
    for (u32 i = 0; i < 3; i++) words[3 * at + i] = unit.words[i];
  }
};
static_assert(BLOCK_MEMORY_AT + sizeof(Tile) <= TILE_BYTES);

__device__ __forceinline__ Tile& tile() { return *static_cast<Tile*>(block_memory()); }

}  // namespace wg::rt
