// Finding a grain by its key, and activating it if it is new.
//
// Records lie densely in the order of activation. The index is an open-addressed table, at most
// half full, whose entries hold a record's number + 1 under the table's mask and more bits of the
// key's hash above it. The whole key is always compared. A removed grain keeps its entry and its
// record, both unused, until the host rebuilds the table.

namespace wg::rt {

// With one grain type, all about it is a constant.
__device__ __forceinline__ u32 type_of(u32 method) { return GRAIN_TYPES == 1 ? 0 : METHODS[method].type; }

__device__ __forceinline__ u32 key_words_of(u32 type) {
  return MIN_KEY_WORDS == MAX_KEY_WORDS ? MAX_KEY_WORDS : GRAINS[type].key_words;
}

// Calls `visit` with every `STEP`th index of a key's words.
template <u32 STEP, class Visit>
__device__ __forceinline__ void over_key(u32 words, Visit visit) {
  if constexpr (MAX_KEY_WORDS <= 8) {
#pragma unroll
    for (int i = 0; i < int(MAX_KEY_WORDS); i += STEP) {
      if (i < int(words)) visit(i);
    }
  } else {
    ROLLED for (u32 i = 0; i < words; i += STEP) visit(i);
  }
}

__device__ __forceinline__ u64 hash_key(const Launch& launch, Words key) {
  u64 hash = launch.seed;
  over_key<1>(key.count, [&](u32 i) {
    hash = (hash ^ key.at[i]) * HASH_FACTOR;
    hash ^= hash >> 29;
  });
  return hash * HASH_FACTOR & launch.hash_mask;
}

// Whether steps pass some grains of a type by.
__device__ __forceinline__ bool rests(u32 type) { return RESTS && GRAINS[type].active_at != NONE; }

__device__ __forceinline__ bool is_active(const Launch& launch, u32 type, u32 grain) {
  return !rests(type) || state_in(launch.grains[type], type, grain)[GRAINS[type].active_at];
}

// How many due times a table has for one clock: one for each grain, and one for each group.
__device__ __forceinline__ u64 due_words(const GrainTable& table) {
  return u64(table.capacity) + (table.capacity + TIMER_GROUP - 1) / TIMER_GROUP;
}

// A bit for each grain. If the type rests, those of its active grains are set, and maybe others. Else the bits are
// clear, but while a step lists its grains.
__device__ __forceinline__ u32* marks_of(const Launch& launch, u32 type) {
  const GrainTable& table = launch.grains[type];
  return in_device_memory<u32>(table.index + u64(table.mask) + 1 + 2 * due_words(table) * GRAINS[type].clocks);
}

// For whoever has written a grain's state.
__device__ __forceinline__ void note_if_active(const Launch& launch, u32 type, u32 grain) {
  if (!rests(type) || !is_active(launch, type, grain)) return;
  or_relaxed(marks_of(launch, type) + grain / 32, 1u << grain % 32);
}

// Fills the next free record, for the thread that has marked `entry` as being activated.
__device__ __noinline__ u32 activate(const Launch& launch, u32 type, const u32* key, u32* entry,
                                     u32 tag) {
  const u32 capacity = launch.grains[type].capacity;
  u32* count = &launch.control->grains[type];
  const u32 grain = load_relaxed(count) < capacity ? add_together(count, 1) : capacity;
  if (grain >= capacity) {
    store_relaxed(entry, 0);
    return NONE;
  }
  Record* record = record_of(launch, type, grain);
  ROLLED for (u32 i = 0; i < GRAINS[type].key_words; i++) key_of(record)[i] = key[i];
  const GrainTable& table = launch.grains[type];
  copy_pairs(state_in(table, type, grain), new_state_of(table, type), state_bytes(type));
  note_if_active(launch, type, grain);
  store_release(&record->status, LIVE | FRESH);
  store_release(entry, tag | (grain + 1));
  return grain;
}

__device__ __noinline__ bool await_activation(const Launch& launch, const u32* entry) {
  return wait_until(launch, [&] { return load_relaxed(entry) != BEING_ACTIVATED; });
}

__device__ __forceinline__ bool is_key(const void* record_key, const u32* key, u32 key_words) {
  u32 differs = 0;
  over_key<2>(key_words, [&](u32 i) {  // a record pads its key to 8 bytes
    const u64 pair = static_cast<const u64*>(record_key)[i / 2];
    differs |= u32(pair) ^ key[i];
    if (i + 1 < key_words) differs |= u32(pair >> 32) ^ key[i + 1];
  });
  return !differs;
}

// The grain's number. NONE if it has no record, and is not to get one or the table is full. A caller
// that `guesses` gets the first grain with the key's hash, and must compare the key itself.
__device__ __forceinline__ u32 find_grain(const Launch& launch, u32 type, const u32* key,
                                          bool activates, bool guesses = false) {
  const u32 mask = launch.grains[type].mask, key_words = key_words_of(type);
  const u64 hash = hash_key(launch, {key, key_words});
  const u32 tag = u32(hash) & ~mask;
  ROLLED for (u32 at = hash >> 32;;) {
    u32* entry = launch.grains[type].index + (at & mask);
    const u32 found = load_acquire(entry);
    if (found == BEING_ACTIVATED) {
      if (!await_activation(launch, entry)) return NONE;
      continue;
    }
    if (found == 0) {
      if (!activates) return NONE;
      if (swap_if_relaxed(entry, 0, BEING_ACTIVATED) != 0) continue;
      return activate(launch, type, key, entry, tag);
    }
    if ((found & ~mask) == tag && found != REMOVED) {
      const u32 grain = (found & mask) - 1;
      if (guesses || is_key(key_of(record_of(launch, type, grain)), key, key_words)) return grain;
    }
    at++;
  }
}

// Notes that a grain's `status` word has changed, in case that has made the grain DIRTY.
__device__ __forceinline__ void note_change(const Launch& launch, u32 type, u32 grain, u32 before, u32 after) {
  if (!(after & ~before & DIRTY && launch.grains[type].mode & LISTS_CHANGES)) return;
  ChangeList& list = launch.control->changes[type];
  const u64 at = add_together(&list.count, 1);
  if (at < list.room) list.grains[at] = grain;
}

// A step of SplitMix64.
__device__ __forceinline__ u64 mix(u64 word) {
  word += 0x9E3779B97F4A7C15ull;
  word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9ull;
  word = (word ^ word >> 27) * 0x94D049BB133111EBull;
  return word ^ word >> 31;
}

// As `shard_of` on the host.
__device__ __forceinline__ u32 shard_of(Words key) {
  u64 hash = 0;
  over_key<2>(key.count, [&](u32 i) {
    hash = mix(hash ^ (i + 1 < key.count ? u64(key.at[i + 1]) << 32 | key.at[i] : key.at[i]));
  });
  return hash >> 56;
}

__device__ __forceinline__ bool owns(const Launch& launch, Words key) {
  if (!(launch.reach & LACKS_SHARDS)) return true;
  const u32 shard = shard_of(key);
  return launch.owned[shard / 32] >> shard % 32 & 1;
}

// The FROM flags of what a type's grains send.
__device__ __forceinline__ u32 from_flags(const Launch& launch, u32 type) { return launch.grains[type].mode & FROM; }

// Whether a message with these flags leaves the runtime since its receiver is less durable than its
// sender. It must not run before the sender's turn is stored.
__device__ __forceinline__ bool outlasts_receiver(const Launch& launch, u32 flags, u32 method) {
  return (flags & FROM) == FROM_DURABLE && from_flags(launch, type_of(method)) != FROM_DURABLE;
}

// The grain that a message is for, or NONE if only the host can bring it or pass the message on.
__device__ __forceinline__ u32 find_receiver(const Launch& launch, u32 type, const u32* key,
                                             bool guesses = false) {
  if (!owns(launch, {key, key_words_of(type)})) return NONE;
  return find_grain(launch, type, key, !(launch.grains[type].mode & SEALED), guesses);
}

}  // namespace wg::rt
