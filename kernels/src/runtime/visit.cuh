// What a thread does when it comes to a grain, and when it leaves.

namespace wg::rt {

// A short key is read once, with the state.
template <u32 WORDS, bool SHORT = (WORDS > 0 && WORDS <= 4)>
struct OwnKey {
  u64 pairs[(WORDS + 1) / 2];
  __device__ explicit OwnKey(Record* record) {
    for (u32 i = 0; i < (WORDS + 1) / 2; i++) {
      const u64 pair = reinterpret_cast<const u64*>(key_of(record))[i];
      memcpy(pairs + i, &pair, 8);  // the handler sees these bytes as another type
    }
  }
};
template <u32 WORDS>
struct OwnKey<WORDS, false> {
  const void* pairs;
  __device__ explicit OwnKey(Record* record) : pairs(key_of(record)) {}
};

// The first of a state's timers that go by a clock, flipped.
template <class Grain, class... Timer>
__device__ __forceinline__ u64 earliest(Timers<Timer...>, const State<Grain>& state, u32 clock) {
  u64 first = 0;
  const auto consider = [&](u64 flipped) { first = flipped > first ? flipped : first; };
  (consider(Timer::CLOCK == clock ? state.template timer<Timer::AT>() : 0), ...);
  return first;
}

// For each clock, a time by which the grain's word is due.
struct Noted {
  u64 dues[2] = {};
};

template <class Grain>
__device__ __forceinline__ Noted noted_dues(const State<Grain>& state, u32 status) {
  Noted noted;
  if constexpr (Grain::CLOCKS != 0) {
#pragma unroll
    for (u32 clock = 0; clock < 2; clock++) {
      if (!(status & (FRESH | GONE))) noted.dues[clock] = earliest(typename Grain::AllTimers{}, state, clock);
    }
  }
  return noted;
}

// Stores a grain's `status` word, and notes what has become of its stored state. `ticked` has a bit for each clock
// whose tick has come to the grain.
template <class Grain>
__device__ __forceinline__ void note_visit(const Launch& launch, u32 grain, const State<Grain>& state, u32 before,
                                           u32 status, const Noted& noted, u32 ticked) {
  if constexpr (Grain::CLOCKS != 0) {
#pragma unroll
    for (u32 clock = 0; clock < 2; clock++) {
      const u64 first = status & GONE ? 0 : earliest(typename Grain::AllTimers{}, state, clock);
      if (ticked >> clock & 1 || first > noted.dues[clock]) note_due(launch, Grain::TYPE, clock, grain, first);
    }
  }
  if (status != before) store_relaxed(&record_of(launch, Grain::TYPE, grain)->status, status);
  note_change(launch, Grain::TYPE, grain, before, status);
  note_if_active(launch, Grain::TYPE, grain);
}

// The same, after storing the state. A small one that turns have left as it was is not DIRTY.
template <class Grain>
__device__ __forceinline__ void end_visit(const Launch& launch, u32 grain, State<Grain>& state, u32 before, u32 status,
                                          const Noted& noted, u32 ticked) {
  if (status & ~before & DIRTY) {
    const bool is_same = Grain::STATE_BYTES <= SMALL_STATE_BYTES && !(before & FRESH) && !state.has_changed();
    status &= is_same ? ~DIRTY : ~FRESH;
  }
  state.store();
  note_visit(launch, grain, state, before, status, noted, ticked);
}

}  // namespace wg::rt
