// What a handler is given.
//
// A turn's messages are staged until it is known to succeed and to have room. If they outgrow the
// stage, they are only counted; the runtime then reserves their room, rolls the turn back and
// repeats it, writing as it goes. A handler depends on nothing but what stands here, so the
// repeat does the same, and nobody can see that it ran twice.

namespace wg {

struct Turn {
  static constexpr rt::u32 STAGE_WORDS = 96;

  rt::Sends sends;
  const void* own_key;
  rt::u32* stage;  // each message as its destination, its length and its words
  rt::u32 staged = 0;
  bool repeating = false;
  mutable rt::u64 time = 0;
  rt::Undo undo = {};
  bool deletes = false;
  bool has_seed = false;
  rt::u32 new_keys = 0;
  rt::KeySeed seed = {};

  // The turn runs again, and this time writes its messages as it goes.
  __device__ void repeat() { repeating = true, new_keys = 0; }

  __device__ const void* key() const { return own_key; }

  // `T` has room for the longest key of the program.
  template <class T>
  __device__ T padded_key() const {
    T padded = {};
    memcpy(&padded, own_key, 4 * rt::key_words_of(sends.type));
    return padded;
  }

  // The device's clock is made a little slow, and each launch pulls it up to the host's, so it
  // never goes back and cannot drift ahead.
  __device__ static rt::u64 slow_clock() {
    const rt::u64 nanos = rt::nanos();
    return (nanos - (nanos >> 12)) & ((1ull << 63) - 1);
  }
  __device__ static void set_clock(const rt::Launch& launch, rt::u64 now) {
    rt::max_relaxed(&launch.control->clock_offset, (1ull << 63) + now - slow_clock());
  }
  __device__ rt::u64 now() const {
    const rt::Launch& launch = *sends.launch;
    if (time) return time;
    if (!launch.now) return time = rt::load_host(&launch.signals->now);
    return time = rt::load_relaxed(&launch.control->clock_offset) + slow_clock() - (1ull << 63);
  }

  __device__ Table table(rt::u32 slot) const { return sends.launch->tables[slot]; }

  template <rt::u32 KEY_BYTES, rt::u32 MESSAGE_BYTES>
  __device__ __forceinline__ void send(rt::u32 destination, const void* key, const void* message) {
    if (rt::DELETES && destination == rt::TO_DELETE) {
      deletes = true;
      return;
    }
    constexpr rt::u32 KEY_WORDS = rt::words_for(KEY_BYTES);
    constexpr rt::u32 WORDS = KEY_WORDS + rt::words_for(MESSAGE_BYTES);
    if (rt::is_transaction(destination)) {
      rt::u32 words[WORDS + rt::PARTICIPANTS + 1] = {};
      const rt::u32 at = rt::spread_keys(destination, key, words);
      if constexpr (MESSAGE_BYTES > 0) memcpy(words + at, message, MESSAGE_BYTES);
      const rt::u32 count = at + rt::words_for(MESSAGE_BYTES);
      return put(destination, {words, at}, count, [&](rt::u32* to) {
        for (rt::u32 i = 0; i < count; i++) to[i] = words[i];
      });
    }
    rt::u32 words[rt::larger(WORDS, 1)] = {};
    if constexpr (KEY_BYTES > 0) memcpy(words, key, KEY_BYTES);
    if constexpr (MESSAGE_BYTES > 0) memcpy(words + KEY_WORDS, message, MESSAGE_BYTES);
    put(destination, {words, KEY_WORDS}, WORDS, [&](rt::u32* to) { rt::copy_words<WORDS>(to, words); });
  }

  // Stages or writes a message of `count` words, which `copy` copies.
  template <class Copy>
  __device__ __forceinline__ void put(rt::u32 destination, rt::Words key, rt::u32 count, Copy copy) {
    const rt::u32 at = repeating ? 0 : staged;
    if (at + 2 + count <= STAGE_WORDS || repeating) {
      stage[at] = destination;
      stage[at + 1] = count;
      copy(stage + at + 2);
    }
    if (repeating) {
      sends.cursors = write_staged(sends, stage, 1);
    } else {
      sends.count(destination, key, count);
      staged = rt::smaller(at + 2 + count, STAGE_WORDS + 1);
    }
  }

  // Reserves room for the turn's messages, and writes them if all are staged. Returns 0, BLOCKED or
  // why the turn fails.
  __device__ __forceinline__ rt::u32 commit() {
    using namespace rt;
    // One call in one cell is so common that it is kept in registers.
    const bool is_short = staged <= 2 + CELL_WORDS;
    const u32 destination = is_short ? stage[0] : TO_TOPIC, count = is_short ? stage[1] : 0;
    const bool is_one_call =
        staged == 2 + count && !(destination & TO_TOPIC) && !(sends.flags & STEP) && sends.room;
    u32 words[CELL_WORDS] = {};
#pragma unroll
    for (u32 i = 0; i < CELL_WORDS; i++) {
      if (is_one_call && i < count) words[i] = stage[2 + i];
    }
    if (const u32 refusal = sends.reserve()) return refusal;
    if (is_one_call && !sends.overflows()) {
      const Header header = sends.header(CALL, 1, destination);
      write_cell(sends.ring(), sends.launch->ring_cells, sends.cursors.message, header, words);
    } else if (staged <= STAGE_WORDS) {
      write_staged(sends, stage, staged);
    }
    return 0;
  }

  // Writes the messages that start before `end`, and returns the cursors.
  __device__ __noinline__ static rt::Written write_staged(rt::Sends sends, const rt::u32* stage, rt::u32 end) {
    sends.launch = &rt::block().launch;
    ROLLED for (rt::u32 at = 0; at < end; at += 2 + stage[at + 1]) {
      sends.write(stage[at], {stage + at + 2, stage[at + 1]});
    }
    return sends.cursors;
  }
};

}  // namespace wg
