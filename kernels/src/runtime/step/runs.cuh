// Finding each receiver's envelopes among the sorted pairs, and merging their runs.
//
// A run is adjacent envelopes of one receiver and one method that combines, or all replies of a total. It is merged
// into its first envelope as `merge_run` does it: a phase for each level of the tree, and a thread for each group.

namespace wg::rt {

struct Runs {
  const Launch& launch;
  const Pair* all = pairs(launch, plan().side);
  u32 end = plan().first + plan().count;

  __device__ u32 method_at(u32 at) const {
    return plan().only_method != NONE ? plan().only_method : pool_in_hand(launch)[all[at].value].method;
  }

  __device__ bool is_hole(u32 at) const {
    return plan().pool != OFFERS && all[at].key == stepping(launch).firsts[GRAIN_TYPES];
  }

  __device__ bool starts_receiver(u32 at) const { return at == plan().first || at == end || all[at].key != all[at - 1].key; }

  __device__ bool starts_run(u32 at) const {
    if (starts_receiver(at) || is_hole(at)) return true;
    return plan().only_method == NONE && (method_at(at) != method_at(at - 1) || !METHODS[method_at(at)].combines);
  }
};

// Notes where the last run of a stripe starts.
__device__ __forceinline__ void find_runs(const Launch& launch, Stripe stripe) {
  const Runs runs{launch};
  u32 last = 0;
  ROLLED for (u32 end = stripe.end; end > stripe.first && !last; end -= smaller(end - stripe.first, THREADS)) {
    const u32 at = plan().first + end - 1 - threadIdx.x;
    last = join_block(threadIdx.x < end - stripe.first && runs.starts_run(at) ? at : 0, Largest{});
  }
  if (is_leader()) stepping(launch).of_stripes[stripe.number] = last;
}

// Lists the receivers and the first level's groups, and notes where each run ends. A thread has adjacent pairs.
__device__ __forceinline__ void group(const Launch& launch, Stripe stripe) {
  constexpr u32 EACH = 8;
  const Runs runs{launch};
  const bool merges = MERGES && plan().merges;
  u32 latest = merges ? join_earlier(launch, stripe, Largest{}) : 0;
  ROLLED for (u32 tile = stripe.first; tile < stripe.end; tile += THREADS * EACH) {
    const u32 item = tile + threadIdx.x * EACH, first = plan().first + item;
    const u32 count = item < stripe.end ? smaller(EACH, stripe.end - item) : 0;
    // A bit for each of its pairs. `starts` has one for the next pair too.
    u32 receivers = 0, starts = 0, groups = 0;
#pragma unroll
    for (u32 i = 0; i <= EACH; i++) {
      if (i < count && plan().pool != OFFERS) {
        receivers |= u32(runs.starts_receiver(first + i) && !runs.is_hole(first + i)) << i;
      }
      if (merges && count && i <= count) starts |= u32(runs.starts_run(first + i)) << i;
    }
    u32 before = 0;
    if (merges) {
      u32 total;
      const u32 own = starts & ((1u << count) - 1);
      step_block().staged[threadIdx.x].key = scan_block(step_block().for_scans, own ? first + 31 - __clz(own) : 0,
          total, Largest{});
      __syncthreads();
      before = larger(latest, threadIdx.x ? step_block().staged[threadIdx.x - 1].key : 0);
      latest = larger(latest, total);
    }
    const auto start_of = [&](u32 i) {
      return starts & ((2u << i) - 1) ? first + 31 - __clz(starts & ((2u << i) - 1)) : before;
    };
    for (u32 i = 0; merges && i < count; i++) {
      if (starts >> i & 2) run_ends(launch)[start_of(i)] = first + i + 1;
      else groups |= u32((first + i - start_of(i)) % MERGED_AT_ONCE == 0) << i;
    }

    u32 total;
    const u32 own = __popc(groups) << 16 | __popc(receivers);
    const u32 places = scan_block(step_block().for_scans, own, total, Sum{}) - own;
    u32* taken = step_block().starts;
    if (threadIdx.x == 0 && total & 0xFFFF) taken[0] = add_relaxed(&tallies(launch).receivers, total & 0xFFFF);
    if (is_leader() && total >> 16) taken[1] = add_relaxed(&tallies(launch).merge_groups, total >> 16);
    __syncthreads();
    ROLLED for (u32 at = places & 0xFFFF; receivers; receivers &= receivers - 1) {
      receiver_starts(launch)[taken[0] + at++] = first + __ffs(receivers) - 1;
    }
    ROLLED for (u32 at = places >> 16; groups; groups &= groups - 1) {
      merge_groups(launch, 0)[taken[1] + at++] = {first + __ffs(groups) - 1, start_of(__ffs(groups) - 1)};
    }
  }
}

// The type of the receiver that a pair's key names.
__device__ __forceinline__ u32 type_of_receiver(const Launch& launch, u32 key) {
  u32 type = 0;
  ROLLED while (type + 1 < GRAIN_TYPES && key >= stepping(launch).firsts[type + 1]) type++;
  return type;
}

// A message that cannot be merged fails, and one such reply spoils its total.
__device__ __noinline__ void fail_merge(const Launch& launch, u32 at, u32 verdict) {
  call_host(launch, AFTER_STEP);
  if (plan().pool == OFFERS) return void(max_relaxed(&tallies(launch).failure, verdict));
  Envelope& envelope = pool_in_hand(launch)[at];
  const MethodShape method = METHODS[envelope.method];
  const Words key{key_of(record_of(launch, method.type, envelope.receiver)), key_words_of(method.type)};
  report(launch, {FAILED, plan().order.generation, plan().flags, envelope.method, verdict, {}}, key,
         {envelope.words(), method.argument_words});
}

template <class Merge>
__device__ __forceinline__ void merge_group(const Launch& launch, const Pair* all, u32 count) {
  // So many small values are fetched at once.
  constexpr u32 AHEAD = Merge::WORDS <= 2 ? 5 : 1;
  const Envelopes pool = pool_in_hand(launch);
  const u32 stride = plan().merge_stride;
  u32 sum[Merge::WORDS];
  copy_words<Merge::WORDS>(sum, pool[all[0].value].words());
  ROLLED for (u32 next = 1; next < count; next += AHEAD) {
    u32 places[AHEAD], others[AHEAD][Merge::WORDS];
#pragma unroll
    for (u32 i = 0; i < AHEAD; i++) places[i] = all[u64(smaller(next + i, count - 1)) * stride].value;
#pragma unroll
    for (u32 i = 0; i < AHEAD; i++) copy_words<Merge::WORDS>(others[i], pool[places[i]].words());
#pragma unroll
    for (u32 i = 0; i < AHEAD; i++) {
      if (const u32 verdict = next + i < count ? Merge::run(sum, others[i]) : 0) fail_merge(launch, places[i], verdict);
    }
  }
  copy_words<Merge::WORDS>(pool[all[0].value].words(), sum);
}

template <class... Merge>
__device__ __forceinline__ void merge_group(List<Merge...>, [[maybe_unused]] u32 method,
    [[maybe_unused]] const Launch& launch,
                                            [[maybe_unused]] const Pair* all, [[maybe_unused]] u32 count) {
  (void)((method == Merge::METHOD && (merge_group<Merge>(launch, all, count), true)) || ...);
}

// Merges one level's groups, and lists those of the next.
__device__ __forceinline__ void merge_level(const Launch& launch, Stripe stripe) {
  const Runs runs{launch};
  const u64 span = u64(plan().merge_stride) * MERGED_AT_ONCE;
  stripe.each([&](u32 item) {
    const Pair group = merge_groups(launch, plan().merge_side)[item];
    const u32 left = run_ends(launch)[group.key] - group.value;
    const u32 count = smaller((left - 1) / plan().merge_stride + 1, MERGED_AT_ONCE);
    merge_group(Merges{}, runs.method_at(group.value), launch, runs.all + group.value, count);
    if (left > span && ((group.value - group.key) & (span * MERGED_AT_ONCE - 1)) == 0) {
      merge_groups(launch, !plan().merge_side)[add_together(&tallies(launch).merge_groups, 1)] = group;
    }
  });
}

}  // namespace wg::rt
