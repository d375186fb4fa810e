// Sorting the envelopes of a round's crowded receivers with the whole GPU, between launches.
//
// Their positions are gathered into one array, which is merge-sorted by receiver and then in the
// order of delivery. Each launch is one pass, in which a thread moves one position.

namespace wg::rt {

struct Crowds {
  Envelopes envelopes;

  // Adds the envelopes that this entry of the round's receivers stands for, if its grain is
  // crowded.
  __device__ void gather(u32 number, u32* positions, u32* count) const {
    const u64 entry = envelopes.launch.receivers[envelopes.side][number];
    const u32 type = entry >> 32, low = entry;
    if (type == SURPLUS) {
      envelopes[low].receiver = envelopes[low].link;
      positions[add_together(count, 1)] = low;
    } else if (envelopes.inbox(type, low).count > MAX_ENVELOPES) {
      positions += add_relaxed(count, MAX_ENVELOPES);
      ROLLED for (u32 at = envelopes.inbox(type, low).last - 1; at != NONE; at = envelopes[at].link) {
        envelopes[at].receiver = low;
        *positions++ = at;
      }
    }
  }

  __device__ u64 receiver_of(u32 at) const {
    return u64(type_of(envelopes[at].method)) << 32 | envelopes[at].receiver;
  }

  // `from` has sorted runs of `width`, a power of two. No two envelopes are equal, so an envelope's
  // place in the merged run is its place in its own, plus the envelopes before it in the other.
  __device__ void merge(u32 number, const u32* from, u32* to, u32 count, u32 width) const {
    const u32 at = from[number], other = smaller((number & ~(width - 1)) ^ width, count);
    const u64 receiver = receiver_of(at);
    u32 low = other;
    ROLLED for (u32 high = smaller(other + width, count); low < high;) {
      const u32 middle = (low + high) / 2, rival = from[middle];
      const u64 rivals = receiver_of(rival);
      if (rivals != receiver ? rivals < receiver : envelopes.before(rival, at)) low = middle + 1;
      else high = middle;
    }
    to[(number & ~width) + low - other] = at;
  }

  __device__ void chain(u32 number, const u32* sorted, u32 count) const {
    const u32 at = sorted[number];
    const u64 receiver = receiver_of(at);
    const bool is_last = number + 1 == count || receiver_of(sorted[number + 1]) != receiver;
    envelopes[at].link = is_last ? NONE : sorted[number + 1];
    if (number == 0 || receiver_of(sorted[number - 1]) != receiver) {
      envelopes.put_sorted(receiver >> 32, receiver, at);
    }
  }
};

}  // namespace wg::rt
