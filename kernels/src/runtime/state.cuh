// A grain's state over several turns, each of which is kept or rolled back. A small state stays in
// registers; a large one is changed in place, behind a backup unless the handler notes its writes.

namespace wg::rt {

template <class Grain, bool SMALL = Grain::STATE_BYTES <= SMALL_STATE_BYTES>
class State {
  static constexpr u32 PIECE_WORDS = (Grain::STRIDE | Grain::STATE_AT) % 16 ? 2 : 4;
  static constexpr u32 PIECES = (Grain::STRIDE - Grain::STATE_AT) / (4 * PIECE_WORDS);
  static constexpr u32 WORDS = PIECE_WORDS * larger(PIECES, 1);

  struct alignas(4 * PIECE_WORDS) Piece {
    u32 words[PIECE_WORDS];
  };

  // The state is copied as words. Copied as a struct, NVRTC 13.0 lets a handler that points into
  // it read the values of earlier turns.
  union Copy {
    typename Grain::State value;
    u32 words[WORDS];
    __device__ Copy() {}
  };

 public:
  __device__ State(const Launch&, char* home, u32 = 0) : home_(reinterpret_cast<Piece*>(home)) {
#pragma unroll
    for (u32 i = 0; i != PIECES; i++) {
      const Piece piece = home_[i];
      copy_words<PIECE_WORDS>(kept_ + PIECE_WORDS * i, piece.words);
    }
  }
  __device__ typename Grain::State& begin(bool) {
    copy(changed_.words, kept_);
    return changed_.value;
  }
  // Since the visit began.
  __device__ bool has_changed() const {
    u32 bits = 0;
#pragma unroll
    for (u32 i = 0; i != words_for(Grain::STATE_BYTES); i++) {
      bits |= kept_[i] ^ home_[i / PIECE_WORDS].words[i % PIECE_WORDS];
    }
    return bits;
  }
  __device__ void keep() { copy(kept_, changed_.words); }
  __device__ void roll_back() {}
  __device__ void reset(const char* to) { copy(kept_, reinterpret_cast<const u32*>(to)); }
  template <u32 AT>
  __device__ u64 timer() const { return u64(kept_[AT / 4 + 1]) << 32 | kept_[AT / 4]; }
  template <u32 AT>
  __device__ void set_timer(u64 flipped) { kept_[AT / 4] = u32(flipped), kept_[AT / 4 + 1] = u32(flipped >> 32); }
  __device__ void store() {
#pragma unroll
    for (u32 i = 0; i != PIECES; i++) {
      Piece piece;
      copy_words<PIECE_WORDS>(piece.words, kept_ + PIECE_WORDS * i);
      home_[i] = piece;
    }
  }

 private:
  __device__ static void copy(u32* to, const u32* from) {
#pragma unroll
    for (u32 i = 0; i != words_for(Grain::STATE_BYTES); i++) to[i] = from[i];
  }

  Piece* home_;
  u32 kept_[WORDS];
  Copy changed_;
};

template <class Grain>
class State<Grain, false> {
  static constexpr u32 UNITS = (Grain::STATE_BYTES + 15) / 16;

 public:
  __device__ State(const Launch& launch, char* home, u32 backup_at = 0)
      : home_(reinterpret_cast<Unit*>(home)),
        backup_(reinterpret_cast<Unit*>(launch.backups) +
                (u64(blockIdx.x) * BACKUP_UNITS + backup_at) * THREADS + threadIdx.x) {}
  __device__ typename Grain::State& begin(bool writes) {
    if (writes) copy(backup_, THREADS, home_, 1);
    return *reinterpret_cast<typename Grain::State*>(home_);
  }
  __device__ bool has_changed() const {
    asm volatile("" ::: "memory");  // the handler sees these bytes as other types
    ROLLED for (u32 i = 0; i < UNITS; i++) {
      u64 now[2], before[2];
      memcpy(now, home_ + i, sizeof(Unit));
      memcpy(before, backup_ + i * THREADS, sizeof(Unit));
      if (now[0] != before[0] || now[1] != before[1]) return true;
    }
    return false;
  }
  __device__ void keep() {}
  __device__ void roll_back() { copy(home_, 1, backup_, THREADS); }
  __device__ void store() {}
  __device__ void reset(const char* to) { copy(home_, 1, reinterpret_cast<const Unit*>(to), 1); }
  template <u32 AT>
  __device__ u64 timer() const {
    u64 flipped;
    memcpy(&flipped, reinterpret_cast<const u64*>(home_) + AT / 8, 8);
    return flipped;
  }
  template <u32 AT>
  __device__ void set_timer(u64 flipped) { memcpy(reinterpret_cast<u64*>(home_) + AT / 8, &flipped, 8); }

 private:
  // Several loads are in flight at once. The backups of a block's threads are interleaved.
  __device__ static void copy(Unit* __restrict__ to, u32 to_stride, const Unit* __restrict__ from,
                              u32 from_stride) {
    asm volatile("" ::: "memory");  // the handler sees these bytes as other types
#pragma unroll 8
    for (u32 i = 0; i < UNITS; i++) to[i * to_stride] = from[i * from_stride];
    asm volatile("" ::: "memory");
  }

  Unit *home_, *backup_;
};

}  // namespace wg::rt
