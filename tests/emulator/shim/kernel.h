// Makes `__global__` functions callable by the driver. The emulated NVRTC adds an `Export` after
// each one, and for each name expression.
#pragma once
#include "barrier.h"

extern "C" emulator::Module warpgrain_emulator_module;

namespace emulator {

inline thread_local Thread self;

struct Stopped {};

// Ends the launch, and breaks the context for good, as a device fault does.
[[noreturn]] inline void fail(int error) {
  __atomic_store_n(self.fault, error, __ATOMIC_RELAXED);
  throw Stopped{};
}

// Called wherever a thread waits, since what it waits for may have stopped.
inline void stop_after_fault() {
  if (__atomic_load_n(self.fault, __ATOMIC_RELAXED)) throw Stopped{};
}

template <auto FUNCTION, class = decltype(FUNCTION)> struct Export;

template <auto FUNCTION, class... Parameter> struct Export<FUNCTION, void (*)(Parameter...)> {
  static constexpr unsigned long SIZES[] = {sizeof(Parameter)..., 0};
  static constexpr unsigned long ALIGNMENTS[] = {alignof(Parameter)..., 0};
  Kernel kernel;

  explicit Export(const char* expression)
      : kernel{(const void*)FUNCTION, expression, sizeof...(Parameter), SIZES, ALIGNMENTS, run,
               warpgrain_emulator_module.kernels} {
    warpgrain_emulator_module.kernels = &kernel;
  }

  template <unsigned long... I> static void call(void* const* arguments) {
    FUNCTION(*static_cast<Parameter*>(arguments[I])...);
  }

  static void run(const Thread& thread, void* const* arguments) {
    self = thread;
    try {
      call<__integer_pack(sizeof...(Parameter))...>(arguments);
    } catch (Stopped) {
    }
    if (warpgrain_emulator_module.has_barriers) leave(*thread.own);
  }
};

// What `extern __shared__ T name[];` is initialised from.
struct DynamicShared {
  template <class T> operator T*() const { return static_cast<T*>(self.own->shared); }
};

}  // namespace emulator
