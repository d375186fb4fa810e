// The resident kernel. Each block claims a tile, reads it, runs its items in passes and answers it,
// again and again until its time slice is over. Blocks wait only for blocks that are running, so
// the launch need not be cooperative.

namespace wg::rt {

// Copies cells `from..to` of the tile into shared memory. Returns false if the runtime is broken.
__device__ __forceinline__ bool read_cells(const Launch& launch, u32 from, u32 to) {
  Tile& t = tile();
  const u32 capacity = t.from_lane ? LANE_CELLS : launch.ring_cells;
  const Unit* ring = t.from_lane ? launch.lanes[t.team].requests
                                 : launch.rings + 2 * u64(capacity) * t.team;
  const auto address = [&](u32 at) { return ring + ((2 * t.start + at) & (2 * capacity - 1)); };
  const auto is_current = [&](u32 at, Unit unit) {
    return (unit.tag & 15) == mark(t.start + at / 2, capacity);
  };
  bool whole = true;
  ROLLED for (u32 at = 2 * from + threadIdx.x; at < 2 * to; at += 2 * THREADS) {
    Unit units[2];
    units[0] = load_unit(address(at));
    if (at + THREADS < 2 * to) units[1] = load_unit(address(at + THREADS));
#pragma unroll
    for (u32 i = 0; i < 2; i++) {
      const u32 own = at + i * THREADS;
      if (own >= 2 * to) break;
      if (!is_current(own, units[i])) {
        // A lane's cell was written before its tail. So this one ended a message of the tile
        // before, which is answered, and the host has used the cell again.
        if (t.from_lane) units[i].tag = MORE;
        else whole &= wait_until(launch, [&] { return is_current(own, units[i] = load_unit(address(own))); });
      }
      t.put(own, units[i]);
    }
  }
  return whole;
}

// Answers what the host asks about the runtime itself.
__device__ __noinline__ void probe(const Launch& launch, Header header, u32* reply) {
  Control& control = *launch.control;
  const u32 type = header.target();
  reply[PROBE_QUIET] = header.flags() & QUIET && rings_are_quiet(launch, header.generation());
  reply[PROBE_EVENTS] = load_relaxed(&control.events_tail);
  reply[PROBE_GRAINS] = smaller(load_relaxed(&control.grains[type]), launch.grains[type].capacity);
  const u64 total = load_relaxed(&control.unheard);
  reply[PROBE_TOTAL] = total, reply[PROBE_TOTAL + 1] = total >> 32;
}

// How many items the message that starts at `cell` has.
__device__ __forceinline__ u32 count_items(const Launch& launch, u32 cell, Header header) {
  if (KEEPS_TIME && header.kind() == TICK) {
    const u32* tick = tile().payload(cell);
    // A timer's turn must not see a time before the timer's own.
    if (!(tick[TICK_MODE] & (EVENT_CLOCK | SETS_HORIZON))) wg::Turn::set_clock(launch, time_at(tick + TICK_TIME));
    return begin_tick(launch, header.target(), tick);
  }
  switch (header.kind()) {
    case MORE:
      return 0;
    case PROBE:
      probe(launch, header, tile().payload(cell));
      return 0;
    case PUBLISH:
    case ASK: {
      const Subscribers found = find_topic(launch, header.target());
      tile().first_subscription[cell] = found.first;
      if (!found.count && !(header.flags() & RECOVERED && !tile().from_lane)) add_relaxed(&launch.control->unheard, 1ull);
      return found.count;
    }
    case SWEEP:
      return tile().payload(cell)[RANGE_COUNT];
    default:
      return 1;
  }
}

// Numbers the items of a tile whose messages have several each. Returns how many there are.
__device__ __forceinline__ u32 sum_items(u32 own) {
  Tile& t = tile();
  u32 total;
  t.items_through[threadIdx.x] = scan_block(t.links, own, total, Sum{});
  __syncthreads();
  return total;
}

__device__ __forceinline__ Share share_at(u32 index) {
  const Tile& t = tile();
  u32 low = 0;
  ROLLED for (u32 high = t.count - 1; low < high;) {
    const u32 middle = (low + high) / 2;
    if (t.items_through[middle] > index) high = middle;
    else low = middle + 1;
  }
  return {low, index - (t.items_through[low] - t.item_count[low])};
}

// What reading a tile has found.
struct Contents {
  u32 own_items = 0;    // of the message that starts in this thread's cell
  u32 total = 1;        // all items, if the tile `fans_out`
  bool fans_out = false;   // some message has several items, or the tile may need several passes
  bool transacts = false;  // some message is a transaction
  bool unordered = false;  // all are ranges of grains, so the next tile need not wait for all passes
};

// Reads the tile's messages and counts their items. Returns false if the runtime is broken.
__device__ __forceinline__ bool read_tile(const Launch& launch, Contents& contents) {
  Tile& t = tile();
  const u32 me = threadIdx.x, count = t.count;
  if (count > t.cells_read && __syncthreads_or(!read_cells(launch, t.cells_read, count))) {
    return false;
  }
  const Header header = me < count ? t.header(me) : Header{};
  const bool heads = header.kind() != MORE;
  const u32 items = contents.own_items = count_items(launch, me, header);
  t.item_count[me] = items;
  t.late[me] = 0;
  if (heads && me + header.cells() >= count) t.extent = me + header.cells();
  if (SENDS && heads && !t.from_lane) {
    add_relaxed(&t.finished[header.generation()], 1);  // which the hardware adds up for a whole warp
    if (header.cells() > 1) add_relaxed(&t.finished[header.generation()], header.cells() - 1);
  }
  if (me == 0) {
    u32 lead = 0;
    ROLLED while (lead < count && t.header(lead).kind() == MORE) lead++;
    t.lead = lead;
    if (lead == count) t.extent = count;
  }
  contents.fans_out = __syncthreads_or(items > 1);
  if constexpr (TRANSACTS) {
    contents.transacts = __syncthreads_or(is_transaction(header));
    contents.fans_out |= contents.transacts && JOINT_ITEMS < THREADS;
  }
  if (t.extent > count && __syncthreads_or(!read_cells(launch, count, t.extent))) return false;
  if (contents.fans_out) {
    contents.total = sum_items(items);
    const u32 kind = header.kind();
    contents.unordered = !__syncthreads_or(items && kind != SWEEP && !(KEEPS_TIME && kind == TICK));
  }
  return true;
}

// The leader thread has a lone message's cell already, and so reads the tile by itself.
__device__ __forceinline__ void read_lone_tile(const Launch& launch) {
  Tile& t = tile();
  const Header header = t.header(0);
  t.guesses = header.kind() == CALL && !header.flags() && !is_transaction(header);
  t.item_count[0] = t.guesses ? 1 : count_items(launch, 0, header);
  t.late[0] = t.lead = 0;
  t.extent = 1;
}

// Gives a ticket that is still to be released in `kept`. Returns false if the runtime is broken.
__device__ __forceinline__ bool serve_tile(const Launch& launch, Ticket& kept) {
  Tile& t = tile();
  const u32 me = threadIdx.x;
  const bool from_lane = !SENDS || t.from_lane, lone = t.lone;
  Overtime overtime;
  Contents contents;
  if (lone) contents.total = t.item_count[0], contents.transacts = is_transaction(t.header(0));
  else if (!read_tile(launch, contents)) return false;

  Ring& ring = launch.control->rings[t.team];
  Cursors& cursors = from_lane ? launch.control->lanes[t.team] : ring.cursors;
  const u32 total = contents.total;
  const u32 width = TRANSACTS && contents.transacts ? JOINT_ITEMS : THREADS;
  bool guesses = t.guesses;
  ROLLED for (u32 done = 0; done == 0 || done < total;) {
    const bool first = done == 0, last = done + width >= total;
    const bool hands_over = !lone && (contents.unordered ? first : last);
    const Pass pass{first, hands_over, lone && total <= 1, guesses,
                    larger(total, t.count) >= THREADS / 16, last && t.count == 1};
    Share own;
    if (lone && done + me < total) own = {0, done + me};
    if (contents.own_items && !contents.fans_out) own.cell = me;
    if (contents.fans_out && me < width && done + me < total) own = share_at(done + me);
    if (TRANSACTS && contents.transacts) {
      if (!run_joint_pass(launch, cursors, pass, own, overtime)) return false;
    } else if (!run_pass(launch, cursors, pass, own, overtime, kept)) {
      return false;
    }
    if (guesses && !t.guesses) guesses = false;
    else done += width;
  }

  // Nobody can have claimed the tile after a lone one yet, and all of this one's tickets are back, so
  // it hands over late and without a fence.
  if (lone && is_leader()) store_relaxed(&cursors.ticketed, t.start + 1);
  if (from_lane) {
    write_replies(launch);
  } else if (me == 0) {
    add_relaxed(&ring.used, 0 - u64(t.start + t.count - t.due_at()));
    for (u32 generation = 0; generation < 2; generation++) {
      if (t.finished[generation]) add_release(&ring.finished[generation], t.finished[generation]);
      t.finished[generation] = 0;
    }
  }
  return true;
}

// Makes a tile of the first cells that the block has claimed of a ring, up to `end`, and merges them as far as it can.
// Returns false if the runtime is broken.
__device__ __forceinline__ bool combine_tile(const Launch& launch, u32 end) {

  Tile& t = tile();
  const u32 first = t.start;
  u32 next = first, kept = 0;
  ROLLED do {
    const u32 more = smaller(THREADS - kept, end - next);
    __syncthreads();
    if (is_leader()) t.start = next - kept;
    __syncthreads();
    if (__syncthreads_or(!read_cells(launch, kept, kept + more))) return false;
    next += more, kept += more;
    if (kept >= LEAST_COMBINED) kept = combine_cells(launch, kept);
  } while (next != end && kept <= THREADS / 2);
  if (is_leader()) {
    t.start = next - kept, t.count = t.cells_read = kept, t.merged = next - kept - first;
    store_relaxed(&launch.control->rings[t.team].gathers_until, t.merged > kept ? nanos() + GATHERING_NANOS : 0);
  }
  __syncthreads();
  return true;
}

__device__ __forceinline__ void begin_slice(const Launch& launch) {
  Tile& t = tile();
  const u32 me = threadIdx.x;
  t.groups[me] = t.groups[THREADS + me] = t.chains[me] = 0;
  ROLLED for (u32 at = me; TRANSACTS && at < CLAIMS; at += THREADS) {
    t.claims.table[at] = t.claims.table[CLAIMS + at] = t.claims.left[at] = 0;
  }
  begin_block(launch);
  if (is_leader()) {
    const u32 team = blockIdx.x % launch.teams;
    const Cursors& lane = launch.control->lanes[team];
    t.claiming = {nanos() + launch.slice_nanos, load_relaxed(&lane.hot_until), team,
                  u32(load_relaxed(&lane.claims) >> 32)};

    t.items[NO_ITEM].call = {CELL_WORDS * (THREADS + MAX_CELLS - 1), 0, 0, NO_ITEM};
    t.finished[0] = t.finished[1] = t.errand_count = 0;
    t.overdue_at = t.claiming.leave_at + launch.overtime_nanos;
    wg::Turn::set_clock(launch, launch.now);
    if (SENDS) copy_pressure(launch);
  }
}

// Tells the host whether the block has had work, and how many turns it has run.
__device__ __forceinline__ void end_slice(const Launch& launch) {
  const Claiming& claiming = tile().claiming;
  if (is_leader() && claiming.busy) {
    store_host(&launch.signals->busy, launch.number);
    if (blockIdx.x < launch.teams) store_relaxed(&launch.control->lanes[claiming.team].hot_until, claiming.hot_until);
  }
  end_block(launch);
}

}  // namespace wg::rt

// Run once by one thread, on zeroed memory.
extern "C" __global__ void warpgrain_start(const __grid_constant__ wg::rt::Launch launch) {
  using namespace wg::rt;
  Control& control = *launch.control;
  control.events_read = control.events_tail = FIRST_POSITION;
  ROLLED for (u32 i = 0; i < launch.teams; i++) {
    Ring& ring = control.rings[i];
    control.lanes[i].claims = ring.cursors.claims = u64(FIRST_POSITION) << 32 | FIRST_POSITION;
    control.lanes[i].ticketed = ring.cursors.ticketed = ring.tail = FIRST_POSITION;
  }
}

// The bounds give a thread 128 registers.
extern "C" __global__ void __launch_bounds__(512, 1)
    warpgrain_serve(const __grid_constant__ wg::rt::Launch launch) {
  using namespace wg::rt;
  if (!has_block_memory()) return store_host(&launch.signals->broken, 1);
  begin_slice(launch);
  for (u32 unserved = 0;;) {
    if (COMBINES && unserved) {
      if (is_leader()) tile().start += tile().count, tile().count = unserved;
    } else if (threadIdx.x >= THREADS - WARP) {
      Claimer::claim(launch);
      if (is_leader() && tile().lone) read_lone_tile(launch);
    }
    __syncthreads();
    if (COMBINES && !tile().from_lane && tile().count) {
      const u32 end = tile().start + tile().count;
      if (!combine_tile(launch, end)) break;
      unserved = end - tile().start - tile().count;
    }
    Ticket kept;
    if (tile().count == 0 || !serve_tile(launch, kept)) break;
    __syncthreads();
    // A release takes a fence, during which the leader thread can already look for the next
    // message.
    if (kept.is_taken()) kept.release();
  }
  end_slice(launch);
}
