// CUDA C as plain C++. The emulated NVRTC includes this before the source, and itself rewrites
// `__global__` and `__shared__`. There are no warps here, and so no warp intrinsics.
#pragma once
#define WARPGRAIN_EMULATOR
#define __CUDACC_RTC__ 1
#define __CUDACC__ 1
#define __CUDA_ARCH__ 900

#include "kernel.h"

#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __launch_bounds__(...)
#define __forceinline__ inline
#define __noinline__
#define __align__(bytes) __attribute__((aligned(bytes)))

using size_t = unsigned long;
using ptrdiff_t = long;
using dim3 = emulator::Dim;
using uint3 = emulator::Dim;

#define threadIdx (::emulator::self.thread)
#define blockIdx (::emulator::self.block)
#define blockDim (::emulator::self.block_size)
#define gridDim (::emulator::self.grid_size)

#define EMULATOR_VECTORS(NAME, T)                                       \
  struct alignas(2 * sizeof(T)) NAME##2 { T x, y; };                    \
  struct alignas(16) NAME##4 { T x, y, z, w; };                         \
  inline NAME##2 make_##NAME##2(T x, T y) { return {x, y}; }            \
  inline NAME##4 make_##NAME##4(T x, T y, T z, T w) { return {x, y, z, w}; }
EMULATOR_VECTORS(int, int)
EMULATOR_VECTORS(uint, unsigned)
EMULATOR_VECTORS(ulonglong, unsigned long long)
EMULATOR_VECTORS(float, float)
EMULATOR_VECTORS(double, double)

inline int __syncthreads_count(int vote) {
  unsigned votes = emulator::meet(*emulator::self.own, vote);
  emulator::stop_after_fault();
  return votes;
}
inline void __syncthreads() { __syncthreads_count(0); }
inline int __syncthreads_or(int vote) { return __syncthreads_count(vote) != 0; }
inline int __syncthreads_and(int vote) { return __syncthreads_count(!vote) == 0; }

[[noreturn]] inline void __trap() { emulator::fail(719); }
#define assert(condition) ((condition) ? void() : ::emulator::fail(710))

extern "C" int printf(const char*, ...);
extern "C" int usleep(unsigned);

// Sleeps, because the host's cores are far fewer than the threads that spin.
inline void __nanosleep(unsigned nanoseconds) {
  emulator::stop_after_fault();
  usleep(nanoseconds / 1000 + 1);
}

// The sanitizer's own `memcpy` and `memset` are told to report nothing, because the host's code
// is not instrumented. These report for themselves.
#ifdef __SANITIZE_THREAD__
extern "C" void __tsan_read_range(void*, long);
extern "C" void __tsan_write_range(void*, long);
#else
inline void __tsan_read_range(void*, size_t) {}
inline void __tsan_write_range(void*, size_t) {}
#endif

inline void* memcpy(void* to, const void* from, size_t bytes) {
  __tsan_read_range(const_cast<void*>(from), bytes);
  __tsan_write_range(to, bytes);
  return __builtin_memcpy(to, from, bytes);
}
inline void* memset(void* to, int byte, size_t bytes) {
  __tsan_write_range(to, bytes);
  return __builtin_memset(to, byte, bytes);
}

#include "atomics.h"
#include "numeric.h"
