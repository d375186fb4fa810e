// Where a grain's record and its state lie.
//
// A record is its lock, its status, its key and its state. A table with more grains than the device has room for is
// *paged*: each record then has a `Page` in the place of its state, and the states lie in slots. The first slots are in
// device memory and the others in the host's, where turns reach them across the link. Locks and keys stay on the
// device, so the host takes no part in a turn. `balance` in maintain.cu gives the near slots to the busiest grains.

namespace wg::rt {

struct Page {
  u32 slot;    // XOR the grain's number, so that a new grain has its own
  u32 visits;  // halved from time to time
};

__device__ __forceinline__ u32 record_bytes(const GrainTable& table, u32 type) {
  return table.near ? GRAINS[type].state_at + sizeof(Page) : GRAINS[type].stride;
}

__device__ __forceinline__ Record* record_in(const GrainTable& table, u32 type, u32 grain) {
  return in_device_memory<Record>(table.records + u64(grain) * record_bytes(table, type));
}

__device__ __forceinline__ Record* record_of(const Launch& launch, u32 type, u32 grain) {
  return record_in(launch.grains[type], type, grain);
}

__device__ __forceinline__ u32* key_of(Record* record) {
  return reinterpret_cast<u32*>(record + 1);
}

__device__ __forceinline__ Page& page_of(const GrainTable& table, u32 type, u32 grain) {
  return *reinterpret_cast<Page*>(reinterpret_cast<char*>(record_in(table, type, grain)) + GRAINS[type].state_at);
}

// What follows the records: the address of the far slots in 16 bytes, the state of a new grain, and the near slots.
__device__ __forceinline__ char* tail_of(const GrainTable& table, u32 type) {
  return table.records + (u64(table.capacity) * record_bytes(table, type) + 15) / 16 * 16;
}

__device__ __forceinline__ const char* new_state_of(const GrainTable& table, u32 type) { return tail_of(table, type) + 16; }

// With its padding.
__device__ __forceinline__ u32 state_bytes(u32 type) { return GRAINS[type].stride - GRAINS[type].state_at; }

__device__ __forceinline__ char* slot_at(const GrainTable& table, u32 type, u32 slot) {
  char* tail = tail_of(table, type);
  if (slot < table.near) return tail + 16 + u64(slot + 1) * state_bytes(type);
  return *reinterpret_cast<char**>(tail) + u64(slot - table.near) * state_bytes(type);
}

__device__ __forceinline__ char* state_in(const GrainTable& table, u32 type, u32 grain) {
  if (table.near) return in_device_memory<char>(slot_at(table, type, grain ^ page_of(table, type, grain).slot));
  return reinterpret_cast<char*>(record_in(table, type, grain)) + GRAINS[type].state_at;
}

// The same for the thread that has the grain's lock, and is about to run its turns.
__device__ __forceinline__ char* visit_state(const Launch& launch, u32 type, u32 grain) {
  const GrainTable& table = launch.grains[type];
  if (table.near) page_of(table, type, grain).visits++;
  return state_in(table, type, grain);
}

__device__ __forceinline__ void copy_pairs(void* to, const void* from, u32 bytes) {
  ROLLED for (u32 i = 0; i < bytes / 8; i++) static_cast<u64*>(to)[i] = static_cast<const u64*>(from)[i];
}

}  // namespace wg::rt
