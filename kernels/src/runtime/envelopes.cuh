// Envelopes: what turns send during a step.
//
// A round of a step writes its envelopes to one of two pools and chains each to its receiver. The
// next round sorts each chain by sender and by position in the pool, which is the order in which
// one sender wrote them, and runs it. One thread sorts a chain, so a chain has at most
// MAX_ENVELOPES. A receiver with more is crowded: its other envelopes are listed as surplus, and
// the maintenance kernel sorts them all into one chain before the round. An envelope for a host
// subscriber, or for a grain that is not on the device, takes its position and goes to the host at
// once.
//
// A receiver that is still at its envelopes when the time slice is over leaves the rest in its
// inbox, and the host asks for the round again.

namespace wg::rt {

// Its message follows it.
struct Envelope {
  u32 link;  // the next envelope of the chain; of a surplus envelope, the receiver
  u16 method, sender_type;
  u32 sender;
  u32 receiver;     // only while a crowded receiver's envelopes are sorted
  u64 sender_rank;  // the most significant 8 bytes of the sender's key

  __device__ u32* words() { return reinterpret_cast<u32*>(this + 1); }
};

// In the list of a round's receivers, this stands in place of a grain type for one envelope.
constexpr u32 SURPLUS = 0xFFFF;

// A receiver takes its envelopes for so many cycles even after the time slice, so that each request
// for the round gets on.
constexpr u32 LEAST_DELIVERY_CYCLES = 1000000;

// Hands an envelope to the host, with what it is ordered by.
__device__ __noinline__ void spill(const Launch& launch, Event event, u32 sender_type, u32 sender,
                                   u32 position, Words key, Words message) {
  u32 from[2 + MAX_KEY_WORDS] = {sender_type, position};
  const u32 count = 2 + GRAINS[sender_type].key_words;
  const u32* sender_key = key_of(record_of(launch, sender_type, sender));
  ROLLED for (u32 i = 2; i < count; i++) from[i] = sender_key[i - 2];
  report(launch, event, {from, count}, key, message);
}

__device__ constexpr u32 envelope_units(u32 words) { return (sizeof(Envelope) + 4 * words + 15) / 16; }

// One of the two pools.
struct Envelopes {
  const Launch& launch;
  u32 side;

  __device__ Envelope& operator[](u32 at) const {
    return *in_device_memory<Envelope>(launch.envelopes[side] + at);
  }
  __device__ Inbox& inbox(u32 type, u32 grain) const {
    return *in_device_memory<Inbox>(launch.grains[type].inboxes + 2 * u64(grain) + side);
  }
  __device__ void list(u32 type, u32 number) const {
    const u32 at = add_together(&launch.control->receivers[side], 1);
    launch.receivers[side][at] = u64(type) << 32 | number;
  }

  // Gives the envelope at `at` to a grain, and returns its link.
  __device__ __forceinline__ u32 post(u32 at, u32 type, u32 grain) const {
    Inbox& box = inbox(type, grain);
    const u32 earlier = add_relaxed(&box.count, 1);
    const bool surplus = earlier >= MAX_ENVELOPES;
    if (earlier == MAX_ENVELOPES) store_relaxed(&launch.control->crowded[side], 1);
    const u32 link = surplus ? grain : swap_relaxed(&box.last, at + 1) - 1;  // NONE if it is empty
    if (surplus || earlier == 0) list(surplus ? SURPLUS : type, surplus ? at : grain);
    return link;
  }

  // An envelope's first two units are written whole, so that the cache need not fetch them first.
  __device__ __forceinline__ void write(u32 at, Envelope envelope, Words message) const {
    Unit* units = in_device_memory<Unit>(launch.envelopes[side] + at);
    const Payload words{message};
    store_unit(units, {envelope.link, {u32(envelope.sender_type) << 16 | envelope.method, envelope.sender, 0}});
    store_unit(units + 1, {u32(envelope.sender_rank), {u32(envelope.sender_rank >> 32), words[0], words[1]}});
    ROLLED for (u32 i = 2; i < message.count; i++) (*this)[at].words()[i] = message.at[i];
  }

  // Keys compare as little-endian numbers.
  __device__ bool before(u32 a, u32 b) const {
    const Envelope &x = (*this)[a], &y = (*this)[b];
    if (x.sender_type != y.sender_type) return x.sender_type < y.sender_type;
    if (x.sender_rank != y.sender_rank) return x.sender_rank < y.sender_rank;
    if (x.sender == y.sender) return a < b;
    const u32* own = key_of(record_of(launch, x.sender_type, x.sender));
    const u32* other = key_of(record_of(launch, y.sender_type, y.sender));
    u32 i = GRAINS[x.sender_type].key_words - 1;
    ROLLED while (i > 0 && own[i] == other[i]) i--;
    return own[i] < other[i];
  }

  __device__ u32 merge(u32 a, u32 b) const {
    u32 first = NONE, *link = &first;
    ROLLED while (a != NONE && b != NONE) {
      const bool from_a = before(a, b);
      *link = from_a ? a : b;
      link = &(*this)[*link].link;
      (from_a ? a : b) = *link;
    }
    *link = a != NONE ? a : b;
    return first;
  }

  __device__ __forceinline__ u32 sort_many(u32 first) const {
    constexpr u32 LEVELS = 10;
    static_assert(MAX_ENVELOPES < 1 << LEVELS);
    u32 runs[LEVELS], taken = 0;  // bit `level` of `taken` says that `runs[level]` is in use
    ROLLED for (u32 next = first; next != NONE; taken++) {
      u32 run = next, level = 0;
      next = (*this)[run].link;
      (*this)[run].link = NONE;
      ROLLED for (; taken >> level & 1; level++) run = merge(runs[level], run);
      runs[level] = run;
    }
    u32 all = NONE;
    ROLLED for (u32 level = 0; taken >> level; level++) {
      if (taken >> level & 1) all = merge(runs[level], all);
    }
    return all;
  }

  // Up to FEW envelopes are sorted in the thread's own memory, which reads each just once.
  static constexpr u32 FEW = 16;
  __device__ __forceinline__ u32 sort_few(u32 first) const {
    struct alignas(16) Place {
      u64 rank;
      u32 type, at;
    } places[FEW];
    u32 count = 0;
    ROLLED for (u32 at = first; at != NONE; count++) {
      const Envelope envelope = (*this)[at];
      u32 hole = count;
      ROLLED for (; hole > 0; hole--) {
        const Place other = places[hole - 1];
        const bool by_rank = other.type == envelope.sender_type && other.rank != envelope.sender_rank;
        if (by_rank ? other.rank < envelope.sender_rank : before(other.at, at)) break;
        places[hole] = other;
      }
      places[hole] = {envelope.sender_rank, envelope.sender_type, at};
      at = envelope.link;
    }
    u32 next = NONE;
    ROLLED while (count--) {
      (*this)[places[count].at].link = next;
      next = places[count].at;
    }
    return next;
  }

  // Empties a grain's inbox, and returns its first envelope in order.
  __device__ __noinline__ static u32 take_sorted(u32 side, u32 type, u32 grain) {
    const Envelopes envelopes{tile().launch, side};
    const Inbox box = envelopes.inbox(type, grain);
    envelopes.inbox(type, grain) = {};
    if (box.count == 1) return box.last - 1;
    return box.count <= FEW ? envelopes.sort_few(box.last - 1) : envelopes.sort_many(box.last - 1);
  }

  // Makes a sorted chain a grain's inbox. It counts as one envelope, so that it is not sorted
  // again.
  __device__ void put_sorted(u32 type, u32 grain, u32 first) const { inbox(type, grain) = {1, first + 1}; }

  // Leaves the rest of a sorted chain until the host asks for the round again.
  __device__ __forceinline__ void postpone(u32 type, u32 grain, u32 first) const {
    put_sorted(type, grain, first);
    add_relaxed(&launch.control->postponed, 1);
  }

  __device__ void spill_envelope(const Item& item, u32 at, u32 grain) const {
    Envelope& envelope = (*this)[at];
    const MethodShape method = METHODS[envelope.method];
    const Words key{key_of(record_of(launch, method.type, grain)), GRAINS[method.type].key_words};
    spill(launch, event_for(item, SPILLED, envelope.method), envelope.sender_type,
          envelope.sender, at, key, {envelope.words(), method.argument_words});
  }

  __device__ void spill_inbox(const Item& item, u32 type, u32 grain) const {
    Inbox& box = inbox(type, grain);
    ROLLED for (u32 at = box.last - 1; at != NONE; at = (*this)[at].link) spill_envelope(item, at, grain);
    box = {};
  }
};

// The pool that a request's turns write to, and the one that it delivers.
__device__ __forceinline__ Envelopes envelopes_sent(const Launch& launch, u32 flags) {
  return {launch, flags & ODD ? 1u : 0u};
}
__device__ __forceinline__ Envelopes envelopes_due(const Launch& launch, u32 flags) {
  return {launch, flags & ODD ? 0u : 1u};
}

}  // namespace wg::rt
