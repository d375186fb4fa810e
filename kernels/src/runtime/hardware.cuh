// All that the resident kernel needs from the GPU beyond C++ and barriers. The emulator that runs
// the kernel on CPU threads has its own definitions of these. This text is pasted in, since NVRTC does not
// cache a source that includes a file.

// For a loop that is cold, or too short to gain from unrolling. Start-up waits for this source to
// compile, and unrolling every such loop more than doubles that wait.
#define ROLLED _Pragma("unroll 1")

#ifndef WARPGRAIN_EMULATOR
namespace wg::rt {
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;

// What a ring is made of. A unit is read and written whole, so a tag vouches for its own words.
struct alignas(16) Unit {
  u32 tag;
  u32 words[3];
};

// Tells the compiler what it cannot see of an address that was itself loaded from memory. With
// `__cvta_global_to_generic` instead, NVRTC 13.0 never finishes compiling a loop that advances the pointer.
template <class Value>
__device__ __forceinline__ Value* in_device_memory(void* at) {
  __builtin_assume(__isGlobal(at));
  return static_cast<Value*>(at);
}

// Words in device memory, shared between blocks.

__device__ __forceinline__ u32 load_relaxed(const u32* at) {
  u32 value;
  asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(at) : "memory");
  return value;
}
__device__ __forceinline__ u64 load_relaxed(const u64* at) {
  u64 value;
  asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(value) : "l"(at) : "memory");
  return value;
}
// An acquire empties the first-level cache of its whole multiprocessor, so spin on relaxed loads.
__device__ __forceinline__ u32 load_acquire(const u32* at) {
  u32 value;
  asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(at) : "memory");
  return value;
}
__device__ __forceinline__ u64 load_acquire(const u64* at) {
  u64 value;
  asm volatile("ld.acquire.gpu.global.u64 %0, [%1];" : "=l"(value) : "l"(at) : "memory");
  return value;
}
// Uses a value, so that the compiler does not drop its load.
__device__ __forceinline__ void keep_load(u32 value) {
  if (value == ~0u) asm volatile("nanosleep.u32 0;");
}
// For an acquire whose value is not needed. NVRTC 13.0 would drop that load, and with it the condition of the acquire.
__device__ __forceinline__ void acquire(const u32* at) { keep_load(load_acquire(at)); }
__device__ __forceinline__ void store_relaxed(u32* at, u32 value) {
  asm volatile("st.relaxed.gpu.global.u32 [%0], %1;" ::"l"(at), "r"(value) : "memory");
}
__device__ __forceinline__ void store_relaxed(u64* at, u64 value) {
  asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(at), "l"(value) : "memory");
}
__device__ __forceinline__ void store_release(u32* at, u32 value) {
  asm volatile("st.release.gpu.global.u32 [%0], %1;" ::"l"(at), "r"(value) : "memory");
}
__device__ __forceinline__ void store_release(u64* at, u64 value) {
  asm volatile("st.release.gpu.global.u64 [%0], %1;" ::"l"(at), "l"(value) : "memory");
}
__device__ __forceinline__ u32 add_acquire(u32* at, u32 value) {
  u32 old;
  asm volatile("atom.acquire.gpu.global.add.u32 %0, [%1], %2;" : "=r"(old) : "l"(at), "r"(value) : "memory");
  return old;
}
__device__ __forceinline__ u64 add_acquire(u64* at, u64 value) {
  u64 old;
  asm volatile("atom.acquire.gpu.global.add.u64 %0, [%1], %2;" : "=l"(old) : "l"(at), "l"(value) : "memory");
  return old;
}
// Releases, and acquires.
__device__ __forceinline__ u32 add_both_ways(u32* at, u32 value) {
  u32 old;
  asm volatile("atom.acq_rel.gpu.global.add.u32 %0, [%1], %2;" : "=r"(old) : "l"(at), "r"(value) : "memory");
  return old;
}
__device__ __forceinline__ void add_release(u32* at, u32 value) {
  asm volatile("red.release.gpu.global.add.u32 [%0], %1;" ::"l"(at), "r"(value) : "memory");
}

// Relaxed read-modify-writes, in device or shared memory. Each returns the old value.

__device__ __forceinline__ u32 add_relaxed(u32* at, u32 value) { return atomicAdd(at, value); }
__device__ __forceinline__ u64 add_relaxed(u64* at, u64 value) { return atomicAdd(at, value); }
__device__ __forceinline__ u32 or_relaxed(u32* at, u32 value) { return atomicOr(at, value); }
__device__ __forceinline__ u64 or_relaxed(u64* at, u64 value) { return atomicOr(at, value); }
__device__ __forceinline__ u32 and_relaxed(u32* at, u32 value) { return atomicAnd(at, value); }
__device__ __forceinline__ u32 load_shared(const u32* at) { return *static_cast<const volatile u32*>(at); }
__device__ __forceinline__ void store_shared(u32* at, u32 value) { *static_cast<volatile u32*>(at) = value; }
__device__ __forceinline__ u32 min_relaxed(u32* at, u32 value) { return atomicMin(at, value); }
__device__ __forceinline__ u32 max_relaxed(u32* at, u32 value) { return atomicMax(at, value); }
__device__ __forceinline__ u64 max_relaxed(u64* at, u64 value) { return atomicMax(at, value); }
__device__ __forceinline__ u32 swap_relaxed(u32* at, u32 value) { return atomicExch(at, value); }
__device__ __forceinline__ u32 swap_if_relaxed(u32* at, u32 expected, u32 value) {
  return atomicCAS(at, expected, value);
}
__device__ __forceinline__ u64 swap_if_relaxed(u64* at, u64 expected, u64 value) {
  return atomicCAS(at, expected, value);
}

// If two threads each store, pass this and then load what the other stores, one of them sees it.
__device__ __forceinline__ void fence() { __threadfence(); }

// The threads of the warp that run together here. The thread's own bit is set already, but hides from the compiler
// that they all have one mask. NVRTC 13.0 takes that of a bare `__activemask()` to be the same for whichever threads
// meet after a branch. If another group of the warp is in the same code, some threads then skip a shuffle, and the
// others wait for them for ever.
__device__ __forceinline__ u32 running_together() { return __activemask() | 1u << threadIdx.x % 32; }

// As `add_relaxed`, for a word that most threads add to. A warp then adds just once.
template <class Word>
__device__ __forceinline__ Word add_together(Word* at, u32 value) {
  const u32 warp = running_together(), before = warp & ((1u << threadIdx.x % 32) - 1);
  int same_word, same_value;
  __match_all_sync(warp, reinterpret_cast<u64>(at), &same_word);
  __match_all_sync(warp, value, &same_value);
  if (!same_word) return add_relaxed(at, Word(value));
  Word total = Word(value) * __popc(warp), earlier = Word(value) * __popc(before);
  if (!same_value) {
    total = earlier = 0;
    ROLLED for (u32 bit = 1; __any_sync(warp, value >= bit && bit); bit *= 2) {
      const u32 having = __ballot_sync(warp, value & bit);
      total += Word(bit) * __popc(having), earlier += Word(bit) * __popc(having & before);
    }
  }
  const Word old = before ? 0 : add_relaxed(at, total);
  return __shfl_sync(warp, old, __ffs(warp) - 1) + earlier;
}

// Brings a word of device memory into the first-level cache.
__device__ __forceinline__ void prefetch(const u32* at) {
  u32 word;
  asm volatile("ld.global.ca.u32 %0, [%1];" : "=r"(word) : "l"(at) : "memory");
  keep_load(word);
}

// A byte that nothing changes during a launch, through the first-level cache.
__device__ __forceinline__ u32 load_constant(const char* at) { return __ldg(at); }

// Words in mapped host memory. Each has one writer.

__device__ __forceinline__ u32 load_host(const u32* at) {  // acquires
  u32 value;
  asm volatile("ld.acquire.sys.global.u32 %0, [%1];" : "=r"(value) : "l"(at) : "memory");
  return value;
}
__device__ __forceinline__ u64 load_host(const u64* at) {  // relaxed
  u64 value;
  asm volatile("ld.relaxed.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(at) : "memory");
  return value;
}
__device__ __forceinline__ void store_host(u32* at, u32 value) {  // relaxed
  asm volatile("st.relaxed.sys.global.u32 [%0], %1;" ::"l"(at), "r"(value) : "memory");
}
__device__ __forceinline__ void store_host(u64* at, u64 value) {  // relaxed
  asm volatile("st.relaxed.sys.global.u64 [%0], %1;" ::"l"(at), "l"(value) : "memory");
}
// Earlier writes reach the host before later ones.
__device__ __forceinline__ void fence_host() { __threadfence_system(); }

// Units, in device or mapped memory: one aligned 16-byte transaction each.

__device__ __forceinline__ Unit load_unit(const Unit* at) {
  Unit unit;
  asm volatile("ld.volatile.global.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(unit.tag), "=r"(unit.words[0]), "=r"(unit.words[1]), "=r"(unit.words[2])
               : "l"(at)
               : "memory");
  return unit;
}
__device__ __forceinline__ void store_unit(Unit* at, Unit unit) {
  asm volatile("st.volatile.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(at), "r"(unit.tag),
               "r"(unit.words[0]), "r"(unit.words[1]), "r"(unit.words[2])
               : "memory");
}

// Stores two units. If a warp's pairs lie one after the other, its threads swap units so that each
// store fills whole cache lines. Else every unit would cross the link in a packet of its own.
__device__ __forceinline__ void store_pair_together(Unit* at, Unit first, Unit second) {
  const u32 warp = running_together(), threads = __popc(warp);
  const u32 rank = __popc(warp & ((1u << threadIdx.x % 32) - 1));
  int in_a_row;
  __match_all_sync(warp, reinterpret_cast<u64>(at - 2 * rank), &in_a_row);
  if (!in_a_row || threads == 1) return store_unit(at, first), store_unit(at + 1, second);
  ROLLED for (u32 pass = 0; pass < 2; pass++) {
    const u32 own = pass * threads + rank, owner = warp == ~0u ? own / 2 : __fns(warp, 0, own / 2 + 1);
    const auto take = [&](u32 of_first, u32 of_second) {
      const u32 even = __shfl_sync(warp, of_first, owner), odd = __shfl_sync(warp, of_second, owner);
      return own % 2 ? odd : even;
    };
    store_unit(at - 2 * rank + own, {take(first.tag, second.tag),
                                     {take(first.words[0], second.words[0]), take(first.words[1], second.words[1]),
                                      take(first.words[2], second.words[2])}});
  }
}

// Nanoseconds, the same on every multiprocessor.
__device__ __forceinline__ u64 nanos() {
  u64 time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}
// A wrapping count of about one a nanosecond, much cheaper to read.
__device__ __forceinline__ u32 cycles() {
  u32 count;
  asm volatile("mov.u32 %0, %%clock;" : "=r"(count));
  return count;
}
// Lets other threads run while this one waits.
__device__ __forceinline__ void pause(u32 nanoseconds) {
  asm volatile("nanosleep.u32 %0;" ::"r"(nanoseconds));
}

// Questions to a warp. All its threads must ask together.

constexpr u32 WARP = 32;
__device__ __forceinline__ bool any_in_warp(bool own) { return __any_sync(~0u, own); }
__device__ __forceinline__ u32 from_last_in_warp(u32 own) { return __shfl_sync(~0u, own, WARP - 1); }
// The value of the thread so many places before, or else its own.
__device__ __forceinline__ u32 from_below_in_warp(u32 own, u32 places) { return __shfl_up_sync(~0u, own, places); }
// Orders the threads' accesses to shared memory.
__device__ __forceinline__ void meet_in_warp() { __syncwarp(); }
// A bit for each thread that gives the same value.
__device__ __forceinline__ u32 same_in_warp(u32 own) { return __match_any_sync(~0u, own); }
// The same for values of a few bits, and faster if many differ.
template <u32 BITS>
__device__ __forceinline__ u32 same_bits_in_warp(u32 own) {
  u32 peers = ~0u;
#pragma unroll
  for (u32 bit = 0; bit < BITS; bit++) {
    const u32 having = __ballot_sync(~0u, own >> bit & 1);
    peers &= own >> bit & 1 ? having : ~having;
  }
  return peers;
}

// The block's dynamic shared memory, aligned to 16, with undefined contents. It starts at or before
// BLOCK_MEMORY_AT, and is used from there on: with a constant address, no access has to ask the
// hardware where the block lies.
constexpr u32 BLOCK_MEMORY_AT = 1024;
extern __shared__ Unit block_units[];
__device__ __forceinline__ bool has_block_memory() {
  return u32(__cvta_generic_to_shared(block_units)) <= BLOCK_MEMORY_AT;
}
__device__ __forceinline__ void* block_memory() { return __cvta_shared_to_generic(BLOCK_MEMORY_AT); }

}  // namespace wg::rt
#endif
