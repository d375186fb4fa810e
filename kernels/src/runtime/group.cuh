// Groups: the items of a pass that have one receiver.
//
// The thread with a group's first item runs them all, so a grain takes one ticket for a pass,
// however many turns it has there. Most passes have no two items in a group, and only `join`.

namespace wg::rt {

class Member {
 public:
  // Finds the group of the receiver with this id, which is not 0 and has 48 bits.
  __device__ __forceinline__ void join(u64 id) {
    ROLLED for (u32 at = (u32(id) + u32(id >> 32)) * 0x9E3779B1u >> 16;; at++) {
      const u64 found = swap_if_relaxed(&tile().groups[at % (2 * THREADS)], 0ull, id << 16 | threadIdx.x);
      if (found == 0) slot_ = at % (2 * THREADS);
      if (found == 0 || found >> 16 == id) {
        founder_ = found ? found & 0xFFFF : threadIdx.x;
        return;
      }
    }
  }

  __device__ bool has_company() const { return founder_ != NONE && slot_ == NONE; }

  // Links each group's items in order. The whole block calls this, once all have joined. Returns
  // whether this thread's item has none before it.
  //
  // A warp finds its own members of a group at once. The first of them goes on the founder's chain.
  __device__ __forceinline__ bool link() const {
    Tile& t = tile();
    const u32 me = threadIdx.x, peers = same_in_warp(founder_), above = peers >> me % WARP >> 1;
    const bool joined = founder_ != NONE, starts = !(peers & ((1u << me % WARP) - 1));
    if (joined && starts) t.links[me] = swap_relaxed(&t.chains[founder_], me + 1);
    __syncthreads();

    bool leads = starts;
    u32 next = joined && above ? me + __ffs(above) : NO_ITEM;
    ROLLED for (u32 at = joined && (starts || !above) ? t.chains[founder_] : 0; at--; at = t.links[at]) {
      if (at < me) leads = false;
      if (at > me) next = smaller(next, at);
    }
    if (next != NO_ITEM) {
      Item& item = t.items[me];
      const u32 kind = item.header().kind();
      const bool is_plain = kind == CALL || kind == PUBLISH || (kind == ASK && item.call.room);
      const Item& other = t.items[next];
      const bool is_alike = other.traits == item.traits && other.method == item.method &&
                            other.call.room == item.call.room;
      item.next = next;
      if (is_plain && is_alike) item.call.repeat = next;
    }
    return leads;
  }

  // Once no thread is joining or linking.
  __device__ void leave() const {
    if (slot_ != NONE) tile().groups[slot_] = tile().chains[founder_] = 0;
  }

 private:
  u32 founder_ = NONE, slot_ = NONE;
};

}  // namespace wg::rt
