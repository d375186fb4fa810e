// Running one transaction, under the locks of all its grains, by the rules of run.cuh.
//
// If any of its grains must wait, all are stashed, and the host replays the transaction when it is the first
// message of each. A grain that is only read may be named twice. So every status word is read before any is written,
// and a repeat only writes the same again.

namespace wg::rt {

// The grains of a thread's item.
struct Receivers {
  Receiver of[larger(PARTICIPANTS, 1)];
};

// Tells the host that the thread's transaction has failed or must wait. `absent` has a bit for each of its grains
// that is not on the device.
__device__ __noinline__ void hand_over_transaction(const Launch& launch, u32 verdict, u32 absent) {
  const Item& item = tile().items[threadIdx.x];
  const Header header = item.header();
  const Words message{tile().payload(item.cell()), key_words_of(type_of(item.method)) + METHODS[item.method].argument_words};
  if (verdict == BLOCKED && header.kind() == REPLAY) {
    tile().late[item.cell()] = BLOCKED;
  } else if (SENDS && verdict == STORM && !tile().from_lane) {
    emit(launch, Header::make(STORMED, header.generation(), cells_for(message.count), header.flags(), item.method), message);
  } else {
    const bool waits = verdict == BLOCKED;
    report(launch, event_for(item, waits ? STASHED : FAILED, item.method, waits ? absent : verdict), message);
  }
}

// Stashes those of a transaction's grains that are on the device, since the others are not.
__device__ __noinline__ void stash_transaction(const Launch& launch, Receivers receivers) {
  u32 statuses[larger(PARTICIPANTS, 1)], absent = 0;
  const auto word = [&](u32 place) {
    return &record_of(launch, receivers.of[place].type, receivers.of[place].number)->status;
  };
  const auto is_here = [&](u32 place) { return receivers.of[place].type < GRAIN_TYPES; };
  const u32 method = tile().items[threadIdx.x].method;
  over_participants(method, [&](u32 place, ParticipantShape) {
    if (is_here(place)) statuses[place] = load_relaxed(word(place));
    else absent |= 1 << place;
  });
  over_participants(method, [&](u32 place, ParticipantShape) {
    if (is_here(place)) store_relaxed(word(place), (statuses[place] | TOUCHED) + ONE_STASHED);
  });
  hand_over_transaction(launch, BLOCKED, absent);
}

// One grain, while a transaction has it.
template <class Participant>
struct Taken {
  using Grain = typename Participant::Grain;

  u32 grain;
  Record* record;
  u32 before, status;
  State<Grain> state;
  Noted noted;

  __device__ Taken(const Launch& launch, u32 number)
      : grain(number),
        record(record_of(launch, Grain::TYPE, number)),
        before(record->status),
        status((before | TOUCHED) & ~(Grain::RESTARTS_IN_PLACE ? GONE : 0)),
        state(launch, visit_state(launch, Grain::TYPE, number), Participant::BACKUP_AT),
        noted(noted_dues(state, before)) {}

  __device__ bool must_wait(bool replay) const { return replay ? status & (STUCK | GONE) : status >= GONE; }

  __device__ void roll_back() {
    if (Participant::WRITES) state.roll_back();
  }

  __device__ void keep() {
    if (!Participant::WRITES) return;
    state.keep();
    if (!(status & DIRTY) && (status & FRESH || state.has_changed())) status = (status & ~FRESH) | DIRTY;
    state.store();
  }

  __device__ void give_back(const Launch& launch, bool replay, u32 verdict) {
    if (verdict == BLOCKED) status = replay ? status | STUCK : status + ONE_STASHED;
    else if (replay) status -= ONE_STASHED;
    note_visit(launch, grain, state, before, status, noted, 0);
    if (verdict != BLOCKED) add_relaxed(&tile().turns[Grain::TYPE], 1);
  }
};

// Returns 0, BLOCKED or why it failed. Its messages are those of its first grain.
template <class Transaction, class... Participant>
__device__ __forceinline__ u32 take_transaction(const Launch& launch, Receiver first, Taken<Participant>&... taken) {
  const Item& item = tile().items[threadIdx.x];
  u32* message = tile().words + item.call.payload;
  InWords<typename Transaction::Argument, Transaction::ARGUMENT_BYTES> argument;
  InWords<typename Transaction::Reply, Transaction::REPLY_BYTES> reply;
  copy_words<argument.COUNT>(argument.words, message + Transaction::ARGUMENT_AT);
  u64 keys[Transaction::KEYS_BYTES / 8 + 1] = {};
  (memcpy(reinterpret_cast<char*>(keys) + Participant::TUPLE_AT, message + Participant::KEY_AT,
      Participant::KEY_BYTES), ...);
  u32 stage[larger(Turn::STAGE_WORDS, 2 + MAX_SENT_WORDS)];
  Turn turn{{&launch, first.type, first.number, item.header().generation(), item.header().flags()}, keys, stage};
  ROLLED for (;; turn.repeat()) {
    u32 verdict = Transaction::run(turn, taken.state.begin(Participant::WRITES)..., argument.value, reply.value);
    const bool refuses = Transaction::MAY_REFUSE && !verdict && reply.words[0] & 0xFF;
    const bool unwritten = turn.staged && !turn.repeating;
    if (!verdict && !refuses && unwritten) verdict = turn.commit();
    if (!verdict && !refuses && !(unwritten && turn.staged > Turn::STAGE_WORDS)) {
      (taken.keep(), ...);
      break;
    }
    (taken.roll_back(), ...);
    if (verdict) return verdict;
    if (refuses) break;
  }
  if (reply.COUNT && item.call.room >= larger(reply.COUNT, 1)) copy_words<reply.COUNT>(message, reply.words);
  return 0;
}

template <class Transaction, class... Participant>
__device__ __forceinline__ void run_taken(const Launch& launch, Receiver first, bool is_late, Taken<Participant>... taken) {
  const bool replay = tile().items[threadIdx.x].header().kind() == REPLAY;
  u32 verdict = BLOCKED;
  if (!(is_late | ... | taken.must_wait(replay))) verdict = take_transaction<Transaction>(launch, first, taken...);
  if (verdict) hand_over_transaction(launch, verdict, 0);
  (taken.give_back(launch, replay, verdict), ...);
}

template <class Transaction, class... Participant>
__device__ __forceinline__ void run_one(List<Participant...>, const Launch& launch, const Receivers& receivers,
    bool is_late) {
  if ((... | (receivers.of[Participant::PLACE].type >= GRAIN_TYPES))) return stash_transaction(launch, receivers);
  run_taken<Transaction>(launch, receivers.of[0], is_late, Taken<Participant>(launch,
      receivers.of[Participant::PLACE].number)...);
}

// Runs the thread's item. If the time slice `is_late`, it waits on the host instead.
template <class... Transaction>
__device__ __forceinline__ void run_transaction(List<Transaction...>, const Launch& launch,
                                                [[maybe_unused]] const Receivers& receivers, [[maybe_unused]] bool is_late) {
  [[maybe_unused]] const u32 method = tile().items[threadIdx.x].method;
  (void)(((sizeof...(Transaction) == 1 || method == Transaction::METHOD) &&
          (run_one<Transaction>(typename Transaction::Participants{}, launch, receivers, is_late), true)) || ...);
}

}  // namespace wg::rt
