// A pass of a tile that has transactions.
//
// Each item claims its grains, and the pass takes one ticket for each grain. Such passes take their tickets one
// after the other, under the sequencer's lock, so they stand in the same order at all grains, and no cycle can form.
// The pass then goes in rounds. An item runs once it is the first that is left at each of its grains, and their tickets
// are up.
//
// A pass in which many items name one grain is crowded. It has many rounds, and other passes wait for all of them. So
// it first waits for all its tickets, and then runs out of the multiprocessor's cache.

namespace wg::rt {

constexpr u32 CLAIMS_OF_AN_ITEM = larger(PARTICIPANTS, 1);
constexpr u32 JOINT_ITEMS = smaller(THREADS, CLAIMS / CLAIMS_OF_AN_ITEM);

// A release takes a fence, for which the whole round waits. So after this many rounds, tickets are released
// only when the pass stands still or ends.
constexpr u32 EAGER_ROUNDS = 3;

// So many claims on one grain make a pass crowded.
constexpr u32 CROWD = 8;

// A crowded pass runs for so many cycles even after the time slice. The host would replay its items far more slowly.
constexpr u32 LEAST_CROWDED_CYCLES = 800000;

// Describes a transaction, and finds its grains. Gives none if it has failed.
__device__ __forceinline__ Receivers receivers_of_transaction(const Launch& launch, u32 cell) {
  Tile& t = tile();
  const Header header = t.header(cell);
  const u32 method = header.target(), payload = CELL_WORDS * cell, *message = t.words + payload;
  const Call call{payload, payload, CELL_WORDS * header.cells(), NO_ITEM};
  t.items[threadIdx.x] = {call, method, NO_ITEM, 0, (header.first & 0xFFF0) | header.second << 16};
  Receivers receivers;
  if (header.kind() == CALL && repeats_grain(method, message)) {
    hand_over_transaction(launch, SAME_GRAIN, 0);
  } else if (!owns_participants(launch, method, message)) {
    receivers.of[0] = {NOT_HERE, 0};
  } else {
    over_participants(method, [&](u32 place, ParticipantShape it) {
      const u32* key = message + it.key_at;
      const u32 grain = find_grain(launch, it.type, key, !(launch.grains[it.type].mode & SEALED));
      if (grain != NONE) receivers.of[place] = {it.type, grain};
      else receivers.of[place] = {NOT_HERE, absent_lock(launch, it.type, key)};
    });
  }
  return receivers;
}

// Calls `visit` with the place of each grain that the item has.
template <class Visit>
__device__ __forceinline__ void over_claims(const Receivers& receivers, Visit visit) {
#pragma unroll
  for (u32 i = 0; i < CLAIMS_OF_AN_ITEM; i++) {
    if (receivers.of[i].type != NONE) visit(i);
  }
}

// Makes the claim `own` on a receiver. Returns the number by which the receiver goes, and if that is the
// claim's, gives its `slot` in the table.
__device__ __forceinline__ u32 make_claim(Receiver receiver, u32 own, u32& slot, bool& is_crowded) {
  Claims& claims = tile().claims;
  const u64 id = u64(receiver.type + 1) << 32 | receiver.number;
  ROLLED for (u32 at = (u32(id) + u32(id >> 32)) * 0x9E3779B1u >> 16;; at++) {
    const u64 found = swap_if_relaxed(&claims.table[at % (2 * CLAIMS)], 0ull, id << 16 | own);
    if (found == 0) slot = at % (2 * CLAIMS), claims.first[own] = NONE;
    if (found == 0 || found >> 16 == id) {
      const u32 number = found ? found & 0xFFFF : own;
      is_crowded |= add_relaxed(&claims.left[number], 1) >= CROWD;
      return number;
    }
  }
}

// For the leader thread. Returns false if the runtime is broken.
//
// The sequencer guards only the drawing of tickets. Those are done once their values are back, so it needs no fence.
__device__ __forceinline__ bool enter_sequencer(const Launch& launch, const Cursors& cursors, Pass pass, Ticket& ticket) {
  if (pass.first && !wait_until(launch, [&] { return load_acquire(&cursors.ticketed) == tile().due_at(); })) return false;
  ticket = Ticket(&launch.control->sequencer, Ticket::draw(&launch.control->sequencer));
  ROLLED for (Patience patience; ticket.ahead(); ticket.glance()) {
    if (ticket.ahead() > 2) pause(200);
    if (!patience.lasts(launch)) return false;
  }
  return true;
}

// Waits until a ticket is up, without acquiring. Returns false if the runtime is broken.
__device__ __forceinline__ bool await_ticket(const Launch& launch, Ticket& ticket) {
  ROLLED for (Patience patience; ticket.ahead(); ticket.glance()) {
    if (ticket.ahead() > 1) pause(1000);
    if (!patience.lasts(launch)) return false;
  }
  return true;
}

// An item that is no transaction. It is not inlined, so that the handlers' second copy costs the first no registers.
__device__ __noinline__ void run_beside_transactions(const Launch& launch, Receiver receiver, Overtime overtime) {
  const u32 turns = run_errand(launch, {receiver, threadIdx.x}, false, overtime);
  if (turns) add_relaxed(&tile().turns[receiver.type], turns);
}

// Returns false if the runtime is broken.
__device__ __forceinline__ bool run_joint_pass(const Launch& launch, Cursors& cursors, Pass pass, Share own,
                                               Overtime& overtime) {
  Claims& claims = tile().claims;
  const u32 me = threadIdx.x;
  const bool transacts = own.cell != NONE && is_transaction(tile().header(own.cell));
  Receivers receivers;
  if (transacts) receivers = receivers_of_transaction(launch, own.cell);
  else if (own.cell != NONE) receivers.of[0] = receiver_of(launch, own.cell, own.number, false);

  u32 numbers[CLAIMS_OF_AN_ITEM] = {}, slots[CLAIMS_OF_AN_ITEM];
  const auto ticket_of = [&](u32 i) { return Ticket(lock_of(launch, receivers.of[i]), claims.tickets[numbers[i]]); };
  bool is_crowded = false;
  over_claims(receivers, [&](u32 i) {
    slots[i] = NONE;
    numbers[i] = make_claim(receivers.of[i], me * CLAIMS_OF_AN_ITEM + i, slots[i], is_crowded);
  });

  Ticket sequencer;
  if (__syncthreads_or(is_leader() && !enter_sequencer(launch, cursors, pass, sequencer))) return false;
  // All of a thread's tickets are in flight together, and it acquires them afterwards.
  u32 seen[CLAIMS_OF_AN_ITEM];
  over_claims(receivers, [&](u32 i) {
    if (slots[i] != NONE) seen[i] = Ticket::draw(lock_of(launch, receivers.of[i]));
  });
  over_claims(receivers, [&](u32 i) {
    if (slots[i] != NONE) claims.tickets[numbers[i]] = seen[i], claims.table[slots[i]] = 0;
  });
  is_crowded = __syncthreads_or(is_crowded);
  if (is_leader()) sequencer.pass_on();
  if (is_leader() && pass.hands_over) store_release(&cursors.ticketed, tile().start + tile().count);

  bool waits = receivers.of[0].type != NONE, whole = true, moves = true;
  if (is_crowded) {
    over_claims(receivers, [&](u32 i) {
      if (slots[i] == NONE) return;
      Ticket ticket = ticket_of(i);
      whole &= await_ticket(launch, ticket);
      claims.tickets[numbers[i]] = ticket.seen();
    });
    if (__syncthreads_or(!whole)) return false;
  }
  over_claims(receivers, [&](u32 i) {
    if (slots[i] != NONE) acquire(lock_of(launch, receivers.of[i]));
  });
  if (is_crowded) {
    __syncthreads();
    over_claims(receivers, [&](u32 i) {
      if (slots[i] != NONE) prefetch(lock_of(launch, receivers.of[i]) + 1);
    });
  }
  const u32 began = cycles();
  u32 owed = 0;  // a bit for each of its claims that was the last on its receiver
  Patience patience;
  ROLLED for (u32 round = 0;; round++) {
    if (waits) over_claims(receivers, [&](u32 i) { min_relaxed(&claims.first[numbers[i]], me); });
    const bool goes_on = __syncthreads_or(waits);
    if (owed && ((round <= EAGER_ROUNDS && !is_crowded) || !moves || !goes_on)) {
      over_claims(receivers, [&](u32 i) {
        if (owed >> i & 1) ticket_of(i).release();
      });
      owed = 0;
    }
    if (!goes_on) return !__syncthreads_or(!whole);

    bool runs = waits;
    if (waits) over_claims(receivers, [&](u32 i) { runs &= load_shared(&claims.first[numbers[i]]) == me; });
    if (runs) {
      over_claims(receivers, [&](u32 i) {
        Ticket ticket = ticket_of(i);
        if (!runs || !ticket.ahead()) return;
        if (!moves && ticket.ahead() > 2) pause(400);
        ticket.look();
        claims.tickets[numbers[i]] = ticket.seen();
        runs = !ticket.ahead();
      });
    }
    if (runs) {
      const bool may_be_late = !is_crowded || cycles() - began > LEAST_CROWDED_CYCLES;
      if (transacts) run_transaction(Transactions{}, launch, receivers, may_be_late && overtime.has_begun());
      else run_beside_transactions(launch, receivers.of[0], overtime);
      over_claims(receivers, [&](u32 i) {
        store_shared(&claims.first[numbers[i]], NONE);
        owed |= u32(--claims.left[numbers[i]] == 0) << i;
      });
      waits = false;
    } else if (waits && !moves) {
      waits = whole = patience.lasts(launch);
    }
    moves = __syncthreads_or(runs);
  }
}

}  // namespace wg::rt
