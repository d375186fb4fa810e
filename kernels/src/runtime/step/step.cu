// The step kernel. It runs between two launches of the resident kernel, for a time slice at most.

namespace wg::rt {

__device__ __forceinline__ void copy_plan(Plan& to, const Plan& from) {
  ROLLED for (u32 at = 8 * threadIdx.x; at < sizeof(Plan); at += 8 * THREADS) {
    u64 word;
    memcpy(&word, __builtin_assume_aligned(reinterpret_cast<const char*>(&from) + at, 8), 8);
    memcpy(__builtin_assume_aligned(reinterpret_cast<char*>(&to) + at, 8), &word, 8);
  }
  __syncthreads();
}

__device__ __forceinline__ u32 stripes_of_phase() { return (plan().items - 1) / plan().stripe + 1; }

// Plans the next phase, after following an `order` if there is one, and opens it. The whole block calls this.
__device__ __noinline__ void open_next_phase(const Launch& launch, const StepOrder* order) {
  Stepping& shared = stepping(launch);
  const bool resumes = order && order->kind == ORDER_RESUME && plan().phase != Phase::NONE;
  __syncthreads();
  if (is_leader()) {
    Planner planner(launch);
    if (order) planner.obey(*order);
    if (!resumes) planner.advance();
  }
  __syncthreads();
  copy_plan(shared.plan, plan());
  if (!is_leader() || resumes) return;
  store_relaxed(&shared.done, 0);
  if (plan().phase == Phase::NONE) return store_relaxed(&shared.halted, launch.number);
  store_release(&shared.open, u64(stripes_of_phase()) << 32 | (plan().phase == Phase::TURNS ? MAY_LEAVE : 0));
}

// The first block to come follows the order, and the others wait for that.
__device__ __forceinline__ void begin_launch(const Launch& launch, const StepOrder& order) {
  Stepping& shared = stepping(launch);
  begin_block(launch);
  if (__syncthreads_or(is_leader() && swap_relaxed(&shared.arrived, launch.number) != launch.number)) {
    if (is_leader()) {
      wg::Turn::set_clock(launch, launch.now);
      shared.leave_at = nanos() + launch.step_nanos;
      if (order.kind == ORDER_SWEEP) store_relaxed(&shared.open, 0ull);
    }
    copy_plan(plan(), shared.plan);
    open_next_phase(launch, &order);
    if (is_leader()) store_release(&shared.started, launch.number);
  }
  if (!is_leader()) return;
  wait_until(launch, [&] { return load_acquire(&shared.started) == launch.number; });
  block().overdue_at = shared.leave_at;
}

// For the leader thread. Returns NONE when the block is to leave.
__device__ __forceinline__ u32 claim_stripe(const Launch& launch) {
  Stepping& shared = stepping(launch);
  const auto has_more = [](u64 open) { return u32(open) < u32((open & ~MAY_LEAVE) >> 32); };
  ROLLED for (Patience patience; patience.lasts(launch);) {
    const u32 halted = load_relaxed(&shared.halted);
    const u64 open = load_relaxed(&shared.open);
    if (halted == launch.number || (open & MAY_LEAVE && nanos() > block().overdue_at)) break;
    if (!has_more(open)) pause(blockIdx.x < 128 ? 50 : 1000);
    else if (const u64 claimed = add_acquire(&shared.open, 1ull); has_more(claimed)) return claimed;
  }
  return NONE;
}

__device__ __forceinline__ void run_stripe(const Launch& launch, Stripe stripe) {
  const Phase phase = plan().phase;
  if (phase == Phase::TURNS) return take_step_turns(launch, stripe);
  if (phase == Phase::LIST_GRAINS) return list_grains(launch, stripe);
  if constexpr (SENDS) {
    if (phase == Phase::FIND_KEYS) find_keys(launch, stripe);
    if (phase == Phase::RANK) rank_few(launch, stripe);
    if (phase == Phase::COUNT) count_digits(launch, stripe);
    if (phase == Phase::ADD_COUNTS) add_counts(launch, stripe);
    if (phase == Phase::SCATTER) scatter(launch, stripe);
    if (phase == Phase::SUM_POSTS) sum_posts(launch, stripe);
    if (phase == Phase::UNPACK) unpack(launch, stripe);
    if (phase == Phase::SPILL) spill_posts(launch, stripe);
    if (phase == Phase::GROUP) group(launch, stripe);
  }
  if constexpr (MERGES) {
    if (phase == Phase::FIND_RUNS) find_runs(launch, stripe);
    if (phase == Phase::MERGE) merge_level(launch, stripe);
  }
  if constexpr (BOARD_COUNT > 0) {
    if (phase == Phase::LIST_OFFERERS) list_offerers(launch, stripe);
    if (phase == Phase::BOUND) bound_offers(launch, stripe);
    if (phase == Phase::FILL) fill_board(launch, stripe);
  }
}

}  // namespace wg::rt

extern "C" __global__ void __launch_bounds__(256, wg::rt::STEP_BLOCKS)
    warpgrain_step(const __grid_constant__ wg::rt::Launch launch, const __grid_constant__ wg::rt::StepOrder order) {
  using namespace wg::rt;
  if (!has_block_memory()) return store_host(&launch.signals->broken, 1);
  begin_launch(launch, order);
  for (;;) {
    if (is_leader()) step_block().stripe = claim_stripe(launch);
    __syncthreads();
    const u32 number = step_block().stripe;
    if (number == NONE) break;
    copy_plan(plan(), stepping(launch).plan);
    const u32 first = number * plan().stripe;
    run_stripe(launch, {number, first, first + smaller(plan().stripe, plan().items - first)});
    __syncthreads();
    if (__syncthreads_or(is_leader() && add_both_ways(&stepping(launch).done, 1) + 1 == stripes_of_phase())) {
      open_next_phase(launch, nullptr);
    }
  }
  end_block(launch);
}
