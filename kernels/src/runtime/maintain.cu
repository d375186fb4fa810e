// Moving records in and out of a table, between launches. No turn runs meanwhile, so no lock is
// taken.

namespace wg::rt {

struct Job {
  u32* input;        // keys to select, or null for all records; records to place; or a new change list
  GrainTable output;  // for the records selected, unless its `records` are null; or for a survey
  u32* picked;       // counts them
  u32 kind, type, count, limit;
  u32 all_of, none_of;  // bits of `status` that a record must have, and must lack
  u32 clear;            // bits that it loses
  u32 removes;          // whether it is removed, unless it has messages on the host
  u64 first;            // of the `count` keys, records or entries of the change list to select from
};

__device__ void copy_record(u32 type, const GrainTable& to, u32 place, const GrainTable& from, u32 grain, u32 status) {
  *record_in(to, type, place) = {0, status};
  copy_pairs(key_of(record_in(to, type, place)), key_of(record_in(from, type, grain)), GRAINS[type].state_at - sizeof(Record));
  copy_pairs(state_in(to, type, place), state_in(from, type, grain), state_bytes(type));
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
  if (job.output.records) copy_record(type, job.output, place, launch.grains[type], grain, status);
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
  copy_pairs(state_in(launch.grains[job.type], job.type, grain), from + GRAINS[job.type].state_at / 4, state_bytes(job.type));
  const u32 before = record->status;
  record->status = (before & ~(DIRTY | FRESH | GONE)) + from[1];
  note_change(launch, job.type, grain, before, record->status);
  note_if_active(launch, job.type, grain);
}

// Compares one of `count` pairs of grains, which `first` chooses anew each time. If the one with a far state has been
// visited much more than the one with a near state, they change slots.
__device__ void balance(const Launch& launch, const Job& job, u32 number) {
  const GrainTable& table = launch.grains[job.type];
  const u32 used = smaller(launch.control->grains[job.type], table.capacity);
  if (used <= table.near || number >= used / 2) return;
  // The pairs lie on both sides of one place, further and further from it, so no two share a grain.
  const u32 middle = u32(job.first) % used, distance = (u32(job.first >> 32) % (used / 2) + number) % (used / 2);
  const u32 grains[] = {(middle + distance) % used, (middle + used - 1 - distance) % used};
  Page *one = &page_of(table, job.type, grains[0]), *other = &page_of(table, job.type, grains[1]);
  const u32 slot = grains[0] ^ one->slot, other_slot = grains[1] ^ other->slot;
  const u32 visits = one->visits, other_visits = other->visits;
  if (visits) one->visits = visits / 2;
  if (other_visits) other->visits = other_visits / 2;
  if ((slot < table.near) == (other_slot < table.near)) return;
  const u32 near = slot < table.near ? visits : other_visits, far = slot < table.near ? other_visits : visits;
  if (far / 2 <= near + 1) return;
  u64 *state = reinterpret_cast<u64*>(slot_at(table, job.type, slot));
  u64 *other_state = reinterpret_cast<u64*>(slot_at(table, job.type, other_slot));
  ROLLED for (u32 i = 0; i < state_bytes(job.type) / 8; i++) {
    const u64 pair = state[i];
    state[i] = other_state[i], other_state[i] = pair;
  }
  one->slot = grains[0] ^ other_slot, other->slot = grains[1] ^ slot;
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
    if (job.kind == SURVEY) survey(launch, reinterpret_cast<u32*>(job.output.records), number);
    if (job.kind == SELECT || job.kind == SELECT_LISTED) pick_record(launch, job, job.first + number);
    if (job.kind == PLACE) place_record(launch, job, number);
    if (job.kind == BALANCE) balance(launch, job, number);
    if (job.kind == COPY) {
      copy_record(job.type, job.output, number, launch.grains[job.type], number, record_of(launch, job.type, number)->status);
    }
    if (job.kind == REINDEX && record_of(launch, job.type, number)->status & LIVE) {
      entry_of(launch, job.type, number);
      note_if_active(launch, job.type, number);
    }
  }
}
