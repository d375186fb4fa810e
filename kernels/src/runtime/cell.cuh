// Cells: how requests, replies and events lie in a ring. `cell.rs` has the format.

namespace wg::rt {

struct Header {
  u32 first, second;  // the tags of the cell's two units

  __device__ static Header make(u32 kind, u32 generation, u32 cells, u32 flags, u32 target) {
    return {kind << 4 | generation << 8 | cells << 9 | target << 16, flags << 4 | (target & 0xFFFF0000u)};
  }
  __device__ u32 kind() const { return first >> 4 & 15; }
  __device__ u32 generation() const { return first >> 8 & 1; }
  __device__ u32 cells() const { return first >> 9 & 127; }
  __device__ u32 flags() const { return second >> 4 & 0xFFF; }
  __device__ u32 target() const { return first >> 16 | (second & 0xFFFF0000u); }
};

__device__ constexpr u32 larger(u32 a, u32 b) { return a > b ? a : b; }
__device__ constexpr u32 smaller(u32 a, u32 b) { return a < b ? a : b; }
__device__ constexpr u32 words_for(u32 bytes) { return (bytes + 3) / 4; }
__device__ constexpr u32 cells_for(u32 words) {
  return larger(1, (words + CELL_WORDS - 1) / CELL_WORDS);
}
__device__ constexpr u32 cells_for_turns(u32 turns) {
  return smaller(MAX_CELLS, (turns + TURNS_PER_CELL - 1) / TURNS_PER_CELL);
}

// The mark of the lap that `position` is in. `capacity` is a power of two.
__device__ __forceinline__ u32 mark(u32 position, u32 capacity) {
  return (position >> __popc(capacity - 1) & 7) | 8;
}

// Small values are copied in registers. Unrolling a large copy would only spill them.
template <u32 COUNT>
__device__ __forceinline__ void copy_words(u32* to, const u32* from) {
  if constexpr (COUNT <= 32) {
#pragma unroll
    for (u32 i = 0; i != COUNT; i++) to[i] = from[i];
  } else {
#pragma unroll 4
    for (u32 i = 0; i < COUNT; i++) to[i] = from[i];
  }
}

struct Words {
  const u32* at = nullptr;
  u32 count = 0;
};

// A payload in up to four pieces.
struct Payload {
  Words a, b = {}, c = {}, d = {};

  __device__ u32 count() const { return a.count + b.count + c.count + d.count; }
  __device__ __forceinline__ u32 operator[](u32 i) const {
    if (i < a.count) return a.at[i];
    if ((i -= a.count) < b.count) return b.at[i];
    if ((i -= b.count) < c.count) return c.at[i];
    return (i -= c.count) < d.count ? d.at[i] : 0;
  }
};

__device__ __forceinline__ void write_cell(Unit* ring, u32 capacity, u32 position, Header header,
                                           const u32 (&words)[CELL_WORDS]) {
  Unit* at = ring + 2 * (position & (capacity - 1));
  const u32 lap = mark(position, capacity);
  store_unit(at, {header.first | lap, {words[0], words[1], words[2]}});
  store_unit(at + 1, {header.second | lap, {words[3], words[4], words[5]}});
}

// Writes `header.cells()` cells, from `position` on.
__device__ __forceinline__ void write_cells(Unit* ring, u32 capacity, u32 position, Header header,
                                            const Payload& payload) {
  const u32 cells = header.cells();
  ROLLED for (u32 i = 0; i < cells * CELL_WORDS; i += CELL_WORDS, position++, header = {}) {
    const u32 words[CELL_WORDS] = {payload[i],     payload[i + 1], payload[i + 2],
                                   payload[i + 3], payload[i + 4], payload[i + 5]};
    write_cell(ring, capacity, position, header, words);
  }
}

}  // namespace wg::rt
