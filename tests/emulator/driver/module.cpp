// Modules: the shared objects that the emulated NVRTC builds.
#include "module.h"

#include <dlfcn.h>

#include <cstdio>
#include <cstring>
#include <map>
#include <string>

#include "driver.h"

namespace {

// A module stays loaded for good, since its threads' storage may outlive an unload.
struct Loaded {
  const emulator::Module* module = nullptr;
  std::mutex static_shared;
  std::map<std::string, Function> functions;
};

std::mutex mutex;
auto& modules = *new std::map<void*, Loaded>;

}  // namespace

// As on a GPU, loading and unloading wait for every running kernel.
API cuModuleLoadData(void** handle, const char* image) {
  TRY(check_context());
  size_t prefix = strlen(emulator::IMAGE_PREFIX);
  if (strncmp(image, emulator::IMAGE_PREFIX, prefix) != 0) return INVALID_IMAGE;
  TRY(drain_all());
  void* library = dlopen(image + prefix, RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    fprintf(stderr, "warpgrain emulator: %s\n", dlerror());
    return INVALID_IMAGE;
  }
  std::lock_guard lock(mutex);
  Loaded& loaded = modules[library];
  loaded.module = static_cast<emulator::Module*>(dlsym(library, "warpgrain_emulator_module"));
  for (auto* kernel = loaded.module->kernels; kernel; kernel = kernel->next) {
    Dl_info symbol;
    if (!dladdr(kernel->address, &symbol) || !symbol.dli_sname) return INVALID_IMAGE;
    Function function{*loaded.module, *kernel, loaded.static_shared, SHARED_BYTES};
    loaded.functions.emplace(symbol.dli_sname, function);
  }
  *handle = &loaded;
  return OK;
}
API cuModuleLoadDataEx(void** handle, const char* image, unsigned, void*, void*) {
  return cuModuleLoadData(handle, image);
}
API cuModuleUnload(Loaded*) {
  TRY(check_context());
  return drain_all();
}

API cuModuleGetFunction(Function** function, Loaded* loaded, const char* name) {
  std::lock_guard lock(mutex);
  auto found = loaded->functions.find(name);
  if (found == loaded->functions.end()) return NOT_FOUND;
  *function = &found->second;
  return OK;
}
API cuFuncLoad(Function*) { return OK; }

API cuFuncGetParamInfo(Function* function, size_t index, size_t* offset, size_t* size) {
  const emulator::Kernel& kernel = function->kernel;
  if (index >= kernel.parameters) return INVALID_VALUE;
  size_t end = 0;
  for (size_t i = 0; i <= index; i++) {
    *offset = (end + kernel.alignments[i] - 1) / kernel.alignments[i] * kernel.alignments[i];
    end = *offset + kernel.sizes[i];
  }
  if (size) *size = kernel.sizes[index];
  return OK;
}

// The numbers are those of CUfunction_attribute.
API cuFuncGetAttribute(int* value, int attribute, Function* function) {
  switch (attribute) {
    case 0: *value = threads_per_block(); return OK;
    case 1: case 2: case 3: *value = 0; return OK;  // static shared, constant and local bytes
    case 4: *value = 32; return OK;                 // registers
    case 8: *value = function->dynamic_shared_limit; return OK;
    default: return NOT_SUPPORTED;
  }
}
API cuFuncSetAttribute(Function* function, int attribute, int value) {
  if (attribute == 9) return OK;  // the share of shared memory, which is a hint
  if (attribute != 8) return NOT_SUPPORTED;
  if (value < 0 || unsigned(value) > SHARED_BYTES_OPT_IN) return INVALID_VALUE;
  function->dynamic_shared_limit = value;
  return OK;
}

API cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Function* function, int threads,
                                                size_t shared) {
  bool fits = unsigned(threads) <= threads_per_block() && shared <= function->dynamic_shared_limit;
  *blocks = fits ? BLOCKS_EACH : 0;
  return OK;
}
API cuOccupancyMaxPotentialBlockSize(int* blocks, int* threads, Function*, void*, size_t, int limit) {
  *blocks = BLOCKS_AT_ONCE;
  *threads = limit > 0 && unsigned(limit) < threads_per_block() ? limit : threads_per_block();
  return OK;
}
