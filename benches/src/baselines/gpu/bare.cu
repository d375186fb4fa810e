// The baselines' kernels. They follow hardware.cuh, whose functions are one instruction each.
using namespace wg::rt;

// The host sends this tag to make a kernel leave.
constexpr u32 STOP = ~0u;

// Waits for the unit with `tag`. If none comes in seconds, the host is gone: give up.
__device__ Unit receive(const Unit* at, u32 tag) {
  u64 since = 0;
  for (u32 spins = 1;; spins++) {
    Unit unit = load_unit(at);
    if (unit.tag == tag || unit.tag == STOP) return unit;
    if (spins % 4096 != 0) continue;
    if (since == 0) since = nanos();
    if (nanos() - since > 5000000000ull) return Unit{STOP, {}};
  }
}

extern "C" __global__ void echo(const Unit* in, Unit* out) {
  for (u32 tag = 1;; tag++) {
    Unit message = receive(in, tag);
    if (message.tag == STOP) return;
    message.words[0] += 1;
    store_unit(out, message);
  }
}

// Block 0 copies each message into a queue for each other block. The last of those to handle it
// replies. A queue and a state each have a cache line of their own.
extern "C" __global__ void broadcast(const Unit* in, Unit* out, Unit* queues, u32* states) {
  Unit& shared = *static_cast<Unit*>(block_memory());
  u32 subscribers = gridDim.x - 1;
  for (u32 tag = 1; blockIdx.x == 0; tag++) {
    if (threadIdx.x == 0) shared = receive(in, tag);
    __syncthreads();
    Unit message = shared;
    store_unit(queues + threadIdx.x * 8, message);
    if (message.tag == STOP) return;
    __syncthreads();
  }
  for (u32 tag = 1; threadIdx.x == 0; tag++) {
    Unit message = receive(queues + (blockIdx.x - 1) * 8, tag);
    if (message.tag == STOP) return;
    states[blockIdx.x * 32] += message.words[0]++;
    if (add_relaxed(states, 1u) + 1 == tag * subscribers) store_unit(out, message);
  }
}

// Threads that hit one state at once lose an update: this is a ceiling, not a design.
extern "C" __global__ void scatter(uint4* states, u32 count, u32 seed) {
  u64 x = (blockIdx.x * (u64)blockDim.x + threadIdx.x + seed) * 0x9E3779B97F4A7C15ull;
  x = (x ^ x >> 29) * 0xBF58476D1CE4E5B9ull;
  uint4* state = states + __umulhi(x >> 32, count) * 2ull;
  uint4 a = state[0], b = state[1];
  a.x += 1;
  b.x += a.y + seed;
  state[0] = a;
  state[1] = b;
}
