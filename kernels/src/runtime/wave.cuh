// A wave: up to one item for each thread of the block.
//
// Each thread finds its item's receiver. Of the threads that found the same one, the first to say
// so runs all their items, so a grain takes one ticket for a wave, however many turns it has there.

namespace wg::rt {

// In place of a grain's type: a route to a host subscriber, and one of the locks for absent grains.
constexpr u32 HOST_ROUTE = 0xFFFD, NOT_HERE = 0xFFFC;

struct Receiver {
  u32 type = NONE, number = 0;
};

// A round's receiver, unless its letters go to the host.
__device__ __forceinline__ Receiver receiver_of_letters(const Launch& launch, Item item) {
  const u32 flags = tile().header(item.cell).flags();
  const Letters letters = letters_due(launch, flags);
  const u64 entry = launch.receivers[letters.side][tile().payload(item.cell)[RANGE_FIRST] + item.number];
  const u32 type = entry >> 32, number = entry;
  if (type == SURPLUS) {
    letters.spill_letter(item, number, letters[number].link);
  } else if (flags & BY_HOST || letters.inbox(type, number).count > MAX_LETTERS) {
    letters.spill_inbox(item, type, number);
  } else {
    return {type, number};
  }
  return {};
}

// Finds whom an item is for, and sets its method.
__device__ __forceinline__ Receiver receiver_of(const Launch& launch, Item& item) {
  const Header header = tile().header(item.cell);
  const u32 kind = header.kind();
  const u32* key = tile().payload(item.cell);
  item.method = header.target();
  if constexpr (SENDS) {
    if (kind == DELIVER) return receiver_of_letters(launch, item);
  }
  if (kind == SWEEP) {
    const u32 type = METHODS[item.method].type, grain = key[RANGE_FIRST] + item.number;
    const bool live = load_acquire(&record_of(launch, type, grain)->held) & LIVE;
    return live ? Receiver{type, grain} : Receiver{};
  }
  if (kind == PUBLISH || kind == ASK) {
    const u32 index = route_index(launch, tile().first_subscription[item.cell] + item.number);
    const Route& route = launch.routes[index];
    // A turn that publishes serves the host's subscribers itself.
    if (route.kind == ROUTE_HOST) return tile().from_lane ? Receiver{HOST_ROUTE, index} : Receiver{};
    item.method = route.method;
    key = routed_key(launch, route, key);
  }
  const u32 type = METHODS[item.method].type, grain = find_receiver(launch, type, key);
  if (grain != NONE) return {type, grain};
  return {NOT_HERE, u32(hash_key(launch, {key, GRAINS[type].key_words}) >> 32) % ABSENT_LOCKS};
}

__device__ __forceinline__ u32* lock_of(const Launch& launch, Receiver receiver) {
  if (receiver.type == HOST_ROUTE) return &launch.routes[receiver.number].lock;
  if (receiver.type == NOT_HERE) return &launch.control->absent_locks[receiver.number];
  return &record_of(launch, receiver.type, receiver.number)->lock;
}

// Joins the group of this receiver. Returns the group's slot if this thread is to run it.
__device__ __forceinline__ u32 join(Receiver receiver) {
  const u64 id = u64(receiver.type + 1) << 32 | receiver.number;
  ROLLED for (u32 at = (receiver.number + receiver.type) * 0x9E3779B1u >> 16;; at++) {
    const u32 slot = at % (2 * THREADS);
    const u64 found = swap_if_relaxed(&tile().groups[slot], 0ull, id << 16 | threadIdx.x);
    if (found == 0) return slot;
    if (found >> 16 == id) {
      or_relaxed(&tile().members[threadIdx.x / 32][found & 0xFFFF], 1u << threadIdx.x % 32);
      return NONE;
    }
  }
}

// Runs a wave. `item.cell` is NO_CELL for a thread without an item. A tile's `first` wave waits
// until the tile before has its tickets, and the one that `hands_over` lets the next take its own.
// A thread calls `before_unlock` once its turns have run. Returns false if the runtime is broken.
template <class BeforeUnlock>
__device__ __forceinline__ bool run_wave(const Launch& launch, Cursors& cursors, Item item,
                                         bool first, bool hands_over, BeforeUnlock before_unlock) {
  const Receiver receiver = item.cell == NO_CELL ? Receiver{} : receiver_of(launch, item);
  tile().items[threadIdx.x] = item;
  const u32 slot = receiver.type == NONE ? NONE : join(receiver);

  // The last thread is the least likely to have an item, so it keeps the queue's order.
  const bool usher = threadIdx.x == THREADS - 1;
  const bool broken = usher && first && !wait_until(launch, [&] {
    return load_acquire(&cursors.ticketed) == tile().start;
  });
  if (__syncthreads_or(broken)) return false;

  Ticket ticket;
  if (slot != NONE) {
    ticket = Ticket(lock_of(launch, receiver));
    tile().groups[slot] = 0;
  }
  __syncthreads();
  if (usher && hands_over) store_release(&cursors.ticketed, tile().start + tile().count);

  // The warp loops as one, so that a thread whose ticket is up never waits for one whose is not.
  bool waits = slot != NONE, whole = true;
  ROLLED for (Patience patience; any_in_warp(waits);) {
    if (!waits) continue;
    if (!ticket.is_up()) {
      waits = whole = patience.wait(launch);
      continue;
    }
    if (receiver.type == HOST_ROUTE) {
      run_host_route(launch, launch.routes[receiver.number]);
    } else if (receiver.type == NOT_HERE) {
      run_absent(launch);
    } else {
      run_grain(Grains{}, launch, receiver.type, receiver.number);
    }
    before_unlock();
    ticket.release();
    waits = false;
  }
  return !__syncthreads_or(!whole);
}

}  // namespace wg::rt
