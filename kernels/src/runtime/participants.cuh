// The grains that a transaction's message names. It starts with their keys, each padded to whole words.

namespace wg::rt {

// Of a method's number, or of a turn's destination.
__device__ __forceinline__ bool is_transaction(u32 method) {
  return TRANSACTS && method >= FIRST_TRANSACTION && method < TO_BOARD;
}

__device__ __forceinline__ bool is_transaction(Header header) {
  return TRANSACTS && (header.kind() == CALL || header.kind() == REPLAY) && is_transaction(header.target());
}

__device__ __forceinline__ const TransactionShape& shape_of(u32 method) {
  return TRANSACTIONS[method - FIRST_TRANSACTION];
}

// Calls `visit` with the place and the shape of each of a transaction's grains.
template <class Visit>
__device__ __forceinline__ void over_participants(u32 method, Visit visit) {
  const TransactionShape& shape = shape_of(method);
#pragma unroll
  for (int place = 0; place < int(PARTICIPANTS); place++) {
    if (u32(place) < shape.count) visit(place, shape.participants[place]);
  }
}

__device__ __forceinline__ bool owns_participants(const Launch& launch, u32 method, const u32* message) {
  bool all = true;
  if (launch.reach & LACKS_SHARDS) {
    over_participants(method, [&](u32, ParticipantShape it) { all &= owns(launch, {message + it.key_at,
        key_words_of(it.type)}); });
  }
  return all;
}

// Whether a message names a grain twice that the transaction may change.
__device__ __forceinline__ bool repeats_grain(u32 method, const u32* message) {
  bool repeats = false;
  over_participants(method, [&](u32 place, ParticipantShape own) {
    over_participants(method, [&](u32 before, ParticipantShape other) {
      if (before >= place || other.type != own.type || !(own.writes || other.writes)) return;
      u32 differs = 0;
      over_key<1>(key_words_of(own.type), [&](u32 i) { differs |= message[own.key_at + i] ^ message[other.key_at + i]; });
      repeats |= !differs;
    });
  });
  return repeats;
}

// Writes a tuple of keys into a zeroed message. Returns the word at which the argument starts.
__device__ __forceinline__ u32 spread_keys(u32 method, const void* keys, u32* message) {
  over_participants(method, [&](u32, ParticipantShape it) {
    memcpy(message + it.key_at, static_cast<const char*>(keys) + it.tuple_at, it.key_bytes);
  });
  return shape_of(method).argument_at;
}

}  // namespace wg::rt
