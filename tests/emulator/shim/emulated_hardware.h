// The functions of kernels/src/runtime/hardware.cuh, with the same orderings and no stronger.
#pragma once

namespace wg::rt {
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;

// What a ring is made of. A unit is read and written whole, so a tag vouches for its own words.
struct alignas(16) Unit {
  u32 tag;
  u32 words[3];
};

// EMULATOR_WEAKEN plants ordering bugs, to show that the sanitizer finds them.
#ifdef EMULATOR_WEAKEN
constexpr int ORDER_ACQUIRE = __ATOMIC_RELAXED, ORDER_RELEASE = __ATOMIC_RELAXED, ORDER_BOTH = __ATOMIC_RELAXED;
#else
constexpr int ORDER_ACQUIRE = __ATOMIC_ACQUIRE, ORDER_RELEASE = __ATOMIC_RELEASE, ORDER_BOTH = __ATOMIC_ACQ_REL;
#endif
constexpr int ORDER_RELAXED = __ATOMIC_RELAXED;

// A thread may spin on loads without pausing, as it can on a GPU. Here it has to give up its core
// now and then.
inline void poll() {
  static thread_local u32 loads;
  if (++loads % 1024 == 0) __nanosleep(0);
}

template <class Value>
Value* in_device_memory(void* at) { return static_cast<Value*>(at); }

inline u32 load_relaxed(const u32* at) { return poll(), __atomic_load_n(at, ORDER_RELAXED); }
inline u64 load_relaxed(const u64* at) { return poll(), __atomic_load_n(at, ORDER_RELAXED); }
inline u32 load_acquire(const u32* at) { return poll(), __atomic_load_n(at, ORDER_ACQUIRE); }
inline u64 load_acquire(const u64* at) { return __atomic_load_n(at, ORDER_ACQUIRE); }
inline void keep_load(u32) {}
inline void acquire(const u32* at) { load_acquire(at); }
inline void store_relaxed(u32* at, u32 value) { __atomic_store_n(at, value, ORDER_RELAXED); }
inline void store_relaxed(u64* at, u64 value) { __atomic_store_n(at, value, ORDER_RELAXED); }
inline void store_release(u32* at, u32 value) { __atomic_store_n(at, value, ORDER_RELEASE); }
inline void store_release(u64* at, u64 value) { __atomic_store_n(at, value, ORDER_RELEASE); }
inline u32 add_acquire(u32* at, u32 value) { return __atomic_fetch_add(at, value, ORDER_ACQUIRE); }
inline u64 add_acquire(u64* at, u64 value) { return __atomic_fetch_add(at, value, ORDER_ACQUIRE); }
inline u32 add_both_ways(u32* at, u32 value) { return __atomic_fetch_add(at, value, ORDER_BOTH); }
inline void add_release(u32* at, u32 value) { __atomic_fetch_add(at, value, ORDER_RELEASE); }

inline u32 add_relaxed(u32* at, u32 value) { return __atomic_fetch_add(at, value, ORDER_RELAXED); }
inline u64 add_relaxed(u64* at, u64 value) { return __atomic_fetch_add(at, value, ORDER_RELAXED); }
inline u32 or_relaxed(u32* at, u32 value) { return __atomic_fetch_or(at, value, ORDER_RELAXED); }
inline u64 or_relaxed(u64* at, u64 value) { return __atomic_fetch_or(at, value, ORDER_RELAXED); }
inline u32 and_relaxed(u32* at, u32 value) { return __atomic_fetch_and(at, value, ORDER_RELAXED); }
inline u32 load_shared(const u32* at) { return __atomic_load_n(at, ORDER_RELAXED); }
inline void store_shared(u32* at, u32 value) { store_relaxed(at, value); }
inline u32 min_relaxed(u32* at, u32 value) { return atomicMin(at, value); }
inline u32 max_relaxed(u32* at, u32 value) { return atomicMax(at, value); }
inline u64 max_relaxed(u64* at, u64 value) { return atomicMax(at, value); }
inline u32 swap_relaxed(u32* at, u32 value) { return __atomic_exchange_n(at, value, ORDER_RELAXED); }
inline u32 swap_if_relaxed(u32* at, u32 expected, u32 value) { return atomicCAS(at, expected, value); }
inline u64 swap_if_relaxed(u64* at, u64 expected, u64 value) { return atomicCAS(at, expected, value); }
template <class Word>
Word add_together(Word* at, u32 value) { return add_relaxed(at, Word(value)); }

inline void fence() { __threadfence(); }

inline void prefetch(const u32*) {}
inline u32 load_constant(const char* at) { return *at; }

inline u32 load_host(const u32* at) { return load_acquire(at); }
inline u64 load_host(const u64* at) { return load_relaxed(at); }
inline void store_host(u32* at, u32 value) { store_relaxed(at, value); }
inline void store_host(u64* at, u64 value) { store_relaxed(at, value); }
inline void fence_host() { __threadfence_system(); }

// An aligned vector move is one transaction, and like the GPU's it orders nothing else.
#ifndef __x86_64__
#error "the emulator's 16-byte loads and stores are written for x86-64 only"
#endif
using Whole = u32 __attribute__((vector_size(16)));

inline Unit load_unit(const Unit* at) {
  poll();
  Whole whole;
  asm volatile("movdqa %1, %0" : "=x"(whole) : "m"(*at) : "memory");
  return {whole[0], {whole[1], whole[2], whole[3]}};
}
inline void store_unit(Unit* at, Unit unit) {
  Whole whole = {unit.tag, unit.words[0], unit.words[1], unit.words[2]};
  asm volatile("movdqa %1, %0" : "=m"(*at) : "x"(whole) : "memory");
}
inline void store_pair_together(Unit* at, Unit first, Unit second) {
  store_unit(at, first), store_unit(at + 1, second);
}

struct Time { long seconds, nanoseconds; };
extern "C" int clock_gettime(int clock, Time* time);

inline u64 nanos() {
  Time time;
  clock_gettime(/* CLOCK_REALTIME */ 0, &time);
  return time.seconds * 1000000000ull + time.nanoseconds;
}
inline u32 cycles() { return nanos(); }
inline void pause(u32 nanoseconds) { __nanosleep(nanoseconds); }

// A warp is one thread here.
constexpr u32 WARP = 1;
inline bool any_in_warp(bool own) { return own; }
inline u32 from_last_in_warp(u32 own) { return own; }
inline u32 from_below_in_warp(u32 own, u32) { return own; }
inline void meet_in_warp() {}
inline u32 same_in_warp(u32) { return 1; }
template <u32>
u32 same_bits_in_warp(u32) { return 1; }

constexpr u32 BLOCK_MEMORY_AT = 0;
inline bool has_block_memory() { return true; }
inline void* block_memory() { return emulator::self.own->shared; }

}  // namespace wg::rt
