// A step's turns: those of its sweep, and those of each round's envelopes.
//
// No other kernel runs turns meanwhile, and a grain has one thread, so no lock is taken. A turn that has to wait is
// deferred, with the grain's later ones: the host sends those through a lane, where they can be stashed.

namespace wg::rt {

__device__ __forceinline__ u32* sweep_list(const Launch& launch) {
  return in_device_memory<u32>(launch.buffers[SCRATCH].at);
}

__device__ __forceinline__ bool is_swept(const Launch& launch, u32 type, u32 grain) {
  Record* record = record_of(launch, type, grain);
  return (record->status & (LIVE | GONE)) == LIVE && is_active(launch, type, grain);
}

// Lists the grains that have made a space's offers, in the order of those. A block's grains then read the same rows.
// A grain's mark is flipped once it is listed.
__device__ __forceinline__ void list_offerers(const Launch& launch, Stripe stripe) {
  const u32 type = type_of(plan().order.method);
  stripe.in_rounds([&](u32 item, bool is_there) {
    const u32 grain = is_there ? head_of(launch, plan().board)->senders(BOARDS[plan().board].row_bytes)[item] : NONE;
    bool is_listed = false;
    if (grain < plan().grains) {
      u32* marks = marks_of(launch, type) + grain / 32;
      const u32 bit = 1u << grain % 32;
      const bool is_new = rests(type) ? and_relaxed(marks, ~bit) & bit : !(or_relaxed(marks, bit) & bit);
      is_listed = is_new && is_swept(launch, type, grain);
    }
    u32 total;
    const u32 through = scan_block(step_block().for_scans, is_listed, total, Sum{});
    if (is_leader()) step_block().starts[0] = add_relaxed(&tallies(launch).listed, total);
    __syncthreads();
    if (is_listed) sweep_list(launch)[step_block().starts[0] + through - 1] = grain;
    __syncthreads();
  });
}

// Lists the other grains that the sweep visits, and clears all marks. Its items are words of marks.
__device__ __forceinline__ void list_grains(const Launch& launch, Stripe stripe) {
  const u32 type = type_of(plan().order.method);
  stripe.each([&](u32 item) {
    const u32 marks = marks_of(launch, type)[item], left = plan().grains - 32 * item;
    const u32 known = left < 32 ? (1u << left) - 1 : ~0u;
    if (marks & known) marks_of(launch, type)[item] = marks & ~known;
    u32 chosen = 0;
    ROLLED for (u32 bits = (rests(type) ? marks : ~marks) & known; bits; bits &= bits - 1) {
      if (is_swept(launch, type, 32 * item + __ffs(bits) - 1)) chosen |= bits & (0 - bits);
    }
    if (!chosen) return;
    u32* to = sweep_list(launch) + add_together(&tallies(launch).listed, __popc(chosen));
    ROLLED for (; chosen; chosen &= chosen - 1) *to++ = 32 * item + __ffs(chosen) - 1;
  });
}

// The messages that a thread has for one grain: the sweep's, or the pairs from `at` on that have its key.
struct Mail {
  u32 method;
  const u32* argument;
  u32 at;      // NONE for the sweep's
  u32* reply;  // null unless it is wanted

  __device__ __forceinline__ void read(const Launch& launch) {
    Envelope& envelope = pool_in_hand(launch)[pairs(launch, plan().side)[at].value];
    method = envelope.method, argument = envelope.words();
  }

  // Returns whether there is another.
  __device__ __forceinline__ bool advance(const Launch& launch) {
    if (!SENDS || at == NONE) return false;
    at = COMBINES && METHODS[method].combines ? run_ends(launch)[at] : at + 1;
    if (Runs{launch}.starts_receiver(at)) return at = NONE, false;
    return read(launch), true;
  }
};

// Takes the turn of the method at `index` in the list.
template <class Grain, class Method, class... Others>
__device__ __forceinline__ u32 take_step_turn(List<Method, Others...>, u32 index, const Turn& turn, State<Grain>& state,
                                              const Mail& mail, u32& status) {
  if constexpr (sizeof...(Others) > 0) {
    if (index > 0) return take_step_turn(List<Others...>{}, index - 1, turn, state, mail, status);
  }
  InWords<typename Method::Argument, Method::ARGUMENT_BYTES> argument;
  InWords<typename Method::Reply, Method::REPLY_BYTES> reply;
  copy_words<argument.COUNT>(argument.words, mail.argument);
  const u32 verdict = take_turn<Grain, Method>(turn, state, argument.value, reply.value, status);
  if (reply.COUNT && !verdict && mail.reply) {
    mail.reply[0] = 1;
    copy_words<Grain::KEY_WORDS>(mail.reply + 1, static_cast<const u32*>(turn.own_key));
    copy_words<reply.COUNT>(mail.reply + 1 + Grain::KEY_WORDS, reply.words);
  }
  return verdict;
}

template <class Grain>
__device__ __forceinline__ u32 take_step_turn(List<>, u32, const Turn&, State<Grain>&, const Mail&, u32&) {
  return 0;
}

// Tells the host of a turn that has failed, or is deferred.
__device__ __noinline__ void hand_over_step_turn(const Launch& launch, Record* record, u32 method, const u32* argument,
                                                 u32 verdict) {
  const u32 type = type_of(method), generation = plan().order.generation;
  const Words key{key_of(record), key_words_of(type)}, rest{argument, METHODS[method].argument_words};
  if (verdict == BLOCKED) return spill(launch, {SPILLED, generation, 0, method, DEFERRED, {}}, type, key.at, 0, key, rest);
  report(launch, {FAILED, generation, plan().flags, method, verdict, {}}, key, rest);
  call_host(launch, AFTER_STEP);
}

// Leaves `mail.at` at the first message that is postponed until the next time slice, or NONE.
template <class Grain>
__device__ __forceinline__ void visit_grain(const Launch& launch, u32 grain, Mail& mail) {
  Record* record = record_of(launch, Grain::TYPE, grain);
  const u32 before = record->status;
  State<Grain> state(launch, visit_state(launch, Grain::TYPE, grain));
  const OwnKey<Grain::KEY_WORDS> key(record);
  u32 stage[larger(Turn::STAGE_WORDS, 2 + MAX_SENT_WORDS)];
  Visit visit{record, 0, before | TOUCHED};
  const Noted noted = noted_dues(state, before);
  const Turn turn{{&launch, Grain::TYPE, grain, plan().order.generation, plan().flags}, key.pairs, stage};
  Overtime overtime;
  bool defers = false;
  ROLLED do {
    if (Grain::RESTARTS_IN_PLACE) visit.status &= ~GONE;
    defers = defers || visit.status >= GONE || !prepare_for_message(turn, state, visit, mail.method, mail.argument,
        overtime);
    u32 verdict = BLOCKED;
    if (!defers) {
      verdict = take_step_turn(typename Grain::Methods{}, mail.method - Grain::FIRST_METHOD, turn, state, mail,
          visit.status);
      visit.turns++;
    }
    if (verdict) hand_over_step_turn(launch, record, mail.method, mail.argument, verdict);
  } while (mail.advance(launch) && (defers || !overtime.has_begun()));
  if (Grain::MAY_GO && !Grain::RESTARTS_IN_PLACE && visit.status & GONE) call_host(launch, AFTER_STEP);
  end_visit(launch, grain, state, before, visit.status, noted, 0);
  // The hardware adds up ones for a whole warp.
  if (visit.turns > 0) add_relaxed(&block().turns[Grain::TYPE], 1);
  if (visit.turns > 1) add_relaxed(&block().turns[Grain::TYPE], visit.turns - 1);
}

template <class... Grain>
__device__ __forceinline__ void visit_grain(List<Grain...>, const Launch& launch, u32 type, u32 grain, Mail& mail) {
  (void)((type == Grain::TYPE && (visit_grain<Grain>(launch, grain, mail), true)) || ...);
}

// The words of the entry that a sweep's turn has among the replies: whether it has one, its key, and the reply.
__device__ __forceinline__ u32 reply_entry_words() {
  const MethodShape method = METHODS[plan().order.method];
  return method.reply_words && method.total == NO_BOARD ? 1 + key_words_of(method.type) + method.reply_words : 0;
}

// Its items are the sweep's grains, or the round's receivers.
__device__ __forceinline__ void take_step_turns(const Launch& launch, Stripe stripe) {
  const bool is_sweep = !SENDS || plan().flags & SWEPT;
  u32 visited = 0;
  stripe.in_rounds([&](u32 item, bool is_there) {
    // Threads that a handler has parted would not come together again by themselves.
    meet_in_warp();
    if (!is_there) return;
    Mail mail{plan().order.method, stepping(launch).argument, NONE, nullptr};
    u32 type = type_of(mail.method), grain = item;
    if (is_sweep) {
      if (plan().is_listed) grain = sweep_list(launch)[item];
      if (const u32 words = reply_entry_words()) {
        mail.reply = in_device_memory<u32>(launch.buffers[REPLIES].at) + u64(item) * words;
        mail.reply[0] = 0;
      }
      if (!is_swept(launch, type, grain)) return;
      visited++;
    } else {
      if ((mail.at = receiver_starts(launch)[item]) == NONE) return;
      grain = pairs(launch, plan().side)[mail.at].key;
      type = type_of_receiver(launch, grain);
      grain -= stepping(launch).firsts[type];
      mail.read(launch);
    }
    visit_grain(Grains{}, launch, type, grain, mail);
    if (is_sweep) return;
    receiver_starts(launch)[item] = mail.at;
    if (mail.at != NONE) store_relaxed(&tallies(launch).postponed, 1);
  });
  if (!is_sweep) return;
  visited = join_block(visited, Sum{});
  if (is_leader()) add_relaxed(&tallies(launch).visited, visited);
}

}  // namespace wg::rt
