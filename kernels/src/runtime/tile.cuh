// A tile: the cells that a block has claimed from one queue, in its shared memory.

namespace wg::rt {

constexpr u32 MEMBER_WORDS = (THREADS + 31) / 32;

// One turn, or one delivery to the host, that a tile's message asks for.
struct Item {
  u16 cell;    // the message's first cell
  u16 method;
  u32 number;  // which of the message's items this is
};

struct Tile {
  // The block's first thread sets these as it claims the cells.
  u32 start, count;
  bool from_lane, has_first_cell;
  u64 overdue_at;

  u32 lead, extent;  // the tile's messages lie in these cells; the last may end past `count`
  u32 finished[2];   // cells of each epoch, if the queue is a ring
  u32 tags[2 * (THREADS + MAX_CELLS)];
  u32 words[CELL_WORDS * (THREADS + MAX_CELLS)];  // a reply takes its request's place

  // By a message's first cell.
  u32 item_count[THREADS];
  u32 items_through[THREADS];  // the running sum of `item_count`
  u32 first_subscription[THREADS];
  u32 late[THREADS];  // how many events the host must wait for, or BLOCKED

  // By thread, for one wave of items. `groups` and `members` are all zero between waves.
  Item items[THREADS];
  u32 members[MEMBER_WORDS][THREADS];  // the other threads whose item is for this thread's grain
  u64 groups[2 * THREADS];

  __device__ Header header(u32 cell) const { return {tags[2 * cell], tags[2 * cell + 1]}; }
  __device__ u32* payload(u32 cell) { return words + CELL_WORDS * cell; }
  __device__ void put(u32 at, Unit unit) {
    tags[at] = unit.tag;
    for (u32 i = 0; i < 3; i++) words[3 * at + i] = unit.words[i];
  }
};
static_assert(sizeof(Tile) <= TILE_BYTES);

__device__ __forceinline__ Tile& tile() { return *static_cast<Tile*>(block_memory()); }

// A block serves one lane and one ring, with the other blocks of its team.
__device__ __forceinline__ u32 team(const Launch& launch) { return blockIdx.x % launch.teams; }

}  // namespace wg::rt
