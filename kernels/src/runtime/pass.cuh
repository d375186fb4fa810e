// A pass: up to one item for each thread of the block.
//
// Each thread finds its item's receiver, takes a ticket for it in the queue's order, and runs its
// group of items when the ticket is up.

namespace wg::rt {

// In place of a grain's type: a host subscriber, and one of the locks for absent grains, which also keep
// the order of events that come before their time.
constexpr u32 HOST_ROUTE = 0xFFFD, NOT_HERE = 0xFFFC, NOT_YET = 0xFFFB;

static_assert(CALL < PUBLISH && REPLAY < PUBLISH && RELEASE < PUBLISH && ASK == PUBLISH + 1);

// The lock that keeps the order of the messages for a grain which has no record.
__device__ __forceinline__ u32 absent_lock(const Launch& launch, u32 type, const u32* key) {
  return u32(hash_key(launch, {key, key_words_of(type)}) >> 32) % ABSENT_LOCKS;
}

// Describes an item of the message that starts at `cell`, and finds whom it is for.
__device__ __forceinline__ Receiver receiver_of(const Launch& launch, u32 cell, u32 number, bool guesses) {
  Tile& t = tile();
  const Header header = t.header(cell);
  const u32 kind = header.kind(), payload = CELL_WORDS * cell;
  u32 method = header.target();
  const auto describe = [&](u32 skipped, bool in_place) -> const Item& {
    const Call call{payload + skipped, payload, in_place ? CELL_WORDS * header.cells() : 0, NO_ITEM};
    return t.items[threadIdx.x] = {call, method, NO_ITEM, number, (header.first & 0xFFF0) | header.second << 16};
  };
  const u32* key = t.words + payload;
  u64* known = nullptr;
  bool early = false;
  if (kind == RELEASE) {
    const u32 type = GRAIN_TYPES == 1 ? 0 : method;
    describe(key_words_of(type), true);
    const u32 grain = find_grain(launch, type, key, false);
    return grain == NONE ? Receiver{} : Receiver{type, grain};
  } else if (kind < PUBLISH) {
    describe(key_words_of(type_of(method)), true);
    early = kind == CALL && is_early(launch, header.flags(), method, key + key_words_of(type_of(method)));
  } else if (kind <= ASK) {
    Route& route = launch.routes[t.first_subscription[cell] + number];
    const u32 route_kind = route.kind, key_words = route.key_words, operand = route.operand;
    const u32 subscribers = t.item_count[cell];
    method = route.method;
    // Finding a grain takes two loads more than remembering it, and remembering takes a fence.
    const u64 remembered = subscribers > 1 ? load_acquire(&route.known) : 0;
    describe(key_words, kind == ASK && subscribers == 1);
    // A turn that publishes has left those that it outlasts to the host.
    if (SENDS && route_kind != ROUTE_HOST && outlasts_receiver(launch, header.flags(), method)) return {};
    early = route_kind != ROUTE_HOST && is_early(launch, header.flags(), method, key + key_words);
    if (!early && remembered / MAX_GRAINS == launch.numbering) return {type_of(method), u32(remembered % MAX_GRAINS)};
    // A turn that publishes serves the host's subscribers itself.
    if (route_kind == ROUTE_HOST) return t.from_lane ? Receiver{HOST_ROUTE, operand & 0xFFFF} : Receiver{};
    if (route_kind == ROUTE_GRAIN && subscribers > 1) known = &route.known;
    key = routed_key(launch, route, key);
  } else if (KEEPS_TIME && kind == TICK) {
    describe(0, false);
    return receiver_of_tick(launch, header.target(), key, number);
  } else {
    describe(SWEEP_WORDS, false);
    const u32 type = type_of(method), grain = t.words[payload + RANGE_FIRST] + number;
    const bool live = load_acquire(&record_of(launch, type, grain)->status) & LIVE;
    return live ? Receiver{type, grain} : Receiver{};
  }
  const u32 type = type_of(method), grain = early ? NONE : find_receiver(launch, type, key, guesses);
  if (grain != NONE && known) store_release(known, launch.numbering * MAX_GRAINS + grain);
  if (grain != NONE) return {type, grain};
  return {early ? NOT_YET : NOT_HERE, absent_lock(launch, type, key)};
}

__device__ __forceinline__ u32* lock_of(const Launch& launch, Receiver receiver) {
  if (receiver.type == HOST_ROUTE) return launch.host_locks + receiver.number;
  if (receiver.type == NOT_HERE || (KEEPS_TIME && receiver.type == NOT_YET)) {
    return &launch.control->absent_locks[receiver.number];
  }
  return &record_of(launch, GRAIN_TYPES == 1 ? 0 : receiver.type, receiver.number)->lock;
}

// Returns as `run_grain` does.
__device__ __forceinline__ u32 run_errand(const Launch& launch, const Errand& errand, bool guessed,
                                          Overtime& overtime) {
  const Receiver receiver = errand.receiver;
  if (receiver.type == HOST_ROUTE) run_host_route(launch, errand.first);
  else if (receiver.type == NOT_HERE) run_absent(launch, errand.first, false);
  else if (KEEPS_TIME && receiver.type == NOT_YET) run_absent(launch, errand.first, true);
  else return run_grain(Grains{}, launch, receiver.type, receiver.number, errand.first, guessed, overtime);
  return 0;
}

// A thread's part in a pass: an item of the message that starts at a cell, or none.
struct Share {
  u32 cell = NONE, number = 0;
};

// Where a pass stands in its tile.
struct Pass {
  bool first;       // it waits until the tile before has its tickets
  bool hands_over;  // it lets the next tile take its own
  bool solo;        // it has one item at most
  bool guesses;     // see `Tile::guesses`
  bool is_full;     // enough to be worth warming the cache for
  bool hurried;     // a caller waits for just this, so tickets may be released after the reply
};

// Turns that take this long are worth warming the cache for again, after a wait.
constexpr u32 SLOW_CYCLES = 30000;

// Runs a pass. Gives a ticket that is still to be released in `kept`. Returns false if the runtime
// is broken.
__device__ __forceinline__ bool run_pass(const Launch& launch, Cursors& cursors, Pass pass,
                                         Share own, Overtime& overtime, Ticket& kept) {
  const Receiver receiver = own.cell == NONE ? Receiver{} : receiver_of(launch, own.cell, own.number, pass.guesses);
  bool runs = receiver.type != NONE;
  Member member;
  if (runs && !pass.solo) member.join(u64(receiver.type + 1) << 32 | receiver.number);

  const bool must_wait = is_leader() && pass.first && load_acquire(&cursors.ticketed) != tile().due_at();
  const bool is_untidy = __syncthreads_or(must_wait || member.has_company());
  if (is_untidy) {
    if (__syncthreads_or(member.has_company())) runs &= member.link();
    const auto is_due = [&] { return load_acquire(&cursors.ticketed) == tile().due_at(); };
    if (__syncthreads_or(must_wait && !wait_until(launch, is_due))) return false;
  }

  Errand errand{receiver, threadIdx.x};
  if (runs) errand.ticket = Ticket(lock_of(launch, receiver));
  member.leave();
  const u32 waiting = __syncthreads_count(errand.ticket.ahead());
  if (is_leader() && pass.hands_over) store_release(&cursors.ticketed, tile().start + tile().count);
  // A thread that keeps its ticket past a barrier must not wait there for one that waits for its own.
  const bool keeps = pass.hurried && !waiting;
  // If a few must wait, the first threads take those over, so that not every warp runs twice.
  bool regroups = waiting && waiting <= FEW_WAITING;
  if (regroups && errand.ticket.ahead()) {
    tile().errands[add_relaxed(&tile().errand_count, 1)] = errand;
    runs = false;
  }

  if (HAS_READ_ONLY && pass.is_full) warm_cache(launch, threadIdx.x, THREADS);

  // The warp loops as one, so that a thread whose ticket is up never waits for one whose is not.
  bool whole = true, is_slow = false;
  const u32 began = cycles();
  ROLLED for (Patience patience;;) {
    if (runs && !errand.ticket.ahead()) {
      u32 turns = run_errand(launch, errand, pass.guesses, overtime);
      const bool is_wrong = turns == NONE;
      if (is_wrong) tile().guesses = turns = 0;
      if (keeps && !is_wrong) kept = errand.ticket;
      else errand.ticket.release();
      // The hardware adds up ones for a whole warp.
      if (turns > 0) add_relaxed(&tile().turns[errand.receiver.type], 1);
      if (turns > 1) add_relaxed(&tile().turns[errand.receiver.type], turns - 1);
      runs = false;
    }
    if (regroups) {
      __syncthreads();
      regroups = false;
      is_slow = HAS_READ_ONLY && pass.is_full && cycles() - began > SLOW_CYCLES;
      if ((runs = threadIdx.x < waiting)) errand = tile().errands[threadIdx.x];
      if (is_leader()) tile().errand_count = 0;
    } else if (!any_in_warp(runs)) {
      break;
    } else if (!any_in_warp(runs && errand.ticket.ahead() < 3)) {
      pause(400);  // those far back in a long line leave the lock's cache line to the others
    }
    if (runs) {
      overtime.has_begun();
      runs = whole = patience.lasts(launch);
      errand.ticket.look();
    }
    if (HAS_READ_ONLY && any_in_warp(is_slow && runs && !errand.ticket.ahead())) {
      warm_cache(launch, threadIdx.x % WARP, WARP);
    }
  }
  return !__syncthreads_or(!whole);
}

}  // namespace wg::rt
