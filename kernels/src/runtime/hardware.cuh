// All that the resident kernel needs from the GPU beyond C++ and barriers. The emulator that runs
// the kernel on CPU threads supplies the same functions.

namespace wg::rt {
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;

// What a ring is made of. A unit is read and written whole, so a tag vouches for its own words.
struct alignas(16) Unit {
  u32 tag;
  u32 words[3];
};
}  // namespace wg::rt

// For a loop that is cold, or too short to gain from unrolling. Start-up waits for this source to
// compile, and unrolling every such loop more than doubles that wait.
#define ROLLED _Pragma("unroll 1")

#ifdef WARPGRAIN_EMULATOR
#include "emulated_hardware.h"
#else
namespace wg::rt {

// Words in device memory, shared between blocks.

__device__ __forceinline__ u32 load_relaxed(const u32* at) {
  u32 value;
  asm volatile("ld.relaxed.gpu.u32 %0, [%1];" : "=r"(value) : "l"(at) : "memory");
  return value;
}
__device__ __forceinline__ u64 load_relaxed(const u64* at) {
  u64 value;
  asm volatile("ld.relaxed.gpu.u64 %0, [%1];" : "=l"(value) : "l"(at) : "memory");
  return value;
}
__device__ __forceinline__ u32 load_acquire(const u32* at) {
  u32 value;
  asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(value) : "l"(at) : "memory");
  return value;
}
__device__ __forceinline__ void store_relaxed(u32* at, u32 value) {
  asm volatile("st.relaxed.gpu.u32 [%0], %1;" ::"l"(at), "r"(value) : "memory");
}
__device__ __forceinline__ void store_release(u32* at, u32 value) {
  asm volatile("st.release.gpu.u32 [%0], %1;" ::"l"(at), "r"(value) : "memory");
}
__device__ __forceinline__ u32 add_acquire(u32* at, u32 value) {
  u32 old;
  asm volatile("atom.acquire.gpu.add.u32 %0, [%1], %2;" : "=r"(old) : "l"(at), "r"(value) : "memory");
  return old;
}
__device__ __forceinline__ void add_release(u32* at, u32 value) {
  asm volatile("red.release.gpu.add.u32 [%0], %1;" ::"l"(at), "r"(value) : "memory");
}

// Relaxed read-modify-writes, in device or shared memory. Each returns the old value.

__device__ __forceinline__ u32 add_relaxed(u32* at, u32 value) { return atomicAdd(at, value); }
__device__ __forceinline__ u64 add_relaxed(u64* at, u64 value) { return atomicAdd(at, value); }
__device__ __forceinline__ u32 or_relaxed(u32* at, u32 value) { return atomicOr(at, value); }
__device__ __forceinline__ u64 max_relaxed(u64* at, u64 value) { return atomicMax(at, value); }
__device__ __forceinline__ u32 swap_relaxed(u32* at, u32 value) { return atomicExch(at, value); }
__device__ __forceinline__ u32 swap_if_relaxed(u32* at, u32 expected, u32 value) {
  return atomicCAS(at, expected, value);
}
__device__ __forceinline__ u64 swap_if_relaxed(u64* at, u64 expected, u64 value) {
  return atomicCAS(at, expected, value);
}

// Words in mapped host memory. Each has one writer.

__device__ __forceinline__ u32 load_host(const u32* at) {  // acquires
  u32 value;
  asm volatile("ld.acquire.sys.u32 %0, [%1];" : "=r"(value) : "l"(at) : "memory");
  return value;
}
__device__ __forceinline__ u64 load_host(const u64* at) {  // relaxed
  u64 value;
  asm volatile("ld.relaxed.sys.u64 %0, [%1];" : "=l"(value) : "l"(at) : "memory");
  return value;
}
__device__ __forceinline__ void store_host(u32* at, u32 value) {  // relaxed
  asm volatile("st.relaxed.sys.u32 [%0], %1;" ::"l"(at), "r"(value) : "memory");
}
// Earlier writes reach the host before later ones.
__device__ __forceinline__ void fence_host() { __threadfence_system(); }

// Units, in device or mapped memory: one aligned 16-byte transaction each.

__device__ __forceinline__ Unit load_unit(const Unit* at) {
  Unit unit;
  asm volatile("ld.volatile.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(unit.tag), "=r"(unit.words[0]), "=r"(unit.words[1]), "=r"(unit.words[2])
               : "l"(at)
               : "memory");
  return unit;
}
__device__ __forceinline__ void store_unit(Unit* at, Unit unit) {
  asm volatile("st.volatile.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(at), "r"(unit.tag),
               "r"(unit.words[0]), "r"(unit.words[1]), "r"(unit.words[2])
               : "memory");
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

// Whether any thread of the warp says so. All its threads must ask together.
__device__ __forceinline__ bool any_in_warp(bool own) { return __any_sync(~0u, own); }

// The block's dynamic shared memory, aligned to 16, with undefined contents.
extern __shared__ Unit block_units[];
__device__ __forceinline__ void* block_memory() { return block_units; }

}  // namespace wg::rt
#endif
