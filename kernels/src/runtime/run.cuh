// Running one grain's items of a wave, in order, under its lock.
//
// A turn that cannot run now, for want of room or of time, is handed to the host, and the grain is
// held: its later messages follow, until the host has replayed them all in order. So no queue
// stands still for one grain.

namespace wg::rt {

// A value and the words that it travels in.
template <class Value, u32 BYTES>
union InWords {
  static constexpr u32 COUNT = words_for(BYTES);
  Value value;
  u32 words[larger(COUNT, 1)];
  __device__ InWords() {}
};

// A grain's state over several turns, each of which is kept or rolled back. A small state stays in
// registers; a large one is changed in place, behind a backup.
template <class Grain, bool SMALL = Grain::STATE_BYTES <= SMALL_STATE_BYTES>
class State {
  static constexpr u32 UNITS = (Grain::STATE_BYTES + 15) / 16;

  // The state is copied as words. Copied as a struct, NVRTC 13.0 lets a handler that points into
  // it read the values of earlier turns.
  union Copy {
    typename Grain::State value;
    u32 words[4 * larger(UNITS, 1)];
    __device__ Copy() {}
  };

 public:
  __device__ State(const Launch&, char* home) : home_(reinterpret_cast<Unit*>(home)) {
#pragma unroll
    for (u32 i = 0; i != UNITS; i++) {
      const Unit unit = home_[i];
      kept_[4 * i] = unit.tag;
      copy_words<3>(kept_ + 4 * i + 1, unit.words);
    }
  }
  __device__ typename Grain::State& begin(bool) {
    copy(changed_.words, kept_);
    return changed_.value;
  }
  __device__ void keep() { copy(kept_, changed_.words); }
  __device__ void roll_back() {}
  __device__ void store() {
#pragma unroll
    for (u32 i = 0; i != UNITS; i++) {
      home_[i] = {kept_[4 * i], {kept_[4 * i + 1], kept_[4 * i + 2], kept_[4 * i + 3]}};
    }
  }

 private:
  __device__ static void copy(u32* to, const u32* from) {
#pragma unroll
    for (u32 i = 0; i != words_for(Grain::STATE_BYTES); i++) to[i] = from[i];
  }

  Unit* home_;
  u32 kept_[4 * larger(UNITS, 1)];
  Copy changed_;
};

template <class Grain>
class State<Grain, false> {
  static constexpr u32 UNITS = (Grain::STATE_BYTES + 15) / 16;

 public:
  __device__ State(const Launch& launch, char* home)
      : home_(reinterpret_cast<Unit*>(home)),
        backup_(reinterpret_cast<Unit*>(launch.backups) + blockIdx.x * THREADS * BACKUP_UNITS +
                threadIdx.x) {}
  __device__ typename Grain::State& begin(bool writes) {
    if (writes) copy(backup_, THREADS, home_, 1);
    return *reinterpret_cast<typename Grain::State*>(home_);
  }
  __device__ void keep() {}
  __device__ void roll_back() { copy(home_, 1, backup_, THREADS); }
  __device__ void store() {}

 private:
  // Several loads are in flight at once. The backups of a block's threads are interleaved.
  __device__ static void copy(Unit* __restrict__ to, u32 to_stride, const Unit* __restrict__ from,
                              u32 from_stride) {
    asm volatile("" ::: "memory");  // the handler sees these bytes as other types
#pragma unroll 8
    for (u32 i = 0; i < UNITS; i++) to[i * to_stride] = from[i * from_stride];
    asm volatile("" ::: "memory");
  }

  Unit *home_, *backup_;
};

// Gives a reply to an ask with several subscribers, or to a sweep.
__device__ __noinline__ void answer_apart(const Launch& launch, Item item, Words key, Words reply) {
  if (tile().header(item.cell).kind() == ASK) {
    return report(launch, event_for(launch, item, REPLIED, item.method), reply);
  }
  const u32* request = tile().payload(item.cell);
  const Payload both{key, reply};
  const u32 units = larger(1, (both.count() + 2) / 3);
  Unit* at = launch.gathered + u64(request[SWEEP_WINDOW] + item.number) * units;
  ROLLED for (u32 i = 0; i < 3 * units; i += 3) {
    store_unit(at++, {request[SWEEP_STAMP], {both[i], both[i + 1], both[i + 2]}});
  }
  fence_host();
}

// Gives a turn's reply to whoever waits for it.
template <u32 WORDS>
__device__ __forceinline__ void answer(const Launch& launch, Item item, Words key, const u32* reply) {
  const Header header = tile().header(item.cell);
  const u32 kind = header.kind();
  if (kind == CALL || kind == REPLAY || (kind == ASK && tile().item_count[item.cell] == 1)) {
    // A one-way request may have fewer cells than the reply needs.
    if (WORDS <= CELL_WORDS * header.cells()) copy_words<WORDS>(tile().payload(item.cell), reply);
  } else if (kind == ASK || header.flags() & GATHER) {
    u32 copy[larger(WORDS, 1)];  // so that the reply itself can stay in registers
    copy_words<WORDS>(copy, reply);
    answer_apart(launch, item, key, {copy, WORDS});
  }
}

// Takes one turn. Returns 0, BLOCKED or why it failed.
template <class Grain, class Method>
__device__ __forceinline__ u32 take_turn(Turn turn, State<Grain>& state, Item item,
                                         const u32* words) {
  InWords<typename Method::Argument, Method::ARGUMENT_BYTES> argument;
  InWords<typename Method::Reply, Method::REPLY_BYTES> reply;
  copy_words<argument.COUNT>(argument.words, words);
  ROLLED for (;; turn.repeating = true) {
    u32 verdict = Method::run(turn, state.begin(Method::WRITES), argument.value, reply.value);
    const bool unwritten = turn.staged && !turn.repeating;
    if (!verdict && unwritten) verdict = turn.sends.reserve();
    if (!verdict && !(unwritten && turn.staged > Turn::STAGE_WORDS)) {
      if (unwritten) Turn::write_staged(turn.sends, turn.stage, turn.staged);
      break;
    }
    if (Method::WRITES) state.roll_back();
    if (verdict) return verdict;
  }
  state.keep();
  answer<reply.COUNT>(*turn.sends.launch, item, {key_of(turn.record), Grain::KEY_WORDS}, reply.words);
  return 0;
}

// Takes a turn of the method at `index` in the list.
template <class Grain, class Method, class... Others>
__device__ __forceinline__ u32 dispatch(List<Method, Others...>, u32 index, const Turn& turn,
                                        State<Grain>& state, Item item, const u32* words) {
  if constexpr (sizeof...(Others) > 0) {
    if (index > 0) return dispatch(List<Others...>{}, index - 1, turn, state, item, words);
  }
  return take_turn<Grain, Method>(turn, state, item, words);
}

// The items of the group that this thread runs, in the order of their messages.
class Members {
 public:
  __device__ Members() { tile().members[threadIdx.x / 32][threadIdx.x] |= 1u << threadIdx.x % 32; }

  __device__ __forceinline__ bool next(Item& item) {
    ROLLED while (!bits_) {
      if (word_ == MEMBER_WORDS) return false;
      u32& word = tile().members[word_++][threadIdx.x];
      bits_ = word;
      word = 0;
    }
    item = tile().items[32 * (word_ - 1) + __ffs(bits_) - 1];
    bits_ &= bits_ - 1;
    return true;
  }

 private:
  u32 word_ = 0, bits_ = 0;
};

// Where the argument of an item's turn lies.
__device__ __forceinline__ const u32* argument_of(const Launch& launch, Item item, u32 kind,
                                                  u32 key_words) {
  const u32* payload = tile().payload(item.cell);
  if (kind == SWEEP) return payload + SWEEP_WORDS;
  if (kind != PUBLISH && kind != ASK) return payload + key_words;
  return payload + route_of(launch, tile().first_subscription[item.cell] + item.number).key_words;
}

template <class Grain>
__device__ __forceinline__ void run_grain(const Launch& launch, u32 grain, Overtime overtime) {
  Record* record = record_of(launch, Grain::TYPE, grain);
  const u32 held_before = load_relaxed(&record->held);
  State<Grain> state(launch, reinterpret_cast<char*>(record) + Grain::STATE_AT);
  const Words key{key_of(record), Grain::KEY_WORDS};
  u32 stage[larger(Turn::STAGE_WORDS, 2 + MAX_SENT_WORDS)];
  u32 held = held_before | TOUCHED, letter = NONE;
  Members members;

  ROLLED for (Item item; letter != NONE || members.next(item);) {
    const Header header = tile().header(item.cell);
    const u32 kind = header.kind(), flags = header.flags();
    const u32* argument;
    if (SENDS && kind == DELIVER) {
      const Letters letters = letters_due(launch, flags);
      if (letter == NONE) letter = letters.take_sorted(Grain::TYPE, grain);
      item.method = letters[letter].method;
      argument = letters[letter].words();
      letter = letters[letter].link;
    } else {
      argument = argument_of(launch, item, kind, Grain::KEY_WORDS);
    }
    if (kind == RELEASE) {
      held -= *argument * ONE_HELD;
      continue;
    }

    const bool replay = kind == REPLAY;
    if (replay && flags & FIRST) held &= ~STUCK;
    u32 verdict = BLOCKED;
    if (!(replay ? held & STUCK : held >= ONE_HELD) && !overtime.glance()) {
      const Turn turn{{&launch, Grain::TYPE, grain, header.epoch(), flags}, record, stage};
      const u32 index = item.method - Grain::FIRST_METHOD;
      verdict = dispatch(typename Grain::Methods{}, index, turn, state, item, argument);
    }

    if (verdict == BLOCKED && replay) {
      held |= STUCK;
      tile().late[item.cell] = BLOCKED;
    } else if (verdict == BLOCKED) {
      held += ONE_HELD;
      report(launch, event_for(launch, item, HELD, item.method), key,
             {argument, METHODS[item.method].argument_words});
    } else {
      if (replay) held -= ONE_HELD;
      if (!verdict && METHODS[item.method].writes) held |= DIRTY;
      if (verdict) report(launch, event_for(launch, item, FAILED, item.method, verdict), key);
    }
  }
  state.store();
  if (held != held_before) store_relaxed(&record->held, held);
}

template <class... Grain>
__device__ __forceinline__ void run_grain(List<Grain...>, const Launch& launch, u32 type, u32 grain) {
  Overtime overtime;
  overtime.look();
  (void)((type == Grain::TYPE && (run_grain<Grain>(launch, grain, overtime), true)) || ...);
}

// Hands the group's messages to the host subscriber of a route.
__device__ __forceinline__ void run_host_route(const Launch& launch, const Route& route) {
  Members members;
  ROLLED for (Item item; members.next(item);) {
    const u32 topic_id = tile().header(item.cell).target();
    report(launch, event_for(launch, item, DELIVERED, topic_id, route.operand),
           {tile().payload(item.cell), route.words});
  }
}

// Hands the group's messages to the host, which brings their grains to the device.
__device__ __noinline__ void run_absent(const Launch& launch) {
  Members members;
  ROLLED for (Item item; members.next(item);) {
    const MethodShape method = METHODS[item.method];
    const u32 kind = tile().header(item.cell).kind();
    Words key{tile().payload(item.cell), GRAINS[method.type].key_words};
    if (kind != CALL) {
      const u32 subscription = tile().first_subscription[item.cell] + item.number;
      key.at = routed_key(launch, route_of(launch, subscription), key.at);
    }
    Event event = event_for(launch, item, HELD, item.method);
    event.flags |= ABSENT;
    report(launch, event, key, {argument_of(launch, item, kind, key.count), method.argument_words});
  }
}

}  // namespace wg::rt
