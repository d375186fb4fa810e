// One turn, of a message or of a timer, which is kept or rolled back.

namespace wg::rt {

// Takes one turn. Returns 0, BLOCKED or why it failed. A change makes `status` DIRTY.
template <class Grain, class Method>
__device__ __forceinline__ u32 take_turn(Turn turn, State<Grain>& state,
                                         const typename Method::Argument& argument,
                                         typename Method::Reply& reply, u32& status) {
  constexpr bool NOTED = Method::NOTES != NONE;
  [[maybe_unused]] Note notes[NOTED ? larger(Method::NOTES, 1) : 1];
  ROLLED for (;; turn.repeat()) {
    typename Grain::State& self = state.begin(Method::WRITES && !NOTED);
    if constexpr (NOTED) turn.undo = {reinterpret_cast<char*>(&self), Grain::STATE_BYTES, notes};
    u32 verdict = Method::run(turn, self, argument, reply);
    if constexpr (Method::TOTAL != NO_BOARD) {
      const bool is_reduced = !verdict && (turn.sends.flags & (STEP | GATHER)) == (STEP | GATHER);
      if (is_reduced) turn.send<0, Method::REPLY_BYTES>(TO_BOARD | Method::TOTAL, nullptr, &reply);
    }
    if (MAKES_KEYS && !verdict && !turn.staged) verdict = turn.sends.refusal;
    const bool unwritten = turn.staged && !turn.repeating;
    if (!verdict && unwritten) verdict = turn.commit();
    if (!verdict && !(unwritten && turn.staged > Turn::STAGE_WORDS)) break;
    if (NOTED) turn.undo.roll_back();
    else if (Method::WRITES) state.roll_back();
    if (verdict) return verdict;
  }
  if constexpr (Method::WRITES && Grain::STATE_BYTES <= SMALL_STATE_BYTES) {
    status |= DIRTY;  // compared once, after the visit: a check here costs a hot grain a third
  } else if (Method::WRITES && !(status & DIRTY)) {
    if (status & FRESH || (NOTED ? turn.undo.has_changed() : state.has_changed())) status |= DIRTY;
  }
  state.keep();
  if (Grain::MAY_GO && turn.deletes) {
    const Launch& launch = *turn.sends.launch;
    state.reset(new_state_of(launch.grains[Grain::TYPE], Grain::TYPE));
    status |= GONE | DIRTY;
    const Header deleted = Header::make(DELETED, turn.sends.generation, cells_for(Grain::KEY_WORDS), 0, Grain::TYPE);
    emit(launch, deleted, turn.sends.own_key());
  }
  return 0;
}

// A thread's visit to a grain.
struct Visit {
  Record* record;
  u32 at;    // the item that it has come to
  u32 status;  // the record's word
  u32 turns = 0;
};

// Clears a timer and takes its turn. One that fails is a dead letter, and one that must wait stays set.
// Returns whether it has run.
template <class Grain, class Timer>
__device__ __forceinline__ bool fire(const Turn& turn, State<Grain>& state, Visit& visit, u64 flipped) {
  using Method = typename Timer::Method;
  InWords<typename Method::Argument, Method::ARGUMENT_BYTES> argument;
  InWords<typename Method::Reply, Method::REPLY_BYTES> reply;
  const u32 due[] = {u32(~flipped), u32(~flipped >> 32)};
  copy_words<argument.COUNT>(argument.words, due);
  state.template set_timer<Timer::AT>(0);
  const u32 verdict = take_turn<Grain, Method>(turn, state, argument.value, reply.value, visit.status);
  if (verdict == BLOCKED) {
    state.template set_timer<Timer::AT>(flipped);
    return false;
  }
  visit.status |= DIRTY | TOUCHED;
  visit.turns++;
  if (verdict) {
    const Sends& sends = turn.sends;
    const Event failure{FAILED, sends.generation, sends.sent_flags(), Timer::METHOD, verdict, {}};
    report(*sends.launch, failure, sends.own_key(), {due, argument.COUNT});
  }
  return true;
}

// Runs a clock's timers that are due by `time`, in order. Returns whether none is left.
template <class Grain, class... Timer>
__device__ __forceinline__ bool fire_timers(Timers<Timer...> timers, Turn turn, State<Grain>& state, Visit& visit,
                                            u32 clock, u64 time, Overtime& overtime) {
  turn.sends.flags |= ONE_WAY;
  ROLLED for (u32 fired = 0;; fired++) {
    const u64 first = visit.status & GONE ? 0 : earliest(timers, state, clock);
    if (!first || ~first > time) return true;
    if (fired == FIRED_AT_ONCE || (fired && overtime.has_begun())) return false;
    bool has_run = false;
    (void)((Timer::CLOCK == clock && state.template timer<Timer::AT>() == first &&
            (has_run = fire<Grain, Timer>(turn, state, visit, first), true)) || ...);
    if (!has_run) return false;
  }
}

// An event comes after the timers that are due at or before it. Returns whether the message can run now.
template <class Grain>
__device__ __forceinline__ bool prepare_for_message(const Turn& turn, State<Grain>& state, Visit& visit, u32 method,
                                                    const u32* argument, Overtime& overtime) {
  if constexpr (Grain::CLOCKS != 0) {
    if (!METHODS[method].takes_event || is_ahead(*turn.sends.launch, Grain::TYPE, argument)) return true;
    const bool is_ready = fire_timers(typename Grain::AllTimers{}, turn, state, visit, EVENT_CLOCK,
        time_at(argument), overtime);
    if (Grain::RESTARTS_IN_PLACE) visit.status &= ~GONE;
    return is_ready && !(visit.status & GONE);
  }
  return true;
}

}  // namespace wg::rt
