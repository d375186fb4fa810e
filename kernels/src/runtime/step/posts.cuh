// Unpacking posts that are sorted by sender into a pair for each envelope, with its receiver or board as the key.

namespace wg::rt {

__device__ __forceinline__ void sum_posts(const Launch& launch, Stripe stripe) {
  u32 sum = 0;
  stripe.each([&](u32 item) { sum += pool_in_hand(launch).post(pairs(launch, plan().side)[item].value).count; });
  sum = join_block(sum, Sum{});
  if (is_leader()) stepping(launch).of_stripes[stripe.number] = sum;
}

// Calls `visit` with each envelope of a post, and its position.
template <class Visit>
__device__ __forceinline__ void over_post(Envelopes pool, Post post, Visit visit) {
  ROLLED for (u32 at = post.at + pool[post.at].units; post.count--;) {
    const Envelope envelope = pool[at];
    visit(envelope, at);
    at += envelope.units;
  }
}

// Holes get a key after all receivers'.
__device__ __forceinline__ void unpack(const Launch& launch, Stripe stripe) {
  const Envelopes pool = pool_in_hand(launch);
  const u32* firsts = stepping(launch).firsts;
  u32 sum = join_earlier(launch, stripe, Sum{}), most = 0, least_flipped = 0, merges = 0;
  stripe.in_rounds([&](u32 item, bool is_there) {
    const Post post = is_there ? pool.post(pairs(launch, plan().side)[item].value) : Post{};
    u32 total;
    Pair* to = pairs(launch, !plan().side) + sum + scan_block(step_block().for_scans, post.count, total, Sum{}) - post.count;
    sum += total;
    if (!is_there) return;
    over_post(pool, post, [&](Envelope envelope, u32 at) {
      if (pool.pool == OFFERS || envelope.receiver == NONE) {
        *to++ = {at, pool.pool == OFFERS ? envelope.method : firsts[GRAIN_TYPES]};
        return;
      }
      *to++ = {at, (GRAIN_TYPES == 1 ? 0 : firsts[type_of(envelope.method)]) + envelope.receiver};
      if (!COMBINES) return;
      most = larger(most, envelope.method), least_flipped = larger(least_flipped, ~u32(envelope.method));
      merges |= METHODS[envelope.method].combines;
    });
  });
  if (!COMBINES || pool.pool == OFFERS) return;
  most = join_block(most, Largest{}), least_flipped = join_block(least_flipped, Largest{});
  if (__syncthreads_or(merges) && is_leader()) store_relaxed(&tallies(launch).merges, 1);
  if (is_leader()) {
    max_relaxed(&tallies(launch).most_method, most), max_relaxed(&tallies(launch).least_method_flipped, least_flipped);
  }
}

// Hands all envelopes to the host.
__device__ __forceinline__ void spill_posts(const Launch& launch, Stripe stripe) {
  const Envelopes pool = pool_in_hand(launch);
  stripe.each([&](u32 item) {
    Envelope& head = pool[pool.post(item).at];
    over_post(pool, pool.post(item), [&](Envelope envelope, u32 at) {
      if (envelope.receiver == NONE) return;
      const MethodShape method = METHODS[envelope.method];
      const Words key{key_of(record_of(launch, method.type, envelope.receiver)), key_words_of(method.type)};
      spill(launch, {SPILLED, plan().order.generation, 0, envelope.method, 0, {}}, head.method, head.words(), at, key,
            {pool[at].words(), method.argument_words});
    });
  });
}

}  // namespace wg::rt
