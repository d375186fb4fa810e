// CUDA's classic atomics, all of which are relaxed.
#pragma once

namespace emulator {

template <class T> struct Exactly { using Type = T; };

template <class T, class Change> T update(T* address, Change change) {
  T old, next;
  __atomic_load(address, &old, __ATOMIC_RELAXED);
  do next = change(old);
  while (!__atomic_compare_exchange(address, &old, &next, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
  return old;
}

}  // namespace emulator

#define EMULATOR_ATOMIC(NAME, NEXT)                                                  \
  template <class T> T NAME(T* address, typename emulator::Exactly<T>::Type value) { \
    return emulator::update(address, [=](T old) -> T { return NEXT; });              \
  }
EMULATOR_ATOMIC(atomicAdd, old + value)
EMULATOR_ATOMIC(atomicSub, old - value)
EMULATOR_ATOMIC(atomicExch, value)
EMULATOR_ATOMIC(atomicMin, value < old ? value : old)
EMULATOR_ATOMIC(atomicMax, value > old ? value : old)
EMULATOR_ATOMIC(atomicAnd, old & value)
EMULATOR_ATOMIC(atomicOr, old | value)
EMULATOR_ATOMIC(atomicXor, old ^ value)

template <class T>
T atomicCAS(T* address, typename emulator::Exactly<T>::Type expected,
            typename emulator::Exactly<T>::Type value) {
  __atomic_compare_exchange_n(address, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
}

inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
inline void __threadfence_block() { __threadfence(); }
inline void __threadfence_system() { __threadfence(); }
template <class T> T __ldg(const T* address) { return *address; }
