// A stable sort of the pairs in hand: word by word from the least significant, and in each word by the digits that
// differ. A digit takes three phases: count it in each stripe, add those counts up, and move the pairs.

namespace wg::rt {

// So few pairs are sorted in one phase, by counting those that come before each.
constexpr u32 FEW_SORTED = 8 * THREADS;

// A word of what a post or an offer is sorted by.
__device__ __forceinline__ u32 sort_word(const Launch& launch, u32 value, u32 word) {
  const Envelopes pool = pool_in_hand(launch);
  if (plan().by == By::SENDER) {
    Envelope& head = pool[pool.post(value).at];
    return word == MAX_KEY_WORDS ? head.method : word < key_words_of(head.method) ? head.words()[word] : 0;
  }
  const u32* place = pool[value].words();
  if (plan().by == By::KEY) return place[word];
  u32 bucket = 0;
  const BoardHead& head = *head_of(launch, plan().board);
  ROLLED for (u32 axis = BOARDS[plan().board].place_words; axis--;) {
    bucket = bucket * head.buckets[axis] + bucket_along(head, axis, place[axis]);
  }
  return bucket;
}

__device__ __forceinline__ u32 sort_words() {
  if (plan().by == By::SENDER) return MAX_KEY_WORDS + 1;
  return plan().by == By::KEY ? BOARDS[plan().board].place_words : 1;
}

// Gives each pair its key for the next word, and notes which bits and whether any later words differ.
__device__ __forceinline__ void find_keys(const Launch& launch, Stripe stripe) {
  Pair* all = pairs(launch, plan().side) + plan().first;
  const u32 word = plan().word, words = sort_words(), first_key = sort_word(launch, plan().first_value, word);
  u32 differing = 0, later = 0;
  stripe.each([&](u32 item) {
    const u32 value = plan().by == By::SENDER && word == 0 ? item : all[item].value;
    const u32 key = sort_word(launch, value, word);
    all[item] = {value, key};
    differing |= key ^ first_key;
    ROLLED for (u32 next = word + 1; next < words && !later; next++) {
      later = sort_word(launch, value, next) ^ sort_word(launch, plan().first_value, next);
    }
  });
  differing = join_block(differing, Union{});
  if (__syncthreads_or(later != 0) && is_leader()) store_relaxed(&tallies(launch).differs_later, 1);
  if (is_leader()) or_relaxed(&tallies(launch).differing, differing);
}

// A warp finds one pair's place at a time.
__device__ __forceinline__ void rank_few(const Launch& launch, Stripe stripe) {
  const Pair* from = pairs(launch, plan().side) + plan().first;
  ROLLED for (u32 item = stripe.first + threadIdx.x / WARP; item < stripe.end; item += WARPS) {
    const Pair own = from[item];
    u32 before = 0;
#pragma unroll 8
    for (u32 other = threadIdx.x % WARP; other < plan().count; other += WARP) {
      before += from[other].key < own.key || (from[other].key == own.key && other < item);
    }
#pragma unroll
    for (u32 step = 1; step < WARP; step *= 2) before += from_below_in_warp(before, step);
    if (threadIdx.x % WARP == WARP - 1) pairs(launch, !plan().side)[plan().first + before] = own;
  }
}

template <class Visit>
__device__ __forceinline__ void over_digits(Visit visit) {
  ROLLED for (u32 digit = threadIdx.x; digit < 1u << plan().digit_bits; digit += THREADS) visit(digit);
}

// Replaces each of so many values by the sum of those before it, and returns the sum of all.
__device__ __forceinline__ u32 sum_before(u32* values, u32 count) {
  u32 sum = 0;
  Stripe{0, 0, count}.in_rounds([&](u32 at, bool is_there) {
    u32 total;
    const u32 own = is_there ? values[at] : 0, through = scan_block(step_block().for_scans, own, total, Sum{});
    if (is_there) values[at] = sum + through - own;
    sum += total;
  });
  return sum;
}

__device__ __forceinline__ void count_digits(const Launch& launch, Stripe stripe) {
  u32* counts = step_block().starts;
  const Pair* from = pairs(launch, plan().side) + plan().first;
  const u32 shift = plan().shift, mask = (1u << plan().digit_bits) - 1;
  over_digits([&](u32 digit) { counts[digit] = 0; });
  __syncthreads();
  ROLLED for (u32 at = stripe.first + threadIdx.x; at < stripe.end; at += THREADS * SORTED_EACH) {
    u32 keys[SORTED_EACH];
#pragma unroll
    for (u32 i = 0; i < SORTED_EACH; i++) keys[i] = at + i * THREADS < stripe.end ? from[at + i * THREADS].key : 0;
#pragma unroll
    for (u32 i = 0; i < SORTED_EACH; i++) {
      if (at + i * THREADS < stripe.end) add_relaxed(&counts[keys[i] >> shift & mask], 1);
    }
  }
  __syncthreads();
  over_digits([&](u32 digit) { stepping(launch).counts[digit][stripe.number] = counts[digit]; });
}

// The length of the stripes of a sort.
__device__ __forceinline__ u32 sort_stripe() {
  constexpr u32 TILE = THREADS * SORTED_EACH;
  return (plan().count + TILE * STRIPES - 1) / (TILE * STRIPES) * TILE;
}

// Its items are digits.
__device__ __forceinline__ void add_counts(const Launch& launch, Stripe stripe) {
  ROLLED for (u32 digit = stripe.first; digit < stripe.end; digit++) {
    const u32 total = sum_before(stepping(launch).counts[digit], (plan().count - 1) / sort_stripe() + 1);
    if (is_leader()) stepping(launch).of_digits[digit] = total;
  }
}

// Sorts a tile at a time in shared memory, so that the pairs of one digit are written together.
__device__ __forceinline__ void scatter(const Launch& launch, Stripe stripe) {
  StepBlock& own = step_block();
  const Pair* from = pairs(launch, plan().side) + plan().first;
  Pair* to = pairs(launch, !plan().side) + plan().first;
  const u32 lane = threadIdx.x % WARP, bits = plan().digit_bits, shift = plan().shift, mask = (1u << bits) - 1;
  u16* ranks = own.ranks[threadIdx.x / WARP];
  over_digits([&](u32 digit) { own.offsets[digit] = stepping(launch).of_digits[digit]; });
  sum_before(own.offsets, mask + 1);
  over_digits([&](u32 digit) { own.offsets[digit] += stepping(launch).counts[digit][stripe.number]; });

  ROLLED for (u32 tile = stripe.first; tile < stripe.end; tile += THREADS * SORTED_EACH) {
    // A warp has adjacent pairs. Those past the end have the last digit, and so stay last.
    Pair held[SORTED_EACH];
    u32 places[SORTED_EACH];
#pragma unroll
    for (u32 i = 0; i < SORTED_EACH; i++) {
      const u32 at = tile + (threadIdx.x - lane) * SORTED_EACH + i * WARP + lane;
      held[i] = at < stripe.end ? from[at] : Pair{0, NONE};
    }
    ROLLED for (u32 digit = lane; digit <= mask; digit += WARP) ranks[digit] = 0;
    meet_in_warp();
#pragma unroll
    for (u32 i = 0; i < SORTED_EACH; i++) {
      const u32 digit = held[i].key >> shift & mask, peers = same_bits_in_warp<DIGIT_BITS>(digit);
      const u32 before = __popc(peers & ((1u << lane) - 1));
      places[i] = ranks[digit] + before;
      meet_in_warp();
      if (!before) ranks[digit] += __popc(peers);
      meet_in_warp();
    }
    __syncthreads();
    over_digits([&](u32 digit) {
      u32 sum = 0;
      for (u32 warp = 0; warp < WARPS; warp++) {
        const u32 count = own.ranks[warp][digit];
        own.ranks[warp][digit] = sum, sum += count;
      }
      own.starts[digit] = sum;
    });
    sum_before(own.starts, mask + 1);
    __syncthreads();
#pragma unroll
    for (u32 i = 0; i < SORTED_EACH; i++) {
      const u32 digit = held[i].key >> shift & mask;
      own.staged[own.starts[digit] + ranks[digit] + places[i]] = held[i];
    }
    __syncthreads();
#pragma unroll
    for (u32 i = 0; i < SORTED_EACH; i++) {
      const u32 at = i * THREADS + threadIdx.x;
      const Pair pair = own.staged[at];
      const u32 digit = pair.key >> shift & mask;
      if (tile + at < stripe.end) to[own.offsets[digit] + at - own.starts[digit]] = pair;
    }
    __syncthreads();
    over_digits([&](u32 digit) {
      own.offsets[digit] += (digit < mask ? own.starts[digit + 1] : THREADS * SORTED_EACH) - own.starts[digit];
    });
  }
}

}  // namespace wg::rt
