// What a turn sends: counted while it runs, reserved all at once, and only then written.
//
// A grain always writes to the same ring, under its own lock, which keeps its order at every
// receiver. Messages for host subscribers go straight to the outbox.

namespace wg::rt {

// A destination is a method's number, or TO_TOPIC and an index into TOPIC_IDS.
struct Sends {
  const Launch* launch;
  u32 type, grain, epoch, flags;
  u32 room = 0;     // cells of the ring, or during a step units of the pool
  u32 refusal = 0;  // why the turn cannot commit
  u32 cursor = 0;   // where the next message goes, once room is reserved
  u32 ring_index = 0;

  __device__ Words own_key() const {
    return {key_of(record_of(*launch, type, grain)), key_words_of(type)};
  }
  __device__ bool defers() const { return launch->grains[type].mode & DEFERS && !(flags & STEP); }

  __device__ __forceinline__ void count(u32 destination, u32 key_words, u32 words) {
    u32 more;
    if (destination & TO_TOPIC && !defers()) {
      const u64 counted = count_publish(*launch, flags, TOPIC_IDS[destination & ~TO_TOPIC], words);
      more = u32(counted);
      refusal = larger(refusal, counted >> 32);
    } else {
      more = flags & STEP ? letter_units(words - key_words) : cells_for(words);
    }
    room = smaller(room + more, 1u << 31);
  }

  // The room that a publish needs, and above it a refusal if a host subscriber is full.
  __device__ __noinline__ static u64 count_publish(const Launch& launch, u32 flags, u32 topic_id,
                                                   u32 words) {
    const Subscribers found = find_topic(launch, topic_id);
    if (flags & STEP) return found.count * letter_units(words);
    u64 refusal = 0;
    ROLLED for (u32 i = 0; found.hosts && i < found.count; i++) {
      const Route& route = launch.routes[found.first + i];
      if (route.kind != ROUTE_HOST) continue;
      const u32 slot = route.operand & 0xFFFF;
      const u64 gate = load_host(launch.gates + slot);
      if (gate >> 32 == GATE_OPEN) continue;
      if (int(u32(gate) - load_relaxed(launch.delivered + slot)) > 0) continue;
      refusal = larger(refusal, gate >> 32 == GATE_REFUSES ? RECEIVER_FULL : BLOCKED);
    }
    return refusal << 32 | publish_cells(found, words);
  }

  __device__ static u32 publish_cells(Subscribers found, u32 words) {
    return found.count > found.hosts ? larger(cells_for(words), cells_for_turns(found.count)) : 0;
  }

  // Takes the room that was counted. Returns 0, BLOCKED or why the turn fails.
  __device__ __forceinline__ u32 reserve() {
    if (refusal || !room) return refusal;
    Control& control = *launch->control;
    if (flags & STEP) {
      if (flags & LAST_ROUND || room > launch->letter_units) return STEP_FULL;
      const u64 at = add_together(&control.letter_units[letters_sent(*launch, flags).side], room);
      cursor = at;
      return at + room > launch->letter_units ? STEP_FULL : 0;
    }
    const u64 half = launch->ring_cells / 2, wanted = room;
    if (wanted > half) return STORM;
    if (defers()) return load_host(launch->gates + DEFERRAL_GATE) >> 32 == GATE_REFUSES ? STORM : 0;
    // By its key, since a grain's number changes when it leaves the device and comes back.
    ring_index = __umulhi(hash_key(*launch, own_key()) >> 32, launch->teams);
    Ring& ring = control.rings[ring_index];

    // Turns called from the host fill a ring only half, and wait if they cannot. That leaves room
    // for what their messages cause, which cannot wait without risking a deadlock.
    const bool outside = tile().from_lane;
    if (outside && !enters(ring, wanted)) return BLOCKED;
    // These three are in flight together. Nothing can count as finished before it has started.
    const u32 storm = load_relaxed(&control.storm);
    const u64 used = add_relaxed(&ring.used, wanted);
    add_acquire(&ring.started[epoch], room);
    if (outside) add_relaxed(&ring.entering, 0 - wanted);
    if (storm || used + wanted > launch->ring_cells) {
      add_relaxed(&ring.used, 0 - wanted);
      add_release(&ring.finished[epoch], room);
      if (!outside && !storm) store_relaxed(&control.storm, 1);
      return outside ? BLOCKED : STORM;
    }
    cursor = add_relaxed(&ring.tail, room);
    return 0;
  }

  __device__ __forceinline__ bool enters(Ring& ring, u64 wanted) const {
    if (load_relaxed(&launch->control->storm)) return false;
    const u64 entering = add_relaxed(&ring.entering, wanted) + wanted;
    if (entering + load_relaxed(&ring.used) <= launch->ring_cells / 2) return true;
    add_relaxed(&ring.entering, 0 - wanted);
    return false;
  }

  // `message` is the key and then the body.
  __device__ __forceinline__ void write(u32 destination, Words message) {
    if (defers()) {
      const u32 to_topic = destination & TO_TOPIC ? 1 : 0;
      const u32 target = to_topic ? TOPIC_IDS[destination & ~TO_TOPIC] : destination;
      report(*launch, {DEFERRED, epoch, 0, target, to_topic, {}}, message);
    } else if (destination & TO_TOPIC) {
      cursor = Sends(*this).publish(TOPIC_IDS[destination & ~TO_TOPIC], message);
    } else if (flags & STEP) {
      const u32 key_words = key_words_of(type_of(destination));
      post(destination, message.at, message.at + key_words);
      cursor += letter_units(message.count - key_words);
    } else {
      enqueue(Header::make(CALL, epoch, cells_for(message.count), 0, destination), message);
    }
  }

  __device__ Unit* ring() const { return launch->rings + 2 * u64(launch->ring_cells) * ring_index; }

  __device__ __forceinline__ void enqueue(Header header, Words message) {
    write_cells(ring(), launch->ring_cells, cursor, header, {message});
    cursor += header.cells();
  }

  // Returns the cursor.
  __device__ __noinline__ u32 publish(u32 topic_id, Words message) {
    const Subscribers found = find_topic(*launch, topic_id);
    if (!found.count) add_relaxed(&launch->control->unheard, 1ull);
    ROLLED for (u32 i = 0; (found.hosts || flags & STEP) && i < found.count; i++) {
      const Route& route = launch->routes[found.first + i];
      if (flags & STEP) {
        if (route.kind == ROUTE_HOST) {
          const Event event{SPILLED_TO_HOST, epoch, 0, topic_id, route.operand, {}};
          spill(*launch, event, type, grain, cursor, {}, message);
        } else {
          post(route.method, routed_key(*launch, route, message.at), message.at + route.key_words);
        }
        cursor += letter_units(message.count);
      } else if (route.kind == ROUTE_HOST) {
        add_relaxed(launch->delivered + (route.operand & 0xFFFF), 1);
        report(*launch, {DELIVERED, epoch, 0, topic_id, route.operand, {}}, message);
      }
    }
    const u32 cells = flags & STEP ? 0 : publish_cells(found, message.count);
    if (cells) enqueue(Header::make(PUBLISH, epoch, cells, 0, topic_id), message);
    return cursor;
  }

  __device__ __forceinline__ void post(u32 method, const u32* key, const u32* argument) const {
    const MethodShape shape{u16(type_of(method)), METHODS[method].argument_words, false};
    const u32 receiver = flags & BY_HOST ? NONE : find_receiver(*launch, shape.type, key);
    if (receiver == NONE) {
      return spill(*launch, {SPILLED, epoch, 0, method, 0, {}}, type, grain, cursor,
                   {key, GRAINS[shape.type].key_words}, {argument, shape.argument_words});
    }
    const Words own = own_key();
    u64 rank = own.count ? own.at[own.count - 1] : 0;
    if (own.count > 1) rank = rank << 32 | own.at[own.count - 2];
    const Letters letters = letters_sent(*launch, flags);
    const u32 link = letters.post(cursor, shape.type, receiver);
    letters.write(cursor, {link, u16(method), u16(type), grain, 0, rank}, {argument, shape.argument_words});
  }
};

}  // namespace wg::rt
