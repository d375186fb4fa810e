// Finding the timers that are due, and the events that are not.
//
// A timer is a word of its grain's state: the due time with every bit flipped, so that 0 is never and
// the largest is the earliest. Behind a table's index there is such a word for each grain, and for
// each group of TIMER_GROUP grains, which is due no later than any of their timers. Whoever makes a
// group's word earlier tells the host. The host sends a TICK for the group when that time has come,
// which clears the group's word, visits the grains that may be due, and makes the word anew.

namespace wg::rt {

__device__ __forceinline__ u64 time_at(const u32* words) { return u64(words[1]) << 32 | words[0]; }

// The words of a table's grains for one clock. Those of its groups follow.
__device__ __forceinline__ u64* dues_of(const Launch& launch, u32 type, u32 clock) {
  const GrainTable& table = launch.grains[type];
  const u64 words = due_words(table);
  return in_device_memory<u64>(table.index + u64(table.mask) + 1) + (GRAINS[type].clocks == 2 ? clock * words : 0);
}

__device__ __noinline__ void note_in_group(const Launch& launch, u32 type, u32 clock, u32 grain, u64 flipped) {
  u64* group = dues_of(launch, type, clock) + launch.grains[type].capacity + grain / TIMER_GROUP;
  if (load_relaxed(group) >= flipped || max_relaxed(group, flipped) >= flipped) return;
  const u32 words[] = {clock, grain / TIMER_GROUP, u32(~flipped), u32(~flipped >> 32)};
  emit(launch, Header::make(DUE, 0, 1, 0, type), {words, 4});
}

// For the holder of the grain's lock. A TICK that misses the grain's word has cleared the group's before.
__device__ __forceinline__ void note_due(const Launch& launch, u32 type, u32 clock, u32 grain, u64 flipped) {
  store_relaxed(dues_of(launch, type, clock) + grain, flipped);
  if (!flipped) return;
  fence();
  note_in_group(launch, type, clock, grain, flipped);
}

// Returns how many items the TICK has.
__device__ __forceinline__ u32 begin_tick(const Launch& launch, u32 type, const u32* tick) {
  const u32 capacity = launch.grains[type].capacity, group = tick[TICK_GROUP], mode = tick[TICK_MODE];
  const bool is_group = mode != SETS_HORIZON && u64(group) * TIMER_GROUP < capacity;
  if (mode == SETS_HORIZON) store_relaxed(&launch.control->horizons[type], time_at(tick + TICK_TIME));
  if (is_group) store_relaxed(dues_of(launch, type, mode & EVENT_CLOCK) + capacity + group, 0);
  fence();
  return is_group ? smaller(TIMER_GROUP, capacity - group * TIMER_GROUP) : 0;
}

// The grain of a TICK's item, if it may be due.
__device__ __forceinline__ Receiver receiver_of_tick(const Launch& launch, u32 type, const u32* tick, u32 number) {
  const u32 grain = tick[TICK_GROUP] * TIMER_GROUP + number, clock = tick[TICK_MODE] & EVENT_CLOCK;
  if (!(tick[TICK_MODE] & VISITS_ALL)) {
    const u64 flipped = load_relaxed(dues_of(launch, type, clock) + grain);
    if (!flipped) return {};
    if (~flipped > time_at(tick + TICK_TIME)) {
      note_in_group(launch, type, clock, grain, flipped);
      return {};
    }
  }
  return load_acquire(&record_of(launch, type, grain)->status) & LIVE ? Receiver{type, grain} : Receiver{};
}

// Whether an `Event` has a time that the watermark has not passed.
__device__ __forceinline__ bool is_ahead(const Launch& launch, u32 type, const u32* event) {
  return time_at(event) >= load_relaxed(&launch.control->horizons[type]);
}

// Whether a message must wait on the host for its time. Those of steps and sweeps never do.
__device__ __forceinline__ bool is_early(const Launch& launch, u32 flags, u32 method, const u32* argument) {
  return KEEPS_TIME && METHODS[method].takes_event && !(flags & (STEP | SWEPT)) && is_ahead(launch, type_of(method),
      argument);
}

}  // namespace wg::rt
