// Running totals over a block's threads.

namespace wg::rt {

constexpr u32 WARPS = THREADS / WARP;

// Each of these takes 0 for nothing.
struct Sum {
  __device__ u32 operator()(u32 a, u32 b) const { return a + b; }
};
struct Largest {
  __device__ u32 operator()(u32 a, u32 b) const { return larger(a, b); }
};
struct Union {
  __device__ u32 operator()(u32 a, u32 b) const { return a | b; }
};

// Joins the values of all threads up to this one, and gives that of all in `total`. The whole block calls this.
// `room` is WARPS words of shared memory.
template <class Join>
__device__ __forceinline__ u32 scan_block(u32* room, u32 own, u32& total, Join join) {
  const u32 lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
#pragma unroll
  for (u32 step = 1; step < WARP; step *= 2) {
    const u32 below = from_below_in_warp(own, step);
    if (lane >= step) own = join(below, own);
  }
  if (lane == WARP - 1) room[warp] = own;
  __syncthreads();
  total = 0;
  for (u32 other = 0; other < WARPS; other++) {
    if (other == warp) own = join(total, own);
    total = join(total, room[other]);
  }
  __syncthreads();
  return own;
}

}  // namespace wg::rt
