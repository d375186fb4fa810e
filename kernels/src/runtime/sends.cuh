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

// A destination is a method's number, or TO_TOPIC and an index into TOPIC_IDS.
struct Sends {
  const Launch* launch;
  u32 type, grain, generation, flags;
  u32 room = 0;     // cells of the ring, or during a step units of the pool
  u32 refusal = 0;  // why the turn cannot commit
  u32 cursor = 0;   // where the next message goes, once room is reserved
  u32 route = 0;    // the ring's number, TO_HOST and SPILLS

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
           !(is_transaction(method) ? owns_participants(*launch, method, key.at) : owns(*launch, key));
  }

  __device__ __forceinline__ void count(u32 destination, Words key, u32 words) {
    u32 more = 0;
    if (destination & TO_TOPIC) {
      const Counted counted = count_publish(flags, sent_flags(), TOPIC_IDS[destination & ~TO_TOPIC], words);
      more = counted.room, route |= counted.route;
      refusal = larger(refusal, counted.refusal);
    } else if (flags & STEP) {
      more = envelope_units(words - key.count);
      if (is_transaction(destination)) refusal = TRANSACTS_IN_STEP;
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
    const Launch& launch = tile().launch;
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
    if (flags & STEP) {
      if (!room) return 0;
      if (flags & LAST_ROUND || room > launch->envelope_units) return STEP_FULL;
      const u64 at = add_together(&control.envelope_units[envelopes_sent(*launch, flags).side], room);
      cursor = at;
      return at + room > launch->envelope_units ? STEP_FULL : 0;
    }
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
      cursor = add_relaxed(&ring.tail, room);
      return 0;
    }
    add_relaxed(&ring.used, 0 - wanted);
    add_release(&ring.finished[generation], room);
    if (!(used & OVERFLOWS)) or_relaxed(&ring.used, OVERFLOWS);
    route |= TO_HOST;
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
      add_relaxed(&tile().turns[GRAIN_TYPES + (destination & ~TO_TOPIC)], 1);
      cursor = Sends(*this).publish(TOPIC_IDS[destination & ~TO_TOPIC], message);
      return;
    }
    const u32 key_words = key_words_of(type_of(destination));
    if (flags & STEP) {
      post(destination, message.at, message.at + key_words);
      cursor += envelope_units(message.count - key_words);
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
    write_cells(ring(), launch->ring_cells, cursor, header(kind, cells, target), {message});
    cursor += cells;
  }

  // Returns the cursor.
  __device__ __noinline__ u32 publish(u32 topic_id, Words message) {
    const bool only_leaves = launch->reach & EXPORTS_PUBLISHES, leaves = only_leaves || flags & RECOVERED;
    const Subscribers found = only_leaves ? Subscribers{} : find_topic(*launch, topic_id);
    if (!found.count && !leaves) add_together(&launch->control->unheard, 1);
    if (flags & STEP) {
      ROLLED for (u32 i = 0; i < found.count + only_leaves; i++, cursor += envelope_units(message.count)) {
        const Route* to = only_leaves ? nullptr : launch->routes + found.first + i;
        if (!to || to->kind == ROUTE_HOST) {
          const Event event{SPILLED_TO_HOST, generation, 0, topic_id, to ? to->operand : NONE, {}};
          spill(*launch, event, type, grain, cursor, {}, message);
        } else {
          post(to->method, routed_key(*launch, *to, message.at), message.at + to->key_words);
        }
      }
      return cursor;
    }
    ROLLED for (u32 i = 0; found.hosts && i < found.count; i++) {
      const Route& to = launch->routes[found.first + i];
      if (to.kind == ROUTE_HOST) add_together(&launch->credit_caches[to.operand & 0xFFFF].delivered, 1);
    }
    if (leaves || on_device(found, sent_flags()) < found.count) {
      emit(*launch, header(PUBLISHED, cells_for(message.count), topic_id), message);
    }
    if (const u32 cells = publish_cells(found, sent_flags(), message.count)) enqueue(PUBLISH, cells, topic_id, message);
    return cursor;
  }

  __device__ __forceinline__ void post(u32 method, const u32* key, const u32* argument) const {
    const MethodShape shape{u16(type_of(method)), METHODS[method].argument_words, false, false};
    const u32 receiver = flags & BY_HOST ? NONE : find_receiver(*launch, shape.type, key);
    if (receiver == NONE) {
      return spill(*launch, {SPILLED, generation, 0, method, 0, {}}, type, grain, cursor,
                   {key, GRAINS[shape.type].key_words}, {argument, shape.argument_words});
    }
    const Words own = own_key();
    u64 rank = own.count ? own.at[own.count - 1] : 0;
    if (own.count > 1) rank = rank << 32 | own.at[own.count - 2];
    const Envelopes envelopes = envelopes_sent(*launch, flags);
    const u32 link = envelopes.post(cursor, shape.type, receiver);
    envelopes.write(cursor, {link, u16(method), u16(type), grain, 0, rank}, {argument, shape.argument_words});
  }
};

}  // namespace wg::rt
