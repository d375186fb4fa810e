// A loaded module and its functions.
#pragma once
#include <mutex>

#include "../shim/abi.h"

struct Function {
  const emulator::Module& module;
  const emulator::Kernel& kernel;
  // Static `__shared__` variables exist once in a module, so its launches take turns.
  std::mutex& static_shared;
  unsigned dynamic_shared_limit;
};
