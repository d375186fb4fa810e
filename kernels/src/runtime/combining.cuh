// Merging the messages of a ring's tile, for methods that combine.
//
// A tile merges a grain type's messages only if they are all alike but for key and argument, so none passes another
// kind. A tile that has shrunk takes in more cells, and its ring then gathers several tiles' worth. So a hot grain's
// lock changes hands once for thousands of messages.

namespace wg::rt {

// Fewer cells are not worth the barriers.
constexpr u32 LEAST_COMBINED = larger(THREADS / 16, 2);

// The cell of the first message to come that has the same method and key as the thread's. If that is its own,
// this gives the `slot` that it has taken in the tile's `groups`.
__device__ __forceinline__ u32 find_alike(const Launch& launch, u32 method, u32& slot) {
  Tile& t = tile();
  const Words key{t.payload(threadIdx.x), key_words_of(type_of(method))};
  ROLLED for (u32 at = (hash_key(launch, key) >> 32) + method;; at++) {
    const u32 found = swap_if_relaxed(&t.groups[at % (2 * THREADS)], 0ull, threadIdx.x + 1ull);
    if (!found) return slot = at % (2 * THREADS), threadIdx.x;
    u32 differs = t.header(found - 1).target() ^ method;
    over_key<1>(key.count, [&](u32 i) { differs |= t.payload(found - 1)[i] ^ key.at[i]; });
    if (!differs) return found - 1;
  }
}

// Whether the thread's message is one of those to merge. All must be calls of one cell.
__device__ __forceinline__ bool is_combined(Header header, bool has_cell) {
  Tile& t = tile();
  const u32 type = has_cell ? type_of(header.target()) : 0;
  const u64 traits = u64(header.second | 15) << 32 | header.first | 15;
  ROLLED for (u32 each = threadIdx.x; each < GRAIN_TYPES; each += THREADS) t.type_traits[each] = 0;
  __syncthreads();
  const u64 found = has_cell ? swap_if_relaxed(&t.type_traits[type], 0ull, traits) : 0;
  if (found && found != traits) max_relaxed(&t.type_traits[type], ~0ull);
  __syncthreads();
  return has_cell && METHODS[header.target()].combines && t.type_traits[type] == traits;
}

// Merges among the tile's first `count` cells, and closes the gaps. Returns how many are left.
__device__ __forceinline__ u32 combine_cells(const Launch& launch, u32 count) {
  Tile& t = tile();
  const u32 me = threadIdx.x;
  const Header header = me < count ? t.header(me) : Header{};
  const bool is_other = header.kind() != CALL || header.cells() != 1 || is_transaction(header);
  if (__syncthreads_or(me < count && is_other)) return count;
  const bool joins = is_combined(header, me < count);
  if (!__syncthreads_or(joins)) return count;

  // Each group gets a range of `links`, in which its members then merge pairwise.
  u32 slot = NONE;
  const u32 founder = joins ? find_alike(launch, header.target(), slot) : me;
  const u32 rank = joins ? add_relaxed(&t.chains[founder], 1) : 0;
  t.late[me] = me < count;
  __syncthreads();
  const u32 size = joins ? t.chains[founder] : 0;
  if (slot != NONE) t.first_subscription[me] = add_relaxed(&t.errand_count, size), t.groups[slot] = 0;
  __syncthreads();
  u32* members = t.links + (joins ? t.first_subscription[founder] : 0);
  if (joins) members[rank] = me;
  if (slot != NONE) t.chains[me] = 0;
  if (is_leader()) t.errand_count = 0;
  const u32 argument = joins ? key_words_of(type_of(header.target())) : 0;
  ROLLED for (u32 stride = 1; __syncthreads_or(stride < size); stride *= 2) {
    if (rank & (2 * stride - 1) || rank + stride >= size) continue;
    // Two that cannot be merged are both delivered.
    const u32 other = members[rank + stride];
    if (merge_words(Merges{}, header.target(), t.payload(me) + argument, t.payload(other) + argument)) continue;
    t.late[other] = 0;
    add_relaxed(&t.finished[header.generation()], 1);
  }

  const bool stays = t.late[me];
  u32 words[CELL_WORDS], left;
  copy_words<CELL_WORDS>(words, t.payload(me));
  const u32 place = scan_block(t.item_count, stays, left, Sum{}) - 1;
  if (stays) {
    t.tags[2 * place] = header.first, t.tags[2 * place + 1] = header.second;
    copy_words<CELL_WORDS>(t.payload(place), words);
  }
  __syncthreads();
  return left;
}

}  // namespace wg::rt
