// What a turn sends: counted while it runs, reserved all at once, and only then written.
//
// A grain always writes to the same ring, under its own lock, which keeps its order at every
// receiver. Once a ring has overflowed, all its messages go to the host, which puts them back in
// order as room comes. Messages that leave the device go straight to the event ring. `sending.rs`
// has the same rules for the host.

namespace wg::rt {

// In `Sends::route`, above the ring's number.
constexpr u32 TO_HOST = 1 << 8;  // the ring has no room for the turn's messages
constexpr u32 SPILLS = 1 << 9;   // some of them will wait in the host's memory

// As `verdict_of_full` on the host.
__device__ __forceinline__ u32 verdict_of_full(u32 mode, u32 flags) {
  if (mode == CREDIT_REFUSES) return RECEIVER_FULL;
  if (flags & FORCED || (mode & CREDIT_FEEDS && flags & FROM)) return 0;
  return mode & CREDIT_STALLED && !(flags & ONE_WAY) ? RECEIVER_FULL : BLOCKED;
}

// The mode of a host subscriber's credit, or CREDIT_UNLIMITED if it has room. Ample room is
// remembered for the rest of the launch, so that few turns read the credit across the link.
__device__ __forceinline__ u32 credit_of(const Launch& launch, u32 slot) {
  constexpr int AMPLE = 4096;
  CreditCache& cache = launch.credit_caches[slot];
  const u64 granted = load_relaxed(&cache.granted);
  const u32 delivered = load_relaxed(&cache.delivered);
  if (granted >> 32 == launch.number && int(u32(granted) - delivered) > 0) return CREDIT_UNLIMITED;
  const u64 credit = load_host(launch.credits + slot);
  const int room = credit >> 32 == CREDIT_UNLIMITED ? 1 << 24 : u32(credit) - delivered;
  if (room >= AMPLE) store_relaxed(&cache.granted, u64(launch.number) << 32 | (delivered + room));
  return room > 0 ? CREDIT_UNLIMITED : credit >> 32;
}

// Where a turn's next message and its next offer go, once room is reserved.
struct Written {
  u32 message, offer;
};

// A destination is a method's number, TO_TOPIC and an index into TOPIC_IDS, or TO_BOARD and a board's number.
struct Sends {
  const Launch* launch;
  u32 type, grain, generation, flags;
  u32 room = 0;     // cells of the ring, or during a step units of the pool
  u32 refusal = 0;  // why the turn cannot commit
  Written cursors = {};
  u32 route = 0;    // the ring's number, TO_HOST and SPILLS
  u32 envelopes = 0, offers = 0, offer_room = 0;

  __device__ Words own_key() const {
    return {key_of(record_of(*launch, type, grain)), key_words_of(type)};
  }
  __device__ bool overflows() const { return route & TO_HOST; }
  __device__ u32 sent_flags() const { return ONE_WAY | from_flags(*launch, type) | (flags & RECOVERED); }
  __device__ Header header(u32 kind, u32 cells, u32 target) const {
    return Header::make(kind, generation, cells, sent_flags(), target);
  }

  // Whether a message for a grain leaves the runtime.
  __device__ __forceinline__ bool leaves(u32 method, Words key) const {
    return outlasts_receiver(*launch, sent_flags(), method) ||
           (PARTICIPANTS && METHODS[method].is_lined_up && launch->reach & EXPORTS_PUBLISHES) ||
           !(is_transaction(method) ? owns_participants(*launch, method, key.at) : owns(*launch, key));
  }

  __device__ __forceinline__ void count(u32 destination, Words key, u32 words) {
    u32 more = 0;
    if (destination & TO_TOPIC) {
      const Counted counted = count_publish(flags, sent_flags(), TOPIC_IDS[destination & ~TO_TOPIC], words);
      more = counted.room, route |= counted.route;
      if (flags & STEP) envelopes += more / envelope_units(words);
      refusal = larger(refusal, counted.refusal);
    } else if (BOARD_COUNT && destination & TO_BOARD) {
      offer_room = smaller(offer_room + envelope_units(words), 1u << 31), offers++;
      if (!(flags & STEP)) refusal = OFFERS_OUTSIDE_STEP;
      else if (BOARDS[destination ^ TO_BOARD].kind == SPACE && !is_finite(key)) refusal = larger(refusal, BAD_POSITION);
    } else if (flags & STEP) {
      more = envelope_units(words - key.count), envelopes++;
      if (is_transaction(destination)) refusal = larger(refusal, TRANSACTS_IN_STEP);
    } else if (leaves(destination, key)) {
      route |= SPILLS;
    } else {
      more = cells_for(words);
    }
    room = smaller(room + more, 1u << 31);
  }

  // How many of a topic's subscribers get a message with these flags through a ring.
  __device__ static u32 on_device(Subscribers found, u32 sent_flags) {
    return (sent_flags & FROM) == FROM_DURABLE ? found.durables : found.count - found.hosts;
  }

  __device__ static u32 publish_cells(Subscribers found, u32 sent_flags, u32 words) {
    return on_device(found, sent_flags) ? larger(cells_for(words), cells_for_turns(found.count)) : 0;
  }

  struct Counted {
    u32 room, refusal, route;
  };

  __device__ __noinline__ static Counted count_publish(u32 flags, u32 sent_flags, u32 topic_id, u32 words) {
    const Launch& launch = block().launch;
    if (launch.reach & EXPORTS_PUBLISHES) return {flags & STEP ? envelope_units(words) : 0, 0, SPILLS};
    const Subscribers found = find_topic(launch, topic_id);
    if (flags & STEP) return {found.count * envelope_units(words), 0, 0};
    const bool exports = flags & RECOVERED || found.hosts + on_device(found, sent_flags) < found.count;
    Counted counted{publish_cells(found, sent_flags, words), 0, exports ? SPILLS : 0};
    ROLLED for (u32 i = 0; found.hosts && i < found.count; i++) {
      const Route& route = launch.routes[found.first + i];
      const u32 mode = route.kind == ROUTE_HOST ? credit_of(launch, route.operand & 0xFFFF) : CREDIT_UNLIMITED;
      if (mode == CREDIT_UNLIMITED) continue;
      counted.refusal = larger(counted.refusal, verdict_of_full(mode, flags));
      counted.route = SPILLS;
    }
    return counted;
  }

  // Takes the room that was counted. Returns 0, BLOCKED or why the turn fails.
  __device__ __forceinline__ u32 reserve() {
    if (refusal) return refusal;
    Control& control = *launch->control;
    if (flags & STEP) return reserve_envelopes();
    if (room > launch->spill_cells) return STORM;

    // Turns called from the host fill a ring only half, and wait if they cannot. That leaves room
    // for what their messages cause, which cannot wait without risking a deadlock.
    const bool outside = !(flags & (FROM | FORCED));
    const u32 pressure = load_relaxed(&control.pressure);
    if (pressure && outside) return BLOCKED;
    if (pressure == EXHAUSTED && (room || route & SPILLS)) return STORM;
    if (!room) return 0;

    // By its key, since a grain's number changes when it leaves the device and comes back.
    route |= __umulhi(hash_key(*launch, own_key()) >> 32, launch->teams);
    Ring& ring = control.rings[route & EXCESS_RING];
    const u64 wanted = room, entering = smaller(room, launch->ring_cells / 2);
    if (outside && !enters(ring, entering)) return BLOCKED;
    // These are in flight together. Nothing can count as finished before it has started.
    const u64 used = add_relaxed(&ring.used, wanted);
    add_acquire(&ring.started[generation], room);
    if (outside) add_relaxed(&ring.entering, 0 - entering);
    if (used + wanted <= launch->ring_cells) {
      cursors.message = add_relaxed(&ring.tail, room);
      return 0;
    }
    add_relaxed(&ring.used, 0 - wanted);
    add_release(&ring.finished[generation], room);
    if (!(used & OVERFLOWS)) or_relaxed(&ring.used, OVERFLOWS);
    route |= TO_HOST;
    return 0;
  }

  __device__ __forceinline__ u32 reserve_envelopes() {
    const Envelopes messages{*launch, pool_of(flags)}, board{*launch, OFFERS};
    const u32 head = envelope_units(key_words_of(type));
    if (room && (flags & LAST_ROUND || (cursors.message = messages.reserve(head + room)) == NONE)) return STEP_FULL;
    if (BOARD_COUNT && offers) {
      if ((cursors.offer = board.reserve(head + offer_room)) == NONE) return STEP_FULL;
      cursors.offer = board.open(cursors.offer, type, grain, own_key(), offers);
    }
    // Envelopes that all go to the host need only their positions.
    if (room && !(flags & BY_HOST)) cursors.message = messages.open(cursors.message, type, grain, own_key(), envelopes);
    return 0;
  }

  __device__ __forceinline__ bool enters(Ring& ring, u64 wanted) const {
    const u64 entering = add_relaxed(&ring.entering, wanted) + wanted;
    if (entering + load_relaxed(&ring.used) <= launch->ring_cells / 2) return true;
    add_relaxed(&ring.entering, 0 - wanted);
    return false;
  }

  // `message` is the key and then the body.
  __device__ __forceinline__ void write(u32 destination, Words message) {
    if (destination & TO_TOPIC) {
      add_relaxed(&block().turns[GRAIN_TYPES + (destination & ~TO_TOPIC)], 1);
      cursors.message = Sends(*this).publish(TOPIC_IDS[destination & ~TO_TOPIC], message);
      return;
    }
    if (BOARD_COUNT && destination & TO_BOARD) {
      const u32 units = envelope_units(message.count);
      Envelopes{*launch, OFFERS}.write(cursors.offer, grain, destination ^ TO_BOARD, message, units);
      cursors.offer += units;
      return;
    }
    const u32 key_words = key_words_of(type_of(destination));
    if (flags & STEP) {
      post(destination, message.at, message.at + key_words, envelope_units(message.count - key_words));
    } else if (leaves(destination, {message.at, key_words})) {
      emit(*launch, header(SENT, cells_for(message.count), destination), message);
    } else {
      enqueue(CALL, cells_for(message.count), destination, message);
    }
  }

  __device__ Unit* ring() const { return launch->rings + 2 * u64(launch->ring_cells) * (route & EXCESS_RING); }

  __device__ __forceinline__ void enqueue(u32 kind, u32 cells, u32 target, Words message) {
    if (overflows()) {
      const u32 event = kind == CALL ? EXCESS_CALL : EXCESS_PUBLISH;
      return emit(*launch, Header::make(event, generation, cells, sent_flags() | (route & EXCESS_RING), target), message);
    }
    write_cells(ring(), launch->ring_cells, cursors.message, header(kind, cells, target), {message});
    cursors.message += cells;
  }

  // Returns the cursor.
  __device__ __noinline__ u32 publish(u32 topic_id, Words message) {
    const bool only_leaves = launch->reach & EXPORTS_PUBLISHES, leaves = only_leaves || flags & RECOVERED;
    const Subscribers found = only_leaves ? Subscribers{} : find_topic(*launch, topic_id);
    if (!found.count && !leaves) add_together(&launch->control->unheard, 1);
    if (flags & STEP) {
      ROLLED for (u32 i = 0; i < found.count + only_leaves; i++) {
        const Route* to = only_leaves ? nullptr : launch->routes + found.first + i;
        if (!to || to->kind == ROUTE_HOST) {
          const Event event{SPILLED_TO_HOST, generation, 0, topic_id, to ? to->operand : NONE, {}};
          spill(*launch, event, type, own_key().at, cursors.message, {}, message);
          pass(NONE, 0, {}, envelope_units(message.count));
        } else {
          post(to->method, routed_key(*launch, *to, message.at), message.at + to->key_words, envelope_units(message.count));
        }
      }
      return cursors.message;
    }
    ROLLED for (u32 i = 0; found.hosts && i < found.count; i++) {
      const Route& to = launch->routes[found.first + i];
      if (to.kind == ROUTE_HOST) add_together(&launch->credit_caches[to.operand & 0xFFFF].delivered, 1);
    }
    if (leaves || on_device(found, sent_flags()) < found.count) {
      emit(*launch, header(PUBLISHED, cells_for(message.count), topic_id), message);
    }
    if (const u32 cells = publish_cells(found, sent_flags(), message.count)) enqueue(PUBLISH, cells, topic_id, message);
    return cursors.message;
  }

  __device__ __forceinline__ void post(u32 method, const u32* key, const u32* argument, u32 units) {
    const Words words{argument, METHODS[method].argument_words};
    const u32 receiver = flags & BY_HOST ? NONE : find_receiver(*launch, type_of(method), key);
    if (receiver == NONE) {
      spill(*launch, {SPILLED, generation, 0, method, 0, {}}, type, own_key().at, cursors.message,
            {key, key_words_of(type_of(method))}, words);
    }
    pass(receiver, method, words, units);
  }

  // Writes an envelope or a hole into the units that were counted for it, and moves past them.
  __device__ __forceinline__ void pass(u32 receiver, u32 method, Words words, u32 units) {
    if (!(flags & BY_HOST)) Envelopes{*launch, pool_of(flags)}.write(cursors.message, receiver, method, words, units);
    cursors.message += units;
  }
};

}  // namespace wg::rt
