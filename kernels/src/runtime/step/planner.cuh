// What comes after each phase. One thread decides that, while no other has work.
//
// A step is a sweep, a round for as long as there are envelopes, and the publishing of its offers. The kernel goes on
// to the next step by itself. If a turn has left anything to the host, it halts after each round of that step instead,
// and the host orders the next.

namespace wg::rt {

class Planner {
 public:
  __device__ explicit Planner(const Launch& launch) : launch(launch), p(plan()), control(*launch.control) {}

  // Follows the host's order.
  __device__ void obey(const StepOrder& order) {
    if (order.kind == ORDER_SWEEP) {
      p = {order, 0, stepping(launch).leave_at, Stage::BEGIN_STEP};
      tallies(launch) = {};
      control.attention = 0;
      for (u32 pool = 0; pool <= OFFERS; pool++) control.pools[pool] = {};
    }
    p.order.flags |= order.flags & (LAST_ROUND | BY_HOST);
    if (order.kind == ORDER_COUNT) p.stage = Stage::END_ROUND;
    if (order.kind == ORDER_DELIVER) p.stage = Stage::BEGIN_ROUND;
    if (order.kind == ORDER_SPILL) p.stage = Stage::SPILL;
    if (order.kind == ORDER_PUBLISH) p.stage = Stage::PUBLISH;
  }

  // Sets the next phase, or else halts.
  __device__ void advance() {
    p.phase = Phase::NONE;
    // No other kernel may see half a board, or the marks of a list that is half made.
    bool goes_on = p.pool == OFFERS || p.stage == Stage::LIST || nanos() <= stepping(launch).leave_at;
    ROLLED while (goes_on && p.phase == Phase::NONE) {
      goes_on = p.stage < Stage::SORT_WORD    ? plan_turns()
                : p.stage < Stage::SUM_POSTS ? plan_sort()
                : p.stage < Stage::PUBLISH   ? plan_round()
                                             : plan_boards();
    }
  }

 private:
  // Each of these does one stage, and returns false to halt.

  __device__ bool plan_turns() {
    const u32 type = type_of(p.order.method);
    switch (p.stage) {
      case Stage::BEGIN_STEP: {
        p.grains = grain_count(type);
        p.board = space_in_order();
        p.is_listed = rests(type) || DELETES || p.board != NONE;
        if (p.is_listed && !has_room(SCRATCH, 4ull * p.grains)) return false;
        if (!has_room(REPLIES, 4ull * p.grains * reply_entry_words())) return false;
        const u64 number = p.order.number + p.steps;
        if (p.order.mode & NUMBERED) memcpy(stepping(launch).argument, &number, 8);
        if (MAKES_KEYS) {
          const KeySeed seed = KeySeed{p.order.seed[0], p.order.seed[1]}.with(number);
          control.step_seed[0] = seed.low, control.step_seed[1] = seed.high, control.step_serial++;
        }
        p.attended = p.order.mode & ATTENDED;
        p.flags = p.order.flags | SWEPT | (METHODS[p.order.method].total != NO_BOARD ? GATHER : 0);
        const u32 offerers = p.board != NONE ? head_of(launch, p.board)->count : 0;
        return run(Phase::LIST_OFFERERS, offerers, Stage::LIST);
      }
      case Stage::LIST:
        return run(Phase::LIST_GRAINS, p.is_listed ? (p.grains + 31) / 32 : 0, Stage::SWEEP);
      case Stage::SWEEP:
        if (p.is_listed) p.grains = load_relaxed(&tallies(launch).listed);
        tallies(launch).listed = 0;
        return run(Phase::TURNS, p.grains, Stage::SWEPT);
      case Stage::SWEPT: {
        const u32 visited = take(tallies(launch).visited);
        if (!visited && p.order.mode & ENDS_AT_REST && !p.attended) return halt(HALT_AT_REST);
        p.visited = visited;
        store_host(&launch.signals->step.replies, p.grains);
        store_host(&launch.signals->step.is_listed, p.is_listed);
        return go(Stage::END_ROUND);
      }
      case Stage::END_ROUND:
        p.attended |= load_relaxed(&control.attention) & AFTER_ROUND;
        p.envelopes = load_relaxed(&control.pools[pool_of(p.flags)].envelopes);
        if (p.attended) return halt(HALT_AFTER_ROUND);
        return go(p.envelopes ? Stage::BEGIN_ROUND : Stage::PUBLISH);
      case Stage::BEGIN_ROUND:
        if (!take_pool(pool_of(p.flags))) return false;
        p.flags = p.order.flags | (p.pool ? 0 : ODD);
        ROLLED for (u32 each = 0, sum = 0; each <= GRAIN_TYPES; each++) {
          stepping(launch).firsts[each] = sum;
          sum += each < GRAIN_TYPES ? grain_count(each) : 0;
        }
        return p.posts ? sort(By::SENDER, Stage::SUM_POSTS) : go(Stage::END_ROUND);
      case Stage::SPILL:
        p.pool = pool_of(p.flags);
        return run(Phase::SPILL, load_relaxed(&control.pools[p.pool].posts), Stage::SPILLED);
      default:
        control.pools[p.pool] = {};
        return go(Stage::END_ROUND);
    }
  }

  __device__ bool plan_sort() {
    switch (p.stage) {
      case Stage::SORT_WORD:
        return run(Phase::FIND_KEYS, p.count, Stage::SORT_BITS);
      case Stage::SORT_BITS:
        p.is_last_word = !take(tallies(launch).differs_later);
        return sort_bits(take(tallies(launch).differing));
      case Stage::SORT_DIGIT:
        return run(Phase::COUNT, p.count, Stage::COUNTED, sort_stripe());
      case Stage::COUNTED:
        return run(Phase::ADD_COUNTS, 1u << p.digit_bits, Stage::ADDED, THREADS < DIGITS ? DIGITS : 1);
      case Stage::ADDED:
        return run(Phase::SCATTER, p.count, Stage::SORTED_DIGIT, sort_stripe());
      case Stage::SORTED_DIGIT:
        p.side ^= 1, p.shift += p.digit_bits;
        return go(p.shift < p.end_bit ? Stage::SORT_DIGIT : Stage::SORTED_WORD);
      default:
        p.word++;
        return go(p.is_last_word ? p.after_sort : Stage::SORT_WORD);
    }
  }

  __device__ bool plan_round() {
    const bool is_offers = p.pool == OFFERS;
    switch (p.stage) {
      case Stage::SUM_POSTS:
        return run(Phase::SUM_POSTS, p.posts, Stage::UNPACK);
      case Stage::UNPACK:
        return run(Phase::UNPACK, p.posts, Stage::UNPACKED);
      case Stage::UNPACKED: {
        p.side ^= 1, p.count = p.envelopes;
        if (COMBINES && !is_offers) {
          const u32 most = take(tallies(launch).most_method), least = ~take(tallies(launch).least_method_flipped);
          p.only_method = most == least ? most : NONE, p.merges = take(tallies(launch).merges);
        } else {
          p.merges = false;
        }
        p.by = By::NUMBER, p.is_last_word = true, p.after_sort = is_offers ? Stage::NEXT_BOARD : Stage::FIND_RUNS;
        const u32 highest = is_offers ? BOARD_COUNT - 1 : stepping(launch).firsts[GRAIN_TYPES];
        return sort_bits(highest ? highest | 1 : 0);
      }
      case Stage::FIND_RUNS:
        return run(Phase::FIND_RUNS, p.merges ? p.count : 0, Stage::GROUP, sort_stripe());
      case Stage::GROUP:
        p.merge_stride = 0, p.merge_side = 1;
        return run(Phase::GROUP, p.count, Stage::MERGE, sort_stripe());
      case Stage::MERGE: {
        const u32 groups = p.merges ? take(tallies(launch).merge_groups) : 0;
        p.merge_stride = larger(p.merge_stride * MERGED_AT_ONCE, 1), p.merge_side ^= 1;
        if (groups) return run(Phase::MERGE, groups, Stage::MERGE);
        p.receivers = take(tallies(launch).receivers);
        return go(is_offers ? Stage::FILL : Stage::DELIVER);
      }
      case Stage::DELIVER:
        return run(Phase::TURNS, p.receivers, Stage::DELIVERED);
      default:
        return go(take(tallies(launch).postponed) ? Stage::DELIVER : Stage::END_ROUND);
    }
  }

  __device__ bool plan_boards() {
    if (!BOARD_COUNT) return end_step();
    switch (p.stage) {
      case Stage::PUBLISH:
        if (!take_pool(OFFERS)) return false;
        p.board = NONE;
        return p.posts ? sort(By::SENDER, Stage::SUM_POSTS) : go(Stage::NEXT_BOARD);
      case Stage::NEXT_BOARD:
        if (p.board == NONE) p.boards_side = p.side, p.count = 0;
        if (++p.board == BOARD_COUNT) return go(Stage::END_STEP);
        p.first += p.count, p.side = p.boards_side, p.count = p.envelopes - p.first;
        if (p.count && p.board + 1 < BOARD_COUNT) p.count = count_below(launch, p.board + 1);
        if (p.count) return run(Phase::BOUND, BOARDS[p.board].kind == SPACE ? p.count : 0, Stage::BOUNDED);
        if (p.order.boards >> p.board & 1 && head_of(launch, p.board)) head_of(launch, p.board)->count = 0;
        return true;
      case Stage::BOUNDED: {
        const BoardShape& shape = BOARDS[p.board];
        const u32 rows = shape.kind == TOTAL ? 1 : p.count;
        if (!has_room(FIRST_BOARD + p.board, board_bytes(shape, rows))) return false;
        head_of(launch, p.board)->count = rows;
        if (shape.kind == SPACE) {
          u32 bounds[6];
          for (u32 i = 0; i < 6; i++) bounds[i] = take(tallies(launch).bounds[i]);
          lay_grid(shape, bounds, *head_of(launch, p.board));
          return sort(By::BUCKET, Stage::FILL);
        }
        if (shape.kind == KEYED) return shape.place_words ? sort(By::KEY, Stage::FILL) : go(Stage::FILL);
        p.only_method = shape.method, p.merges = true;
        return go(Stage::FIND_RUNS);
      }
      case Stage::FILL: {
        BoardHead& head = *head_of(launch, p.board);
        if (BOARDS[p.board].kind == TOTAL && load_relaxed(&tallies(launch).failure)) head.count = 0;
        const u32 starts = BOARDS[p.board].kind == SPACE ? head.bucket_count() + 1 : 0;
        return run(Phase::FILL, larger(head.count, starts), Stage::NEXT_BOARD);
      }
      default:
        return end_step();
    }
  }

  __device__ bool end_step() {
    p.steps++, p.pool = 0;
    const bool is_last = p.attended || load_relaxed(&control.attention) || p.steps == p.order.steps;
    return is_last || nanos() > p.last_start ? halt(HALT_AFTER_STEP) : go(Stage::BEGIN_STEP);
  }

  __device__ bool go(Stage stage) { return p.stage = stage, true; }

  // A phase without items is passed over.
  __device__ bool run(Phase phase, u32 items, Stage next, u32 stripe = 0) {
    // Turns may be slow, and a time slice ends only between stripes.
    const u32 rounds = (items + THREADS * STRIPES - 1) / (THREADS * STRIPES);
    p.stripe = stripe ? stripe : THREADS * (phase == Phase::TURNS ? 1 : rounds);
    p.items = items, p.phase = items ? phase : Phase::NONE;
    return go(next);
  }

  __device__ bool sort(By by, Stage after) {
    p.by = by, p.word = 0, p.after_sort = after;
    p.first_value = by == By::SENDER ? 0 : pairs(launch, p.side)[p.first].value;
    return go(Stage::SORT_WORD);
  }

  // Sorts by the keys that the pairs have, of which no other bits differ.
  __device__ bool sort_bits(u32 bits) {
    if (!bits) return go(Stage::SORTED_WORD);
    p.shift = __ffs(bits) - 1, p.end_bit = 32 - __clz(bits), p.digit_bits = p.end_bit - p.shift;
    if (p.count <= FEW_SORTED) return run(Phase::RANK, p.count, Stage::SORTED_DIGIT, THREADS < DIGITS ? p.count : 2 * WARPS);
    const u32 passes = (p.digit_bits + DIGIT_BITS - 1) / DIGIT_BITS;
    p.digit_bits = (p.digit_bits + passes - 1) / passes;
    // A digit must lie within the key.
    p.shift = smaller(p.shift, 32 - passes * p.digit_bits);
    return go(Stage::SORT_DIGIT);
  }

  // Takes a pool's posts in hand, so that it can be written again once they are read.
  __device__ bool take_pool(u32 pool) {
    const u32 posts = load_relaxed(&control.pools[pool].posts), envelopes = load_relaxed(&control.pools[pool].envelopes);
    if (posts && !has_room(SCRATCH, scratch_bytes(envelopes))) return false;
    control.pools[pool] = {};
    p.pool = pool, p.posts = p.count = posts, p.envelopes = envelopes, p.first = p.side = 0;
    return true;
  }

  // The first space that the step replaces and that has offers, or NONE.
  __device__ u32 space_in_order() const {
    ROLLED for (int board = 0; board < int(BOARD_COUNT); board++) {
      const bool is_own = BOARDS[board].kind == SPACE && p.order.boards >> board & 1;
      if (is_own && head_of(launch, board) && head_of(launch, board)->count) return board;
    }
    return NONE;
  }

  __device__ u32 grain_count(u32 type) const {
    return smaller(load_relaxed(&control.grains[type]), launch.grains[type].capacity);
  }

  __device__ static u32 take(u32& tally) {
    const u32 value = load_relaxed(&tally);
    store_relaxed(&tally, 0);
    return value;
  }

  // Halts, unless a buffer has this size. The host then makes it larger, and the stage is done again.
  __device__ bool has_room(u32 buffer, u64 bytes) {
    if (launch.buffers[buffer].bytes >= bytes) return true;
    store_host(&launch.signals->step.buffer, buffer);
    store_host(&launch.signals->step.bytes, bytes);
    return halt(HALT_FOR_MEMORY);
  }

  __device__ bool halt(u32 why) {
    StepReport& report = launch.signals->step;
    store_host(&report.halt, why);
    store_host(&report.steps, p.steps);
    store_host(&report.flags, p.flags);
    store_host(&report.envelopes, p.envelopes);
    store_host(&report.visited, p.visited);
    store_host(&report.failure, load_relaxed(&tallies(launch).failure));
    return false;
  }

  const Launch& launch;
  Plan& p;
  Control& control;
};

}  // namespace wg::rt
