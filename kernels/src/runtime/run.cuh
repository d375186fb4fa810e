// Running one grain's items of a pass, in order, under its lock.
//
// A turn that cannot run now, for want of room or of time, is handed to the host, and the grain is
// stashed: its later messages follow, until the host has replayed them all in order. So no queue
// stands still for one grain.
//
// A grain that has deleted itself is GONE until the host removes it. Its next message starts it anew, or
// is stashed if the host must do that.

namespace wg::rt {

// Gives a reply to an ask with several subscribers, or to a sweep.
__device__ __noinline__ void answer_apart(const Launch& launch, u32 at, Words key, Words reply) {
  const Item& item = tile().items[at];
  if (item.header().kind() == ASK) return report(launch, event_for(item, REPLIED, item.method), reply);
  const u32* request = tile().words + item.call.payload;
  const Payload both{key, reply};
  const u32 units = larger(1, (both.count() + 2) / 3);
  Unit* to = launch.gathered + u64(request[SWEEP_WINDOW] + item.number) * units;
  ROLLED for (u32 i = 0; i < 3 * units; i += 3) {
    store_unit(to++, {request[SWEEP_STAMP], {both[i], both[i + 1], both[i + 2]}});
  }
  fence_host();
}

// Takes the visit's turn, and then those just like it in a short loop, since a hot grain goes no
// faster than that loop. Leaves the visit at the last, and returns that one's verdict.
template <class Grain, class Method>
__device__ __forceinline__ u32 take_turns(const Turn& turn, State<Grain>& state, Visit& visit,
                                          Header header, Overtime overtime) {
  InWords<typename Method::Argument, Method::ARGUMENT_BYTES> argument;
  InWords<typename Method::Reply, Method::REPLY_BYTES> reply;
  // Each call is read two turns ahead, and a short argument one turn.
  constexpr bool AHEAD = argument.COUNT <= CELL_WORDS;
  // One that is too long for registers is read where it lies, if it is aligned.
  constexpr bool IN_PLACE = argument.COUNT > 32;
  Call call = tile().items[visit.at].call, next = tile().items[call.repeat].call;
  if constexpr (!IN_PLACE) copy_words<argument.COUNT>(argument.words, tile().words + call.argument);
  ROLLED for (;;) {
    const typename Method::Argument* value = &argument.value;
    if constexpr (IN_PLACE) {
      const u32* words = tile().words + call.argument;
      if (reinterpret_cast<u64>(words) % alignof(typename Method::Argument)) copy_words<argument.COUNT>(argument.words, words);
      else value = reinterpret_cast<const typename Method::Argument*>(words);
      asm volatile("" ::: "memory");  // the handler sees these bytes as other types
    }
    const Call after = tile().items[next.repeat].call;
    u32 ahead[CELL_WORDS];
    if constexpr (AHEAD) copy_words<argument.COUNT>(ahead, tile().words + next.argument);
    const bool goes_on = overtime.is_far() & (call.repeat != NO_ITEM);
    if (const u32 verdict = take_turn<Grain, Method>(turn, state, *value, reply.value, visit.status)) return verdict;
    if constexpr (IN_PLACE) asm volatile("" ::: "memory");
    if (reply.COUNT && call.room >= larger(reply.COUNT, 1)) {
      copy_words<reply.COUNT>(tile().words + call.payload, reply.words);
    }
    visit.turns++;
    // The next message may have to wait for the host, or for timers.
    bool is_special = Grain::MAY_GO && visit.status & GONE;
    if constexpr (Method::TAKES_EVENT && Grain::CLOCKS != 0) {
      is_special |= ~earliest(typename Grain::AllTimers{}, state,
          EVENT_CLOCK) <= time_at(AHEAD ? ahead : tile().words + next.argument);
    }
    if (!goes_on || is_special) break;
    visit.at = call.repeat;
    if constexpr (!IN_PLACE) copy_words<argument.COUNT>(argument.words, AHEAD ? ahead : tile().words + next.argument);
    call = next, next = after;
  }
  if (!call.room && (header.kind() == ASK || header.flags() & GATHER)) {
    u32 copy[larger(reply.COUNT, 1)];  // so that the reply itself can stay in registers
    copy_words<reply.COUNT>(copy, reply.words);
    answer_apart(*turn.sends.launch, visit.at, {key_of(visit.record), Grain::KEY_WORDS}, {copy, reply.COUNT});
  }
  return 0;
}

// The same, for the method at `index` in the list.
template <class Grain, class Method, class... Others>
__device__ __forceinline__ u32 dispatch(List<Method, Others...>, u32 index, const Turn& turn,
                                        State<Grain>& state, Visit& visit, Header header,
                                        Overtime overtime) {
  if constexpr (sizeof...(Others) > 0) {
    if (index > 0) return dispatch(List<Others...>{}, index - 1, turn, state, visit, header, overtime);
  }
  return take_turns<Grain, Method>(turn, state, visit, header, overtime);
}

// A type that only transactions use has no method.
template <class Grain>
__device__ __forceinline__ u32 dispatch(List<>, u32, const Turn&, State<Grain>&, Visit&, Header, Overtime) {
  return 0;
}

// Tells the host of a turn that failed or must wait. Returns the record's new `status`.
__device__ __noinline__ u32 hand_over(const Launch& launch, Visit visit, u32 method, u32 verdict) {
  const Item& item = tile().items[visit.at];
  const Words key{key_of(visit.record), key_words_of(type_of(method))};
  const bool replay = item.header().kind() == REPLAY;
  const Words argument{tile().words + item.call.argument, METHODS[method].argument_words};
  if (verdict == BLOCKED && replay) {
    tile().late[item.cell()] = BLOCKED;
    return visit.status | STUCK;
  }
  if (SENDS && verdict == STORM && !tile().from_lane) {
    const Header header = item.header();
    const u32 cells = cells_for(key.count + argument.count);
    emit(launch, Header::make(STORMED, header.generation(), cells, header.flags(), method), key, argument);
  } else {
    report(launch, event_for(item, verdict == BLOCKED ? STASHED : FAILED, method, verdict), key, argument);
  }
  return verdict == BLOCKED ? visit.status + ONE_STASHED : replay ? visit.status - ONE_STASHED : visit.status;
}

// Returns how many turns ran, or NONE if the grain was `guessed` for a lone call and is the wrong one.
template <class Grain>
__device__ __forceinline__ u32 run_grain(const Launch& launch, u32 grain, u32 first, bool guessed,
                                         Overtime& overtime) {
  Record* record = record_of(launch, Grain::TYPE, grain);
  const u32 status_before = load_relaxed(&record->status);
  State<Grain> state(launch, visit_state(launch, Grain::TYPE, grain));
  const OwnKey<Grain::KEY_WORDS> key(record);
  if (guessed && !is_key(key.pairs, tile().words, Grain::KEY_WORDS)) return NONE;
  u32 stage[larger(Turn::STAGE_WORDS, 2 + MAX_SENT_WORDS)];
  Visit visit{record, first, Grain::CLOCKS ? status_before : status_before | TOUCHED};
  const Noted noted = noted_dues(state, status_before);
  u32 ticked = 0;

  ROLLED for (; visit.at != NO_ITEM; visit.at = tile().items[visit.at].next) {
    const Header header = tile().items[visit.at].header();
    const u32 kind = header.kind(), flags = header.flags(), method = tile().items[visit.at].method;
    const bool replay = kind == REPLAY;
    if (kind == RELEASE) {
      visit.status &= ~STUCK;
      visit.status -= tile().words[tile().items[visit.at].call.argument] * ONE_STASHED;
    } else if (!(Grain::MAY_GO && kind == SWEEP && visit.status & GONE)) {
      const bool is_tick = Grain::CLOCKS && kind == TICK;
      if (Grain::CLOCKS && !is_tick) visit.status |= TOUCHED;
      if (Grain::RESTARTS_IN_PLACE && !is_tick) visit.status &= ~GONE;
      const Turn turn{{&launch, Grain::TYPE, grain, header.generation(), flags}, key.pairs, stage};
      bool runs = !overtime.has_begun() && !(replay ? visit.status & (STUCK | GONE) : visit.status >= GONE);
      if constexpr (Grain::CLOCKS != 0) {
        // An event comes after the timers that are due at or before it.
        const u32* words = tile().words + tile().items[visit.at].call.argument;
        const u32 clock = is_tick ? words[TICK_MODE] & EVENT_CLOCK : EVENT_CLOCK;
        if (runs && (is_tick || (METHODS[method].takes_event && !is_ahead(launch, Grain::TYPE, words)))) {
          const u64 time = time_at(is_tick ? words + TICK_TIME : words);
          runs = fire_timers(typename Grain::AllTimers{}, turn, state, visit, clock, time, overtime);
          if (Grain::RESTARTS_IN_PLACE && !is_tick) visit.status &= ~GONE;
          runs &= !(visit.status & GONE);
        }
        if (is_tick) {
          ticked |= 1 << clock;
          continue;
        }
      }
      u32 verdict = BLOCKED;
      if (runs) {
        verdict = dispatch(typename Grain::Methods{}, method - Grain::FIRST_METHOD, turn, state, visit, header, overtime);
      }
      if (verdict) {
        visit.turns += verdict != BLOCKED;
        visit.status = hand_over(launch, visit, method, verdict);
      } else if (replay) {
        visit.status -= ONE_STASHED;
      }
    }
  }
  end_visit(launch, grain, state, status_before, visit.status, noted, ticked);
  return visit.turns;
}

template <class... Grain>
__device__ __forceinline__ u32 run_grain(List<Grain...>, const Launch& launch, u32 type, u32 grain,
                                          [[maybe_unused]] u32 first, [[maybe_unused]] bool guessed,
                                         Overtime& overtime) {
  u32 turns = 0;
  (void)((type == Grain::TYPE && (turns = run_grain<Grain>(launch, grain, first, guessed, overtime), true)) || ...);
  return turns;
}

// Hands a group's messages to their host subscriber.
__device__ __noinline__ void run_host_route(const Launch& launch, u32 first) {
  ROLLED for (u32 at = first; at != NO_ITEM; at = tile().items[at].next) {
    const Item& item = tile().items[at];
    const Route& route = launch.routes[tile().first_subscription[item.cell()] + item.number];
    const u32 topic_id = tile().header(item.cell()).target();
    const u32 kind = item.header().kind() == ASK ? ASKED : DELIVERED;
    report(launch, event_for(item, kind, topic_id, route.operand), {tile().payload(item.cell()), route.words});
  }
}

// Hands them to the host, which brings their grains to the device, or keeps them until their time.
__device__ __noinline__ void run_absent(const Launch& launch, u32 first, bool are_early) {
  ROLLED for (u32 at = first; at != NO_ITEM; at = tile().items[at].next) {
    const Item& item = tile().items[at];
    const MethodShape method = METHODS[item.method];
    Words key{tile().payload(item.cell()), GRAINS[method.type].key_words};
    if (item.header().kind() != CALL) {
      const u32 subscription = tile().first_subscription[item.cell()] + item.number;
      key.at = routed_key(launch, launch.routes[subscription], key.at);
    }
    report(launch, event_for(item, ABSENT, item.method, are_early), key,
           {tile().words + item.call.argument, method.argument_words});
  }
}

}  // namespace wg::rt
