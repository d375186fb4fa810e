// Moving records in and out of a table, between launches. No turn runs meanwhile, so no lock is
// taken.

namespace wg::rt {

struct Job {
  u32* input;        // keys to select, or null for all records; records to place; or a new change list
  u32* output;       // the records selected, or null if they are not wanted
  u32* picked;       // counts them
  u32 kind, type, count, limit;
  u32 all_of, none_of;  // bits of `status` that a record must have, and must lack
  u32 clear;            // bits that it loses
  u32 removes;          // whether it is removed, unless it has messages on the host
  u64 first;            // of the `count` keys, records or entries of the change list to select from
};

__device__ void copy_record_from(u32 word, u32 type, u32* to, const u32* from) {
  ROLLED for (u32 i = word / 2; i < GRAINS[type].stride / 8; i++) {
    reinterpret_cast<u64*>(to)[i] = reinterpret_cast<const u64*>(from)[i];
  }
}

// The entry of the index that holds `grain`, or else the first empty one, which then gets it.
__device__ u32* entry_of(const Launch& launch, u32 type, u32 grain) {
  const GrainTable& table = launch.grains[type];
  const u64 hash = hash_key(launch, {key_of(record_of(launch, type, grain)), GRAINS[type].key_words});
  const u32 own = (u32(hash) & ~table.mask) | (grain + 1);
  ROLLED for (u32 at = hash >> 32;; at++) {
    const u32 found = swap_if_relaxed(table.index + (at & table.mask), 0, own);
    if (found == 0 || found == own) return table.index + (at & table.mask);
  }
}

__device__ void pick_record(const Launch& launch, const Job& job, u32 number) {
  const u32 type = job.type;
  const u32* key = job.input + u64(number) * GRAINS[type].key_words;
  const bool listed = job.kind == SELECT_LISTED;
  const u32 grain = listed      ? launch.control->changes[type].grains[number]
                    : job.input ? find_grain(launch, type, key, false)
                                : number;
  if (grain == NONE) return;
  Record* record = record_of(launch, type, grain);
  // Of the threads that have the same listed grain, only one finds it DIRTY.
  const u32 status = listed ? and_relaxed(&record->status, ~DIRTY) : record->status;
  const u32 wanted = LIVE | job.all_of;
  if ((status & wanted) != wanted || status & job.none_of) return;
  const u32 place = add_relaxed(job.picked, 1);
  if (place >= job.limit) return;
  if (job.output) {
    u32* copy = job.output + u64(place) * (GRAINS[type].stride / 4);
    copy_record_from(2, type, copy, &record->lock);
    *reinterpret_cast<Record*>(copy) = {0, status};
  }
  if (listed) return;
  const bool removes = job.removes && status < ONE_STASHED;
  if (removes) store_relaxed(entry_of(launch, type, grain), REMOVED);
  if (removes || status & job.clear) record->status = removes ? 0 : status & ~job.clear;
}

// The host has made room, and gives no key twice.
__device__ void place_record(const Launch& launch, const Job& job, u32 number) {
  const u32* from = job.input + u64(number) * (GRAINS[job.type].stride / 4);
  const u32 grain = find_grain(launch, job.type, from + 2, true);
  if (grain == NONE) return;
  Record* record = record_of(launch, job.type, grain);
  copy_record_from(2 + GRAINS[job.type].key_words + 1, job.type, &record->lock, from);
  const u32 before = record->status;
  record->status = (before & ~(DIRTY | FRESH | GONE)) + from[1];
  note_change(launch, job.type, grain, before, record->status);
  note_if_active(launch, job.type, grain);
}

// Each ring's head and tail; each table's count, which this brings within its capacity; and the
// count of each change list.
__device__ void survey(const Launch& launch, u32* output, u32 i) {
  static_assert(MAX_LANES <= MAX_GRAIN_TYPES);
  Control& control = *launch.control;
  if (i < MAX_LANES) {
    output[2 * i] = u32(control.rings[i].cursors.claims);
    output[2 * i + 1] = control.rings[i].tail;
  }
  u32* counts = output + 2 * MAX_LANES;
  counts[i] = control.grains[i] = smaller(control.grains[i], launch.grains[i].capacity);
  counts[MAX_GRAIN_TYPES + i] = control.changes[i].count < NONE ? control.changes[i].count : NONE;
}

}  // namespace wg::rt

extern "C" __global__ void warpgrain_maintain(const __grid_constant__ wg::rt::Launch launch,
                                              const __grid_constant__ wg::rt::Job job) {
  using namespace wg::rt;
  const u32 first = blockIdx.x * blockDim.x + threadIdx.x;
  if (first == 0 && job.kind == START_LIST) launch.control->changes[job.type] = {0, job.input, job.limit};
  if (first == 0 && job.kind == REINDEX) launch.control->grains[job.type] = job.count;
  ROLLED for (u32 number = first; number < job.count; number += gridDim.x * blockDim.x) {
    if (job.kind == SURVEY) survey(launch, job.output, number);
    if (job.kind == SELECT || job.kind == SELECT_LISTED) pick_record(launch, job, job.first + number);
    if (job.kind == PLACE) place_record(launch, job, number);
    if (job.kind == REINDEX && record_of(launch, job.type, number)->status & LIVE) {
      entry_of(launch, job.type, number);
      note_if_active(launch, job.type, number);
    }
  }
}
