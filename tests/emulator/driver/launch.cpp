// Launches. A grid that fits the device runs at once, with a thread for each CUDA thread; a larger
// one runs a block at a time.
#include <pthread.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <vector>

#include "crew.h"
#include "driver.h"
#include "module.h"

namespace {

using emulator::Dim;

// Past this, threads that never wait for each other share a host thread.
constexpr uint64_t INDEPENDENT_THREADS = 8;

uint64_t volume(Dim size) { return uint64_t(size.x) * size.y * size.z; }

Dim place(uint64_t index, Dim size) {
  return {unsigned(index % size.x), unsigned(index / size.x % size.y),
          unsigned(index / size.x / size.y)};
}

struct alignas(256) Line { unsigned char bytes[256]; };

std::vector<Line> garbage(size_t bytes) {
  Line line;
  std::memset(&line, 0xA5, sizeof line);
  return std::vector<Line>(bytes / sizeof line + 1, line);
}

// A launch runs on its stream's thread.
thread_local Crew crew;

struct Launch {
  const Function& function;
  Dim grid, block;
  unsigned shared_bytes;
  std::vector<std::vector<Line>> values;
  std::vector<void*> arguments;

  void run_thread(uint64_t block_index, uint64_t thread, emulator::Block& own) const {
    function.kernel.run({place(thread, block), place(block_index, grid), block, grid, &own, &fault},
                        arguments.data());
  }

  void run_at_once() const {
    std::vector<std::vector<Line>> shared(volume(grid), garbage(shared_bytes));
    std::vector<emulator::Block> blocks;
    for (auto& memory : shared) blocks.push_back({volume(block), 0, memory.data()});
    crew.run(volume(grid) * volume(block), [&](uint64_t index) {
      run_thread(index / volume(block), index % volume(block), blocks[index / volume(block)]);
    });
  }

  void run_block_by_block() const {
    auto shared = garbage(shared_bytes);
    const emulator::Block fresh{volume(block), 0, shared.data()};
    emulator::Block own = fresh;
    // Not std::barrier, whose inline atomics the sanitizer would not see.
    pthread_barrier_t next;
    pthread_barrier_init(&next, nullptr, volume(block));
    crew.run(volume(block), [&](uint64_t thread) {
      for (uint64_t index = 0; index < volume(grid); index++) {
        run_thread(index, thread, own);
        if (pthread_barrier_wait(&next) == PTHREAD_BARRIER_SERIAL_THREAD) own = fresh;
        pthread_barrier_wait(&next);
      }
    });
    pthread_barrier_destroy(&next);
  }

  void run_independently() const {
    emulator::Block unused{};
    uint64_t total = volume(grid) * volume(block), workers = std::min(total, INDEPENDENT_THREADS);
    crew.run(workers, [&](uint64_t worker) {
      for (uint64_t index = worker; index < total; index += workers) {
        run_thread(index / volume(block), index % volume(block), unused);
      }
    });
  }

  void run() const {
    if (__atomic_load_n(&fault, __ATOMIC_RELAXED)) return;
    if (function.module.has_static_shared) {
      std::lock_guard lock(function.static_shared);
      return run_block_by_block();
    }
    if (!function.module.has_barriers && !shared_bytes) return run_independently();
    volume(grid) <= BLOCKS_AT_ONCE ? run_at_once() : run_block_by_block();
  }
};

}  // namespace

API cuLaunchKernel(Function* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                   StreamHandle stream, void** arguments, void** extra) {
  if (extra) return NOT_SUPPORTED;
  Dim grid{grid_x, grid_y, grid_z}, block{block_x, block_y, block_z};
  if (!volume(grid) || grid.x > 0x7FFFFFFF || grid.y > 0xFFFF || grid.z > 0xFFFF ||
      !volume(block) || volume(block) > threads_per_block() ||
      shared_bytes > function->dynamic_shared_limit) {
    return INVALID_VALUE;
  }
  auto launch = std::make_shared<Launch>(Launch{*function, grid, block, shared_bytes, {}, {}});
  for (unsigned i = 0; i < function->kernel.parameters; i++) {
    size_t bytes = function->kernel.sizes[i];
    void* copy = launch->values.emplace_back(garbage(bytes)).data();
    launch->arguments.push_back(std::memcpy(copy, arguments[i], bytes));
  }
  return enqueue(stream, [launch] { launch->run(); });
}

API cuLaunchCooperativeKernel(Function* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                              unsigned block_x, unsigned block_y, unsigned block_z,
                              unsigned shared_bytes, StreamHandle stream, void** arguments) {
  if (volume({grid_x, grid_y, grid_z}) > BLOCKS_AT_ONCE) return COOPERATIVE_LAUNCH_TOO_LARGE;
  if (function->module.has_static_shared) return NOT_SUPPORTED;
  return cuLaunchKernel(function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes,
                        stream, arguments, nullptr);
}
