// What the emulated driver and a compiled module know of each other. Like every shim header it
// includes no system header, since CUDA source for NVRTC may declare any standard name itself.
#pragma once

namespace emulator {

struct Dim { unsigned x, y, z; };

// One block of a launch. The driver sets it up; `barrier` and `phase` then belong to its threads.
struct Block {
  unsigned long long barrier;  // see barrier.h; starts as the number of threads
  unsigned phase;              // starts as 0
  void* shared;                // the dynamic shared memory
};

// One CUDA thread.
struct Thread {
  Dim thread, block, block_size, grid_size;
  Block* own;
  int* fault;  // the context's sticky error
};

// A `__global__` function, or a name expression.
struct Kernel {
  const void* address;
  const char* expression;  // null for a function that the source itself defines
  unsigned parameters;
  const unsigned long* sizes;
  const unsigned long* alignments;
  void (*run)(const Thread& thread, void* const* arguments);
  const Kernel* next;
};

// A module exports this under the name `warpgrain_emulator_module`.
struct Module {
  const Kernel* kernels;
  bool has_barriers;
  bool has_static_shared;
};

// A module's image, as PTX or as a cubin, is this text and then the path of a shared object.
constexpr char IMAGE_PREFIX[] = "// warpgrain emulator module ";

}  // namespace emulator
