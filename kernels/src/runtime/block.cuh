// What every kernel that runs turns keeps at the start of a block's shared memory.

namespace wg::rt {

struct alignas(16) Block {
  u64 overdue_at;
  u32 turns[MAX_GRAIN_TYPES + TOPICS];  // after the grain types' turns, the topics' publishes
  // The kernel's argument up to its last grain table, if turns send. A function that is not inlined
  // would read the argument itself from device memory.
  Launch launch;
};

__device__ __forceinline__ Block& block() { return *static_cast<Block*>(block_memory()); }

// The thread that acts for its block. It is the least likely to have other work.
__device__ __forceinline__ bool is_leader() { return threadIdx.x == THREADS - 1; }

__device__ __forceinline__ void begin_block(const Launch& launch) {
  ROLLED for (u32 type = threadIdx.x; type < MAX_GRAIN_TYPES + TOPICS; type += THREADS) block().turns[type] = 0;
  const char* argument = reinterpret_cast<const char*>(&launch);
  const int bytes = reinterpret_cast<const char*>(launch.grains + GRAIN_TYPES) - argument;
  ROLLED for (int at = 8 * threadIdx.x; SENDS && at < bytes; at += 8 * THREADS) {
    memcpy(reinterpret_cast<char*>(&block().launch) + at, argument + at, 8);
  }
}

// Tells the host how many turns the block has run.
__device__ __forceinline__ void end_block(const Launch& launch) {
  ROLLED for (int type = threadIdx.x; type < int(GRAIN_TYPES + TOPICS); type += THREADS) {
    u64* total = launch.turns + blockIdx.x * (GRAIN_TYPES + TOPICS) + type;
    if (block().turns[type]) store_host(total, load_host(total) + block().turns[type]);
  }
}

}  // namespace wg::rt
