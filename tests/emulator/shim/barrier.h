// `__syncthreads`. It orders what a barrier orders and no more, so that ThreadSanitizer sees every
// race between two barriers: a mutex would also order a late waker after an early arriver.
#pragma once
#include "abi.h"

extern "C" long syscall(long, ...) noexcept;

namespace emulator {

// Block::barrier holds three counts. Block::phase holds the number of barriers passed, above the
// votes of the last one.
constexpr unsigned long long LIVE = 1, ARRIVED = 1ull << 16, VOTE = 1ull << 32;

#if defined(__x86_64__)
constexpr long FUTEX = 202;
#else
constexpr long FUTEX = 98;
#endif
constexpr int FUTEX_WAIT = 128, FUTEX_WAKE = 129;

// Adds `change` to the counts, and lets the block go on if that completes the barrier.
inline void count_in(Block& block, unsigned long long change) {
  unsigned long long counts = __atomic_add_fetch(&block.barrier, change, __ATOMIC_ACQ_REL);
  unsigned live = counts & 0xFFFF, arrived = counts >> 16 & 0xFFFF, votes = counts >> 32;
  if (arrived == 0 || arrived != live) return;
  __atomic_store_n(&block.barrier, live, __ATOMIC_RELAXED);
  unsigned passed = __atomic_load_n(&block.phase, __ATOMIC_RELAXED) >> 16;
  __atomic_store_n(&block.phase, (passed + 1) << 16 | votes, __ATOMIC_RELEASE);
  syscall(FUTEX, &block.phase, FUTEX_WAKE, 0x7FFFFFFF, 0, 0, 0);
}

// Waits for the block's live threads, and returns how many of them voted.
inline unsigned meet(Block& block, bool vote) {
  unsigned before = __atomic_load_n(&block.phase, __ATOMIC_RELAXED), now;
  count_in(block, ARRIVED + (vote ? VOTE : 0));
  while ((now = __atomic_load_n(&block.phase, __ATOMIC_ACQUIRE)) == before) {
    syscall(FUTEX, &block.phase, FUTEX_WAIT, before, 0, 0, 0);
  }
  return now & 0xFFFF;
}

// A thread that has returned holds up no barrier.
inline void leave(Block& block) { count_in(block, -LIVE); }

}  // namespace emulator
