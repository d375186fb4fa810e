// Writing a tile's replies into its lane.
//
// The link to the host carries the device's reads as well as its replies, and so fills first. The short replies of a
// bulk are therefore packed.

namespace wg::rt {

constexpr u32 LEAST_PACKED = larger(THREADS / 16, 2);

// Writes one unit of the tile's replies.
__device__ __forceinline__ void write_reply(const Launch& launch, u32 at) {
  const Tile& t = tile();
  const u32 cell = at / 2, kind = t.header(cell).kind();
  Unit unit{mark(t.start + cell, LANE_CELLS), {t.words[3 * at], t.words[3 * at + 1], t.words[3 * at + 2]}};
  if (at % 2 == 0 && kind != MORE) {
    const u32 late = t.late[cell], items = t.item_count[cell];
    const bool is_late = late || (kind == ASK && items != 1);
    unit.tag |= (late == BLOCKED ? REFUSED : is_late ? LATE : DONE) << 4;
    if (is_late || kind == PUBLISH) unit.words[0] = items, unit.words[1] = late;
  }
  store_unit(launch.lanes[t.team].replies + (2 * t.start + at) % (2 * LANE_CELLS), unit);
}

// Whether the tile's messages are calls of one method that have all run, and whose replies are worth packing.
__device__ __forceinline__ bool packs_replies() {
  const Tile& t = tile();
  const u32 me = threadIdx.x;
  if (t.lead + LEAST_PACKED > t.count) return false;
  const Header first = t.header(t.lead);
  const bool is_in_one_lap = t.start % LANE_CELLS + t.extent <= LANE_CELLS;
  if (!(first.flags() & PACKABLE) || !is_in_one_lap || t.start / LANE_CELLS % PACKING_LAPS == 0) return false;
  const Header own = t.header(me);
  const bool heads = me < t.count && own.kind() != MORE;
  return !__syncthreads_or(heads && (own.first != first.first || own.second != first.second || t.late[me]));
}

__device__ __forceinline__ void write_packed_replies(const Launch& launch) {
  const Tile& t = tile();
  const Header first = t.header(t.lead);
  const u32 count = (t.extent - t.lead) / first.cells(), words = METHODS[first.target()].reply_words;
  const u32 *replies = t.words + CELL_WORDS * t.lead, stride = CELL_WORDS * first.cells();
  const Header header = Header::make(PACKED, 0, 0, 0, count);
  Unit* to = launch.lanes[t.team].replies + 2 * ((t.start + t.lead) % LANE_CELLS);
  ROLLED for (u32 at = threadIdx.x; at < 2 * cells_for(count * words); at += THREADS) {
    Unit unit{mark(t.start, LANE_CELLS) | (at == 0 ? header.first : at == 1 ? header.second : 0), {}};
    for (u32 i = 0, word = 3 * at; i < 3 && word < count * words; i++, word++) {
      unit.words[i] = replies[word / words * stride + word % words];
    }
    store_unit(to + at, unit);
  }
}

// The whole block calls this.
__device__ __forceinline__ void write_replies(const Launch& launch) {
  const Tile& t = tile();
  if (packs_replies()) return write_packed_replies(launch);
  // A lone reply is not left to a thread that has a ticket to release.
  ROLLED for (u32 at = 2 * t.lead + (threadIdx.x ^ THREADS / 2); at < 2 * t.extent; at += THREADS) write_reply(launch, at);
}

}  // namespace wg::rt
