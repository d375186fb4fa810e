// Making new keys, as `new_keys.rs` explains.

namespace wg::rt {

struct KeySeed {
  u64 low, high;

  __device__ KeySeed with(u64 word) const {
    const u64 first = mix(low ^ word), second = mix(high ^ first);
    return {mix(first ^ second), second};
  }
};

// How many turns of a grain have made keys in this step, which counts this one too from now on. NONE if the table
// of parents is too full. An entry's top bits are those of its step's serial number, so it needs no clearing.
__device__ __forceinline__ u32 count_parent(const Launch& launch, KeySeed parent) {
  constexpr u32 SERIAL_SHIFT = 44, MOST_PROBES = 1024;
  const u64 serial = u64(launch.control->step_serial) << SERIAL_SHIFT;
  const u64 own = serial | parent.high >> (64 - SERIAL_SHIFT) | 1;
  ROLLED for (u32 probe = 0; probe < MOST_PROBES; probe++) {
    Parent& entry = launch.parents[(parent.low + probe) & launch.parent_mask];
    const u64 found = load_relaxed(&entry.tag);
    if (found == own) return add_relaxed(&entry.turns, 1);
    if ((!found || (found ^ serial) >> SERIAL_SHIFT) && swap_if_relaxed(&entry.tag, found, own) == found) {
      store_relaxed(&entry.turns, 1);
      return 0;
    }
  }
  return NONE;
}

// The seed of a turn's new keys. Sets `refusal` if there is none.
__device__ __noinline__ KeySeed seed_of_turn(const Launch& launch, u32 flags, u32 type, Words key, u32& refusal) {
  if (!(flags & STEP)) return KeySeed{launch.nonce[0], launch.nonce[1]}.with(add_together(&launch.control->new_keys, 1));
  KeySeed seed = KeySeed{launch.control->step_seed[0], launch.control->step_seed[1]}.with(type);
  ROLLED for (u32 i = 0; i < key.count; i++) seed = seed.with(key.at[i]);
  const u32 before = count_parent(launch, seed);
  if (before == NONE) refusal = STEP_FULL;
  return seed.with(before);
}

}  // namespace wg::rt

namespace wg {

template <class Uuid, class Turn>
__device__ __forceinline__ Uuid new_key(Turn* turn) {
  auto& sends = turn->sends;
  if (!turn->has_seed) {
    rt::u32 refusal = sends.refusal;
    turn->seed = rt::seed_of_turn(*sends.launch, sends.flags, sends.type, sends.own_key(), refusal);
    turn->has_seed = true, sends.refusal = refusal;
  }
  const rt::KeySeed key = turn->seed.with(turn->new_keys++);
  Uuid uuid;
  memcpy(&uuid, &key, 16);
  return uuid;
}

}  // namespace wg
