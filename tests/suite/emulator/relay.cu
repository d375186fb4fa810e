// Each block sums its threads' numbers, and adds that to a total that the blocks pass along.
using namespace wg::rt;

extern "C" __global__ void relay(u32* turn, u32* total) {
  u32* numbers = static_cast<u32*>(block_memory());
  numbers[threadIdx.x] = blockIdx.x * blockDim.x + threadIdx.x;
  if (!__syncthreads_or(threadIdx.x == 3) || threadIdx.x != 0) return;
  // The last block goes first, so this ends only if all blocks run at once.
  while (load_acquire(turn) != gridDim.x - 1 - blockIdx.x) pause(100);
  for (u32 i = 0; i < blockDim.x; i++) *total += numbers[i];
  add_release(turn, 1);
}
