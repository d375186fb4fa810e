// Envelopes: what turns send and offer during a step.
//
// A round writes its messages to one of two pools, and the whole step its offers to a third. All that one turn
// writes to a pool is a post: a head with the sender's key, and then the envelopes. The step kernel sorts the posts
// by sender. An envelope for a host subscriber, or for a grain that is not on the device, goes to the host at once,
// and leaves a hole.

namespace wg::rt {

// Its words follow it. The head of a post has the same form, with the sender's number, type and key.
struct alignas(8) Envelope {
  u32 receiver;  // NONE for a hole. An offer has its sender's number here, and its board as the method
  u16 method, units;

  __device__ u32* words() { return reinterpret_cast<u32*>(this + 1); }
};

__device__ constexpr u32 envelope_units(u32 words) { return (sizeof(Envelope) + 4 * words + 15) / 16; }

// The pool that a request's turns write their messages to.
__device__ __forceinline__ u32 pool_of(u32 flags) { return flags & ODD ? 1 : 0; }

// Has the step kernel stop for the host: AFTER_ROUND or AFTER_STEP.
__device__ __forceinline__ void call_host(const Launch& launch, u32 when) {
  if (!(load_relaxed(&launch.control->attention) & when)) or_relaxed(&launch.control->attention, when);
}

// Hands an envelope to the host, with what it is ordered by.
__device__ __noinline__ void spill(const Launch& launch, Event event, u32 sender_type, const u32* sender_key,
                                   u32 position, Words key, Words message) {
  u32 from[2 + MAX_KEY_WORDS] = {sender_type, position};
  const u32 count = 2 + GRAINS[sender_type].key_words;
  ROLLED for (u32 i = 2; i < count; i++) from[i] = sender_key[i - 2];
  report(launch, event, {from, count}, key, message);
  call_host(launch, AFTER_ROUND);
}

struct Envelopes {
  const Launch& launch;
  u32 pool;

  __device__ Envelope& operator[](u32 at) const { return *in_device_memory<Envelope>(launch.pools[pool].units + at); }
  __device__ Post& post(u32 number) const { return *in_device_memory<Post>(launch.pools[pool].posts + number); }

  // Gives the position of so many units, or NONE.
  __device__ __forceinline__ u32 reserve(u32 units) const {
    if (units > launch.envelope_units) return NONE;
    const u64 at = add_together(&launch.control->pools[pool].units, units);
    return at + units > launch.envelope_units ? NONE : u32(at);
  }

  // Makes reserved units a post of so many envelopes, and returns the position of the first.
  __device__ __forceinline__ u32 open(u32 at, u32 type, u32 grain, Words key, u32 count) const {
    post(add_together(&launch.control->pools[pool].posts, 1)) = {at, count};
    add_together(&launch.control->pools[pool].envelopes, count);
    write(at, grain, type, key, envelope_units(key.count));
    return at + envelope_units(key.count);
  }

  // The first unit is written whole, so that the cache need not fetch it.
  __device__ __forceinline__ void write(u32 at, u32 receiver, u32 method, Words words, u32 units) const {
    const Payload first{words};
    *in_device_memory<Unit>(launch.pools[pool].units + at) = {receiver, {units << 16 | method, first[0], first[1]}};
    ROLLED for (u32 i = 2; i < words.count; i++) (*this)[at].words()[i] = words.at[i];
  }
};

}  // namespace wg::rt
