// Device and pinned memory. Both are mappings of the host's, full of garbage when fresh, with a
// guard page behind them, and gone once freed: a kernel that strays is likely to crash the test.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include "driver.h"

namespace {

enum Kind { DEVICE, PINNED };

struct Allocation {
  Kind kind;
  size_t bytes;
  char* mapping;
  size_t mapped;
};

std::mutex mutex;
auto& allocations = *new std::map<char*, Allocation>;
size_t device_bytes = 0;

size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

int allocate(char** address, size_t bytes, Kind kind) {
  if (bytes == 0) return INVALID_VALUE;
  size_t page = getpagesize(), usable = round_up(bytes, page);
  char* mapping;
  {
    std::lock_guard lock(mutex);
    if (kind == DEVICE && bytes > MEMORY_BYTES - device_bytes) return OUT_OF_MEMORY;
    mapping = static_cast<char*>(
        mmap(nullptr, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    if (mapping == MAP_FAILED) return OUT_OF_MEMORY;
    mprotect(mapping + usable, page, PROT_NONE);
    *address = mapping + usable - round_up(bytes, 256);
    allocations[*address] = {kind, bytes, mapping, usable + page};
    if (kind == DEVICE) device_bytes += bytes;
  }
  auto* words = reinterpret_cast<uint64_t*>(mapping);
  for (size_t i = 0; i < usable / 8; i++) words[i] = (i + 1) * 0x9E3779B97F4A7C15;
  return OK;
}

// Takes an allocation off the books. Its mapping stays until `unmap`.
int forget(char* address, Kind kind, Allocation& allocation) {
  std::lock_guard lock(mutex);
  auto found = allocations.find(address);
  if (found == allocations.end() || found->second.kind != kind) return INVALID_VALUE;
  allocation = found->second;
  allocations.erase(found);
  if (kind == DEVICE) device_bytes -= allocation.bytes;
  return OK;
}

void unmap(const Allocation& allocation) { munmap(allocation.mapping, allocation.mapped); }

// As on a GPU, this waits for every running kernel.
int free_now(char* address, Kind kind) {
  TRY(check_context());
  TRY(drain_all());
  Allocation allocation;
  TRY(forget(address, kind, allocation));
  unmap(allocation);
  return OK;
}

// Whether the range lies within one allocation.
bool allocated(const char* address, size_t bytes) {
  std::lock_guard lock(mutex);
  auto after = allocations.upper_bound(const_cast<char*>(address));
  if (after == allocations.begin()) return false;
  auto& [start, allocation] = *std::prev(after);
  size_t offset = address - start;
  return offset <= allocation.bytes && bytes <= allocation.bytes - offset;
}

template <class T> int fill(char* to, T value, size_t count, StreamHandle stream) {
  if (count && !allocated(to, count * sizeof(T))) return INVALID_VALUE;
  return enqueue(stream, [=] { std::fill_n(reinterpret_cast<T*>(to), count, value); });
}

int then_drain(int error) { return error ? error : drain(nullptr); }

}  // namespace

API cuMemGetInfo_v2(size_t* available, size_t* total) {
  std::lock_guard lock(mutex);
  *available = MEMORY_BYTES - device_bytes;
  *total = MEMORY_BYTES;
  return check_context();
}

API cuMemAlloc_v2(char** address, size_t bytes) {
  TRY(check_context());
  return allocate(address, bytes, DEVICE);
}
API cuMemFree_v2(char* address) { return free_now(address, DEVICE); }
API cuMemAllocAsync(char** address, size_t bytes, StreamHandle) {
  *address = nullptr;
  return bytes ? cuMemAlloc_v2(address, bytes) : OK;
}
API cuMemFreeAsync(char* address, StreamHandle stream) {
  if (!address) return OK;
  Allocation allocation;
  TRY(forget(address, DEVICE, allocation));
  return enqueue(stream, [=] { unmap(allocation); });
}

// A pool keeps nothing here, so there is nothing to set or trim.
API cuDeviceGetDefaultMemPool(void** pool, int) { *pool = &allocations; return OK; }
API cuMemPoolCreate(void** pool, const void*) { return cuDeviceGetDefaultMemPool(pool, 0); }
API cuMemPoolDestroy(void*) { return OK; }
API cuMemPoolSetAttribute(void*, int, void*) { return OK; }
API cuMemPoolTrimTo(void*, size_t) { return OK; }
API cuMemAllocFromPoolAsync(char** address, size_t bytes, void*, StreamHandle stream) {
  return cuMemAllocAsync(address, bytes, stream);
}

API cuMemHostAlloc(char** address, size_t bytes, unsigned) {
  TRY(check_context());
  return allocate(address, bytes, PINNED);
}
API cuMemAllocHost_v2(char** address, size_t bytes) { return cuMemHostAlloc(address, bytes, 0); }
API cuMemFreeHost(char* address) { return free_now(address, PINNED); }
API cuMemHostGetDevicePointer_v2(char** device, char* host, unsigned) {
  *device = host;
  return allocated(host, 1) ? check_context() : INVALID_VALUE;
}

API cuMemcpyDtoDAsync_v2(char* to, const char* from, size_t bytes, StreamHandle stream) {
  if (bytes && !(allocated(to, bytes) && allocated(from, bytes))) return INVALID_VALUE;
  return enqueue(stream, [=] { std::memmove(to, from, bytes); });
}
// Memory that is not pinned is read or written before the call returns.
API cuMemcpyHtoDAsync_v2(char* to, const char* from, size_t bytes, StreamHandle stream) {
  if (!bytes || allocated(from, bytes)) return cuMemcpyDtoDAsync_v2(to, from, bytes, stream);
  if (!allocated(to, bytes)) return INVALID_VALUE;
  return enqueue(stream, [=, staged = std::vector<char>(from, from + bytes)] {
    std::memcpy(to, staged.data(), bytes);
  });
}
API cuMemcpyDtoHAsync_v2(char* to, const char* from, size_t bytes, StreamHandle stream) {
  if (!bytes || allocated(to, bytes)) return cuMemcpyDtoDAsync_v2(to, from, bytes, stream);
  if (!allocated(from, bytes)) return INVALID_VALUE;
  TRY(enqueue(stream, [=] { std::memcpy(to, from, bytes); }));
  return drain(stream);
}
API cuMemcpyAsync(char* to, const char* from, size_t bytes, StreamHandle stream) {
  return allocated(to, bytes) ? cuMemcpyHtoDAsync_v2(to, from, bytes, stream)
                              : cuMemcpyDtoHAsync_v2(to, from, bytes, stream);
}
API cuMemcpyHtoD_v2(char* to, const char* from, size_t bytes) {
  return then_drain(cuMemcpyHtoDAsync_v2(to, from, bytes, nullptr));
}
API cuMemcpyDtoH_v2(char* to, const char* from, size_t bytes) {
  return then_drain(cuMemcpyDtoHAsync_v2(to, from, bytes, nullptr));
}

API cuMemsetD8Async(char* to, uint8_t value, size_t count, StreamHandle stream) {
  return fill(to, value, count, stream);
}
API cuMemsetD32Async(char* to, uint32_t value, size_t count, StreamHandle stream) {
  return fill(to, value, count, stream);
}
API cuMemsetD8_v2(char* to, uint8_t value, size_t count) { return fill(to, value, count, nullptr); }
