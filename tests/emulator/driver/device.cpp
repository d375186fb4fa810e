// The one device, its one context, and the names of errors.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "driver.h"

int fault = OK;

namespace {

char primary;
thread_local void* current = nullptr;
thread_local std::vector<void*> pushed;

int check_device(int device) { return device == 0 ? OK : INVALID_DEVICE; }

const char* name_of(int error) {
#define NAMED(ERROR) case ERROR: return "CUDA_ERROR_" #ERROR;
  switch (error) {
    case OK: return "CUDA_SUCCESS";
    NAMED(INVALID_VALUE) NAMED(OUT_OF_MEMORY) NAMED(INVALID_DEVICE) NAMED(INVALID_IMAGE)
    NAMED(INVALID_CONTEXT) NAMED(INVALID_HANDLE) NAMED(NOT_FOUND) NAMED(NOT_READY) NAMED(ASSERT)
    NAMED(LAUNCH_FAILED) NAMED(COOPERATIVE_LAUNCH_TOO_LARGE) NAMED(NOT_SUPPORTED)
    default: return "CUDA_ERROR_UNKNOWN";
  }
}

}  // namespace

unsigned threads_per_block() {
  static const char* chosen = getenv("WARPGRAIN_EMULATOR_THREADS");
  return chosen ? atoi(chosen) : 8;
}

int check_context() {
  TRY(__atomic_load_n(&fault, __ATOMIC_RELAXED));
  return current ? OK : INVALID_CONTEXT;
}

API cuInit(unsigned) { return OK; }
API cuDriverGetVersion(int* version) { *version = 13000; return OK; }
API cuGetErrorName(int error, const char** name) { *name = name_of(error); return OK; }
API cuGetErrorString(int error, const char** text) { return cuGetErrorName(error, text); }

API cuDeviceGetCount(int* count) { *count = 1; return OK; }
API cuDeviceGet(int* device, int ordinal) { *device = 0; return check_device(ordinal); }
API cuDeviceTotalMem_v2(size_t* bytes, int device) {
  *bytes = MEMORY_BYTES;
  return check_device(device);
}
API cuDeviceGetName(char* name, int length, int device) {
  snprintf(name, length, "warpgrain emulator (CPU threads, not a GPU)");
  return check_device(device);
}

// The numbers are those of CUdevice_attribute.
API cuDeviceGetAttribute(int* value, int attribute, int device) {
  switch (attribute) {
    case 1: case 2: case 3: *value = threads_per_block(); break;  // in a block, in x, in y
    case 39: *value = threads_per_block() * BLOCKS_EACH; break;
    case 106: *value = BLOCKS_EACH; break;
    case 4: *value = threads_per_block() < 64 ? threads_per_block() : 64; break;  // z
    case 5: *value = 0x7FFFFFFF; break;      // blocks in x
    case 6: case 7: *value = 0xFFFF; break;  // blocks in y and z
    case 8: *value = SHARED_BYTES; break;
    case 81: case 97: *value = SHARED_BYTES_OPT_IN; break;
    case 10: *value = 32; break;  // warp size
    case 16: *value = MULTIPROCESSORS; break;
    case 75: *value = 9; break;  // compute capability
    case 76: *value = 0; break;
    case 17: case 18: case 86: *value = 0; break;  // watchdog, integrated, host atomics
    // Mapped memory, concurrent kernels, unified addresses, cooperative launch, memory pools.
    case 19: case 31: case 41: case 95: case 115: *value = 1; break;
    default:
      fprintf(stderr, "warpgrain emulator: device attribute %d is not emulated\n", attribute);
      return NOT_SUPPORTED;
  }
  return check_device(device);
}

API cuDevicePrimaryCtxRetain(void** context, int device) {
  *context = &primary;
  return check_device(device);
}
API cuDevicePrimaryCtxRelease_v2(int device) { return check_device(device); }
API cuCtxGetCurrent(void** context) { *context = current; return OK; }
API cuCtxSetCurrent(void* context) {
  if (context && context != &primary) return INVALID_CONTEXT;
  current = context;
  return OK;
}
API cuCtxPushCurrent_v2(void* context) {
  pushed.push_back(current);
  return cuCtxSetCurrent(context);
}
API cuCtxPopCurrent_v2(void** context) {
  if (pushed.empty()) return INVALID_CONTEXT;
  if (context) *context = current;
  current = pushed.back();
  pushed.pop_back();
  return OK;
}
API cuCtxGetDevice(int* device) { *device = 0; return check_context(); }
API cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  if (least) *least = 0;
  if (greatest) *greatest = -5;
  return check_context();
}
API cuCtxSynchronize() {
  TRY(check_context());
  return drain_all();
}
