// Grain types and their handlers as C++ types. The program lists them as `Grains`.

namespace wg::rt {

template <class Function>
struct Signature;
template <class S, class A, class R>
struct Signature<u32 (*)(Turn&, S&, const A&, R&)> {
  using Argument = A;
  using Reply = R;
};

// A value and the words that it travels in.
template <class Value, u32 BYTES>
union InWords {
  static constexpr u32 COUNT = words_for(BYTES);
  Value value;
  u32 words[larger(COUNT, 1)];
  __device__ InWords() {}
};

template <auto HANDLER, u32 ARGUMENT, u32 REPLY, bool CHANGES_STATE, u32 MOST_NOTES, bool EVENT, u32 BOARD>
struct MethodOf : Signature<decltype(HANDLER)> {
  static constexpr u32 ARGUMENT_BYTES = ARGUMENT, REPLY_BYTES = REPLY;
  static constexpr u32 NOTES = MOST_NOTES;  // NONE if it takes none, and needs a copy of the state
  static constexpr bool WRITES = CHANGES_STATE, TAKES_EVENT = EVENT;
  static constexpr u32 TOTAL = BOARD;

  template <class State, class Argument, class Reply>
  __device__ __forceinline__ static u32 run(Turn& turn, State& self, const Argument& argument,
                                            Reply& reply) {
    return HANDLER(turn, self, argument, reply);
  }
};

template <class... Types>
struct List {};

// The function that merges two messages or two replies of a method.
template <u32 NUMBER, auto FUNCTION, class Value, u32 BYTES>
struct MergeOf {
  static constexpr u32 METHOD = NUMBER, WORDS = larger(words_for(BYTES), 1);

  // Returns 0, or a fault that leaves `first` as it was.
  __device__ __forceinline__ static u32 run(u32* first, const u32* second) {
    InWords<Value, BYTES> earlier, later, merged;
    copy_words<merged.COUNT>(earlier.words, first);
    copy_words<merged.COUNT>(later.words, second);
    const u32 fault = FUNCTION(earlier.value, later.value, merged.value);
    if (!fault) copy_words<merged.COUNT>(first, merged.words);
    return fault;
  }
};

// Merges two messages of one cell each. Those of more words have several cells.
template <class... Merge>
__device__ __forceinline__ u32 merge_words(List<Merge...>, [[maybe_unused]] u32 method, [[maybe_unused]] u32* first,
                                           [[maybe_unused]] const u32* second) {
  u32 fault = 0;
  (void)((Merge::WORDS <= CELL_WORDS && method == Merge::METHOD && (fault = Merge::run(first, second), true)) || ...);
  return fault;
}

// The timer at byte OFFSET of a state, and the method that it runs.
template <class Runs, u32 METHOD_NUMBER, u32 OFFSET, u32 CLOCK_NUMBER>
struct TimerOf {
  using Method = Runs;
  static constexpr u32 METHOD = METHOD_NUMBER, AT = OFFSET, CLOCK = CLOCK_NUMBER;
};

template <class... Timer>
struct Timers {
  static constexpr u32 CLOCKS = (0u | ... | (1u << Timer::CLOCK));  // a bit for each
};

template <u32 NUMBER, u32 KEY, u32 SIZE, u32 AT, u32 BYTES, u32 FIRST, bool DELETES_ITSELF, bool RESTARTS,
          class OwnTimers, class OwnState, class... Method>
struct GrainOf {
  using AllTimers = OwnTimers;
  static constexpr u32 CLOCKS = OwnTimers::CLOCKS;
  static constexpr bool MAY_GO = DELETES_ITSELF, RESTARTS_IN_PLACE = RESTARTS;
  using State = OwnState;
  using Methods = List<Method...>;
  static constexpr u32 TYPE = NUMBER, KEY_WORDS = KEY, STATE_AT = AT, STATE_BYTES = BYTES;
  static constexpr u32 STRIDE = SIZE, FIRST_METHOD = FIRST;
};

// A transaction's grain at PLACE among its parameters. BACKUP is where a large state's copy starts.
template <u32 PLACE_NUMBER, class Type, bool CHANGES_STATE, u32 KEY, u32 TUPLE, u32 BYTES, u32 BACKUP>
struct ParticipantOf {
  using Grain = Type;
  static constexpr u32 PLACE = PLACE_NUMBER, KEY_AT = KEY, TUPLE_AT = TUPLE, KEY_BYTES = BYTES, BACKUP_AT = BACKUP;
  static constexpr bool WRITES = CHANGES_STATE;
};

template <auto FUNCTION, u32 NUMBER, u32 KEYS, u32 AT, class A, u32 ARGUMENT, class R, u32 REPLY, bool IS_RESULT,
          class... Participant>
struct TransactionOf {
  using Argument = A;
  using Reply = R;
  using Participants = List<Participant...>;
  static constexpr u32 METHOD = NUMBER, KEYS_BYTES = KEYS, ARGUMENT_AT = AT, ARGUMENT_BYTES = ARGUMENT, REPLY_BYTES = REPLY;
  static constexpr bool MAY_REFUSE = IS_RESULT;

  __device__ __forceinline__ static u32 run(Turn& turn, typename Participant::Grain::State&... state, const A& argument,
                                            R& reply) {
    return FUNCTION(turn, state..., argument, reply);
  }
};

}  // namespace wg::rt
