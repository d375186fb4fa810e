// Fetching the handlers' constants and shared tables into the multiprocessor's cache.
//
// Every acquire empties that cache. A handler that then walks through its weights would wait for
// each line in turn, so the threads that are about to run first read all lines side by side.

namespace wg::rt {

// As much as the smallest cache keeps. What does not fit is left alone.
constexpr u32 WARM_BYTES = 48 * 1024;

// This thread is the `own`th of the `all` that share the work.
__device__ __forceinline__ void warm_cache(const Launch& launch, u32 own, u32 all) {
  u32 room = WARM_BYTES, sum = 0;
  const auto fetch = [&](const void* start, u64 bytes) {
    if (bytes > room) return;
    room -= bytes;
#pragma unroll 8
    for (u32 at = 32 * own; at < u32(bytes); at += 32 * all) sum += load_constant(static_cast<const char*>(start) + at);
  };
  over_read_only(launch, fetch);
  keep_load(sum);
}

}  // namespace wg::rt
