// The resident kernel. Each block claims a tile, reads it, runs its items in waves and answers it,
// again and again until its stay is over. Blocks wait only for blocks that are running, so the
// launch need not be cooperative.

namespace wg::rt {

// Copies cells `from..to` of the tile into shared memory. Returns false if the runtime is broken.
__device__ __forceinline__ bool read_cells(const Launch& launch, u32 from, u32 to) {
  Tile& t = tile();
  const u32 capacity = t.from_lane ? LANE_CELLS : launch.ring_cells;
  const Unit* ring = t.from_lane ? launch.lanes[team(launch)].requests
                                 : launch.rings + 2 * u64(capacity) * team(launch);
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
  reply[PROBE_QUIET] = header.flags() & QUIET && rings_are_quiet(launch, header.epoch());
  reply[PROBE_EVENTS] = load_relaxed(&control.outbox_tail);
  reply[PROBE_GRAINS] = smaller(load_relaxed(&control.grains[type]), launch.grains[type].capacity);
  const u64 unheard = load_relaxed(&control.unheard);
  reply[PROBE_UNHEARD] = unheard, reply[PROBE_UNHEARD + 1] = unheard >> 32;
  if (header.flags() & STEP) {
    const u32 side = letters_sent(launch, header.flags()).side;
    reply[PROBE_RECEIVERS] = swap_relaxed(&control.receivers[side], 0);
    add_relaxed(&control.letter_units[side], 0 - load_relaxed(&control.letter_units[side]));
  }
}

// How many items the message that starts at `cell` has.
__device__ __forceinline__ u32 count_items(const Launch& launch, u32 cell, Header header) {
  if (header.flags() & STEP) load_acquire(&launch.control->rounds);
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
      if (!found.count) add_relaxed(&launch.control->unheard, 1ull);
      return found.count;
    }
    case SWEEP:
    case DELIVER:
      return tile().payload(cell)[RANGE_COUNT];
    default:
      return 1;
  }
}

// Numbers the items of a tile whose messages have several each. Returns how many there are.
__device__ __forceinline__ u32 sum_items(u32 own) {
  Tile& t = tile();
  ROLLED for (u32 step = 1;; step *= 2) {
    t.items_through[threadIdx.x] = own;
    __syncthreads();
    if (step >= t.count) return t.items_through[t.count - 1];
    if (threadIdx.x >= step) own += t.items_through[threadIdx.x - step];
    __syncthreads();
  }
}

__device__ __forceinline__ Item item_at(u32 index) {
  const Tile& t = tile();
  u32 low = 0;
  ROLLED for (u32 high = t.count - 1; low < high;) {
    const u32 middle = (low + high) / 2;
    if (t.items_through[middle] > index) high = middle;
    else low = middle + 1;
  }
  return {u16(low), 0, index - (t.items_through[low] - t.item_count[low])};
}

// Writes one unit of the tile's replies.
__device__ __forceinline__ void write_reply(const Launch& launch, u32 at) {
  const Tile& t = tile();
  const u32 cell = at / 2, kind = t.header(cell).kind();
  Unit unit{mark(t.start + cell, LANE_CELLS), {t.words[3 * at], t.words[3 * at + 1], t.words[3 * at + 2]}};
  if (at % 2 == 0 && kind != MORE) {
    const u32 late = t.late[cell], items = t.item_count[cell];
    if (t.header(cell).flags() & STEP) add_release(&launch.control->rounds, 1);
    const bool is_late = late || (kind == ASK && items != 1);
    unit.tag |= (late == BLOCKED ? REFUSED : is_late ? LATE : DONE) << 4;
    if (is_late || kind == PUBLISH) unit.words[0] = items, unit.words[1] = late;
  }
  store_unit(launch.lanes[team(launch)].replies + (2 * t.start + at) % (2 * LANE_CELLS), unit);
}

// Returns false if the runtime is broken.
__device__ __forceinline__ bool serve_tile(const Launch& launch) {
  Tile& t = tile();
  const u32 me = threadIdx.x, count = t.count;
  const bool from_lane = t.from_lane;
  if (count > t.has_first_cell && __syncthreads_or(!read_cells(launch, t.has_first_cell, count))) {
    return false;
  }

  const Header header = me < count ? t.header(me) : Header{};
  const bool heads = header.kind() != MORE;
  const u32 items = count_items(launch, me, header);
  t.item_count[me] = items;
  t.late[me] = 0;
  if (heads && me + header.cells() >= count) t.extent = me + header.cells();
  if (heads && !from_lane) add_relaxed(&t.finished[header.epoch()], header.cells());
  if (me == 0) {
    u32 lead = 0;
    ROLLED while (lead < count && t.header(lead).kind() == MORE) lead++;
    t.lead = lead;
    if (lead == count) t.extent = count;
  }
  const bool fans_out = __syncthreads_or(items > 1);
  if (t.extent > count && __syncthreads_or(!read_cells(launch, count, t.extent))) return false;

  // The reply to a lone call leaves before the grain is unlocked, which takes a fence.
  const bool lone = from_lane && t.lead == 0 && t.extent == 1 && !fans_out;
  bool answered = false;
  const auto answer_early = [&] {
    for (u32 at = 0; lone && at < 2; at++) write_reply(launch, at);
    answered = true;
  };

  Ring& ring = launch.control->rings[team(launch)];
  Cursors& cursors = from_lane ? launch.control->lanes[team(launch)] : ring.cursors;
  const u32 total = fans_out ? sum_items(items) : 1;
  // Ranges of grains promise no order, so the next tile need not wait for all their waves.
  const bool unordered = fans_out && !__syncthreads_or(items && header.kind() != SWEEP && header.kind() != DELIVER);
  ROLLED for (u32 done = 0; done < total; done += THREADS) {
    const bool hands_over = unordered ? done == 0 : done + THREADS >= total;
    Item item{u16(items ? me : NO_CELL), 0, 0};
    if (fans_out) item = done + me < total ? item_at(done + me) : Item{NO_CELL, 0, 0};
    if (!run_wave(launch, cursors, item, done == 0, hands_over, answer_early)) return false;
  }

  if (lone) {
    if (me == 0 && !answered) answer_early();
  } else if (from_lane) {
    ROLLED for (u32 at = 2 * t.lead + me; at < 2 * t.extent; at += THREADS) write_reply(launch, at);
  } else if (me == THREADS - 1) {
    add_relaxed(&ring.used, 0 - u64(count));
    for (u32 epoch = 0; epoch < 2; epoch++) {
      if (t.finished[epoch]) add_release(&ring.finished[epoch], t.finished[epoch]);
      t.finished[epoch] = 0;
    }
  }
  return true;
}

}  // namespace wg::rt

// Run once by one thread, on zeroed memory.
extern "C" __global__ void warpgrain_start(const __grid_constant__ wg::rt::Launch launch) {
  using namespace wg::rt;
  Control& control = *launch.control;
  control.outbox_read = control.outbox_tail = FIRST_POSITION;
  ROLLED for (u32 i = 0; i < launch.teams; i++) {
    control.lanes[i].claimed = control.lanes[i].ticketed = FIRST_POSITION;
    Ring& ring = control.rings[i];
    ring.cursors.claimed = ring.cursors.ticketed = ring.tail = FIRST_POSITION;
  }
}

extern "C" __global__ void __launch_bounds__(wg::rt::THREADS, 2)
    warpgrain_serve(const __grid_constant__ wg::rt::Launch launch) {
  using namespace wg::rt;
  Tile& t = tile();
  for (u32 word = 0; word < MEMBER_WORDS; word++) t.members[word][threadIdx.x] = 0;
  t.groups[threadIdx.x] = t.groups[THREADS + threadIdx.x] = 0;
  Claimer claimer(launch);
  if (threadIdx.x == 0) {
    t.finished[0] = t.finished[1] = 0;
    t.overdue_at = claimer.leave_at() + launch.stay_nanos;
    wg::Turn::set_clock(launch);
  }
  for (;;) {
    if (threadIdx.x == 0) claimer.claim(launch);
    __syncthreads();
    if (t.count == 0 || !serve_tile(launch)) break;
    __syncthreads();
  }
  if (threadIdx.x == 0 && claimer.was_busy()) store_host(&launch.signals->busy, launch.number);
}
