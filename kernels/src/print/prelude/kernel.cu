extern "C" __global__ void ENTRY(
    warpgrain::u64 threads, warpgrain::u64* fault, warpgrain::u32* faulted/* parameters */) {
  using warpgrain::u64;
  const u64 stride = u64(gridDim.x) * blockDim.x;
  for (u64 index = u64(blockIdx.x) * blockDim.x + threadIdx.x; index < threads; index += stride) {
    warpgrain::Unit nothing;
    if (const u64 code = CALL(index, nothing)) {
      atomicMax(fault, ~(index << CODE_BITS | code));
      *(volatile warpgrain::u32*)faulted = 1;
    }
  }
}
