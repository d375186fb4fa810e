// What the parts of the emulated driver share.
#pragma once
#include <cstddef>
#include <functional>

#define API extern "C" __attribute__((visibility("default"))) int

// Returns from the enclosing driver call unless `call` succeeds.
#define TRY(call) do { if (int error_ = (call)) return error_; } while (0)

enum Error {
  OK = 0,
  INVALID_VALUE = 1,
  OUT_OF_MEMORY = 2,
  INVALID_DEVICE = 101,
  INVALID_IMAGE = 200,
  INVALID_CONTEXT = 201,
  INVALID_HANDLE = 400,
  NOT_FOUND = 500,
  NOT_READY = 600,
  ASSERT = 710,
  LAUNCH_FAILED = 719,
  COOPERATIVE_LAUNCH_TOO_LARGE = 720,
  NOT_SUPPORTED = 801,
};

constexpr unsigned MULTIPROCESSORS = 3, BLOCKS_EACH = 2;
constexpr unsigned BLOCKS_AT_ONCE = MULTIPROCESSORS * BLOCKS_EACH;
constexpr unsigned SHARED_BYTES = 48 << 10, SHARED_BYTES_OPT_IN = 227 << 10;
constexpr size_t MEMORY_BYTES = 256 << 20;

// 8, or WARPGRAIN_EMULATOR_THREADS.
unsigned threads_per_block();

// The sticky error, which kernels set.
extern int fault;

// The sticky error, or INVALID_CONTEXT if the calling thread has no current context.
int check_context();

// A stream's handle. Null, and the other built-in handles, name the default stream.
using StreamHandle = void*;

// Runs `work` on the stream's thread, after all that is already queued there.
int enqueue(StreamHandle stream, std::function<void()> work);

// Waits for what is now queued on one stream, or on all of them.
int drain(StreamHandle stream);
int drain_all();
