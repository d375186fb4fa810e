// The words of a large state that a turn has changed, as they were before.
//
// The translator has a handler note each place before it writes there, and says how many words that
// can come to. The state starts at a multiple of 8 bytes, and has all of its last word to itself.

namespace wg::rt {

struct Note {
  u64 word;
  u32 at;
};

struct Undo {
  char* state = nullptr;
  u32 bytes = 0;
  Note* notes = nullptr;
  u32 count = 0;

  // A place of BYTES bytes, which lies in up to WORDS words. It may also be a local.
  template <u32 BYTES, u32 WORDS>
  __device__ __forceinline__ void note(const void* place) {
    const u64 start = reinterpret_cast<u64>(place) - reinterpret_cast<u64>(state);
    if (start >= bytes) return;
    for (u32 i = 0; i < WORDS; i++) {
      const u32 at = (u32(start) & ~7u) + 8 * i;
      if (i > 0 && at >= u32(start) + BYTES) break;
      u64 word;
      memcpy(&word, __builtin_assume_aligned(state + at, 8), 8);
      notes[count++] = {word, at};
    }
  }

  __device__ __forceinline__ bool has_changed() const {
    for (u32 i = 0; i < count; i++) {
      u64 word;
      memcpy(&word, __builtin_assume_aligned(state + notes[i].at, 8), 8);
      if (word != notes[i].word) return true;
    }
    return false;
  }

  // The oldest note of a word is put back last.
  __device__ __forceinline__ void roll_back() {
    while (count) {
      const Note note = notes[--count];
      memcpy(__builtin_assume_aligned(state + note.at, 8), &note.word, 8);
    }
  }
};

}  // namespace wg::rt
