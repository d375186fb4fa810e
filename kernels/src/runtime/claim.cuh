// Finding a block's next tile. Its leader thread does this, with help from its warp.
//
// Reads across PCIe slow each other down, so one block of a team polls the lane, and seldom once
// the lane has gone quiet. It reads the next cell along with the tail, so a lone message costs one
// trip across the link. If it finds more than a tile, any block without work claims the rest.

namespace wg::rt {

// Whether every message that grains sent in this generation has run. Both counts only grow, so if
// all that had finished is all that has started since, nothing was in flight in between.
__device__ __noinline__ bool rings_are_quiet(const Launch& launch, u32 generation) {
  const Ring* rings = launch.control->rings;
  u32 open = 0;
  ROLLED for (u32 i = 0; SENDS && i < launch.teams; i++) open -= load_acquire(&rings[i].finished[generation]);
  ROLLED for (u32 i = 0; SENDS && i < launch.teams; i++) open += load_relaxed(&rings[i].started[generation]);
  return open == 0;
}

__device__ __forceinline__ void copy_pressure(const Launch& launch) {
  store_relaxed(&launch.control->pressure, u32(load_host(launch.credits + PRESSURE_WORD)));
}

// A ring whose messages merge is left to fill for this long, or until it has half as many cells as one claim may take.
constexpr u64 GATHERING_NANOS = 100000;
constexpr u32 MOST_GATHERED = 32 * THREADS;

class Claimer {
  static constexpr u64 HOT_NANOS = 300000, COLD_POLL_NANOS = 50000;
  // A lane is cold after this long. Until then it is polled more often, and its poller helps no other.
  static constexpr u64 COLD_NANOS = 25600000, QUIET_PER_GAP = COLD_NANOS / COLD_POLL_NANOS;
  // How often a hot lane is polled before the block looks at anything else.
  static constexpr u32 HOT_POLLS = 16;

 public:
  // Sets the tile's cells, or a count of 0 when the time slice is over. The leader thread's whole
  // warp calls this.
  __device__ __forceinline__ static void claim(const Launch& launch) {
    ROLLED for (;;) {
      const u32 looks = from_last_in_warp(is_leader() ? search(launch) : 0);
      meet_in_warp();
      if (!looks) return;
      const u64 claims = load_relaxed(&launch.control->lanes[own().team].claims);
      const u32 tail = poll(launch, looks);
      if (any_in_warp(is_leader() && take_polled(launch, claims, tail))) return;
    }
  }

 private:
  __device__ static Claiming& own() { return tile().claiming; }

  // Does all but poll. Returns how often to do that, or 0 once the tile is set.
  __device__ __forceinline__ static u32 search(const Launch& launch) {
    Control& control = *launch.control;
    Ring& ring = control.rings[own().team];
    const bool is_poller = blockIdx.x < launch.teams;
    tile().count = 0;
    tile().cells_read = tile().merged = tile().lone = tile().guesses = false;
    ROLLED for (;;) {
      // All these loads are in flight together.
      const u32 leave = load_relaxed(&control.leave), broken = load_relaxed(&control.broken);
      const u32 events_read = load_relaxed(&control.events_read);
      const u32 events_tail = load_relaxed(&control.events_tail);
      const u64 ring_claims = SENDS ? load_relaxed(&ring.cursors.claims) : 0;
      const u32 ring_tail = SENDS ? load_relaxed(&ring.tail) : 0;
      const u64 gathers_until = COMBINES ? load_relaxed(&ring.gathers_until) : 0;
      const u32 backlogs = load_relaxed(&control.backlogs);

      const u64 now = nanos();
      // The host parks after a launch without work, so each block looks at least once.
      if (now > own().leave_at && own().has_looked) return 0;
      own().has_looked = true;
      if (blockIdx.x == gridDim.x - 1 && now > own().herald_at) {
        herald(launch);
        own().herald_at = now + launch.herald_nanos;
      }
      if (broken || int(leave - launch.number) >= 0) return 0;
      if (int(events_tail - events_read) > int(EVENT_CELLS / 2) &&
          !events_fit(launch, events_tail, EVENT_CELLS / 2)) {
        own().busy = true;
        pause(2000);
        continue;
      }

      // A team's lane gets every other tile, or one in 16 while its ring is long. Else the ring of a
      // busy lane's team falls behind all others, and the messages of every cycle pile up in it.
      int queued = ring_tail - u32(ring_claims);
      const bool gathers = now < gathers_until && queued < int(smaller(MOST_GATHERED / 2, launch.ring_cells / 8));
      if (gathers) own().busy |= queued > 0, queued = 0;
      if (queued <= 0 || own().ring_tiles >= (queued > int(launch.ring_cells / 16) ? 15 : 1)) {
        bool took = false;
        if (is_poller && now >= own().poll_at) {
          own().polled_at = now, own().backlogs = backlogs, own().ring_tiles = 0;
          const bool has_work = queued > 0 || backlogs >> own().team & 1;
          return !has_work && now < own().hot_until ? HOT_POLLS : 1;
        } else if (backlogs >> own().team & 1) {
          took = help(launch, own().team);
        } else if (backlogs && queued <= 0 && (!is_poller || now > own().hot_until + COLD_NANOS)) {
          const u32 later = backlogs & ~0u << (blockIdx.x + own().helped++) % launch.teams;
          took = help(launch, __ffs(later ? later : backlogs) - 1);
        }
        if (took) {
          own().ring_tiles = 0;
          return 0;
        }
      }
      if (SENDS && !gathers && take(ring.cursors, ring_claims, ring_tail, gathers_until ? MOST_GATHERED : THREADS)) {
        if (gathers_until) store_relaxed(&ring.gathers_until, now + GATHERING_NANOS);
        tile().team = own().team;
        tile().from_lane = false;
        own().ring_tiles = smaller(own().ring_tiles + 1, 15);
        return 0;
      }
      if (!is_poller || own().poll_at) pause(200);
    }
  }

  // Reads the lane's tail until it moves, and with it the next cell into the tile. Two reads of one
  // cache line would cross the link one after the other, so a warp reads the cell at once.
  __device__ __forceinline__ static u32 poll(const Launch& launch, u32 looks) {
    constexpr u32 EACH = WARP > 1 ? 1 : 2;
    const Lane& lane = launch.lanes[own().team];
    const u32 guess = own().guess, first = threadIdx.x % WARP % 2;
    const Unit* cell = lane.requests + 2 * (guess % LANE_CELLS) + first;
    Unit units[EACH];
    u32 tail;
    ROLLED do {
      for (u32 i = 0; i < EACH; i++) units[i] = load_unit(cell + i);
      tail = load_host(&lane.tail);
    } while (!any_in_warp(tail != guess) && --looks);
    for (u32 i = 0; threadIdx.x % WARP < 2 && i < EACH; i++) tile().put(first + i, units[i]);
    meet_in_warp();
    return tail;
  }

  __device__ __forceinline__ static bool take_polled(const Launch& launch, u64 claims, u32 tail) {
    Tile& t = tile();
    Cursors& cursors = launch.control->lanes[own().team];
    const Header header = t.header(0);
    const u32 guess = own().guess, lap = mark(guess, LANE_CELLS);
    const u64 now = own().polled_at;
    const bool has_cell = (header.first & 15) == lap && (header.second & 15) == lap;
    t.team = own().team, t.from_lane = true;
    own().guess = tail;

    if (claims == both(guess, guess) && tail == guess + 1) {
      // Other blocks claim only what this one has seen, so it need not ask.
      store_relaxed(&cursors.claims, both(tail, tail));
      t.start = guess, t.count = 1;
      t.cells_read = has_cell;
      t.lone = has_cell && header.cells() == 1;
    } else if (take(cursors, claims, tail)) {
      t.cells_read = has_cell && t.start == guess;
      const u32 bit = 1u << own().team;
      if (t.start + t.count != tail && !(own().backlogs & bit)) or_relaxed(&launch.control->backlogs, bit);
    } else {
      // The longer a lane has been quiet, the more seldom it is polled.
      const u64 gap = now < own().hot_until ? 0 : (now - own().hot_until) / QUIET_PER_GAP;
      own().poll_at = gap ? now + (gap < COLD_POLL_NANOS ? gap : COLD_POLL_NANOS) : 0;
      return false;
    }
    own().hot_until = now + HOT_NANOS, own().poll_at = 0;
    return own().busy = 1;
  }

  // Claims cells that a lane's poller has seen and left. The poller takes them if nobody else does.
  __device__ __forceinline__ static bool help(const Launch& launch, u32 team) {
    Cursors& cursors = launch.control->lanes[team];
    const u64 claims = load_relaxed(&cursors.claims);
    tile().team = team, tile().from_lane = true;
    if (take(cursors, claims, claims >> 32)) return true;
    and_relaxed(&launch.control->backlogs, ~(1u << team));
    const u64 again = load_relaxed(&cursors.claims);
    if (u32(again) != again >> 32) or_relaxed(&launch.control->backlogs, 1u << team);
    return false;
  }

  __device__ static u64 both(u32 claimed, u32 tail) { return u64(tail) << 32 | claimed; }

  // Claims cells before `tail`.
  __device__ __forceinline__ static bool take(Cursors& cursors, u64 claims, u32 tail, u32 most = THREADS) {
    ROLLED for (;;) {
      const u32 head = claims, seen = claims >> 32;
      if (int(seen - tail) > 0) tail = seen;
      if (int(tail - head) <= 0) return false;
      const u32 count = smaller(tail - head, most);
      const u64 found = swap_if_relaxed(&cursors.claims, claims, both(head + count, tail));
      if (found == claims) {
        tile().start = head;
        tile().count = count;
        return own().busy = 1;
      }
      claims = found;
    }
  }

  // One block passes the host's word on to the others.
  __device__ static void herald(const Launch& launch) {
    Control& control = *launch.control;
    store_relaxed(&control.leave, load_host(&launch.signals->leave));
    if (SENDS) copy_pressure(launch);
  }
};

}  // namespace wg::rt
