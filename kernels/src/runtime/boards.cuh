// Reading what the last step has offered. `grid.rs` explains how a space is filed.
//
// A board's memory is its head and then its rows. A space's row is a position and a value, and the rows are followed
// by the first row of each bucket, and by each row's sender. Any other board has its values, and then their keys.

namespace wg::rt {

struct alignas(128) BoardHead {
  u32 count;
  u32 buckets[3];
  double scales[3];

  __device__ char* rows() { return reinterpret_cast<char*>(this + 1); }
  __device__ u32 bucket_count() const { return buckets[0] * buckets[1] * buckets[2]; }
  __device__ u32* after_rows(u32 row_bytes) {
    return reinterpret_cast<u32*>(rows() + (u64(count) * row_bytes + 15) / 16 * 16);
  }
  __device__ u32* senders(u32 row_bytes) { return after_rows(row_bytes) + bucket_count() + 1; }
};

// Null until something has been offered.
__device__ __forceinline__ BoardHead* head_of(const Launch& launch, u32 board) {
  char* at = launch.buffers[FIRST_BOARD + board].at;
  return at ? in_device_memory<BoardHead>(at) : nullptr;
}

__device__ __forceinline__ float as_float(u32 bits) {
  float value;
  memcpy(&value, &bits, 4);
  return value;
}

__device__ __forceinline__ bool is_finite(Words position) {
  bool all = true;
  for (u32 i = 0; i < position.count; i++) all &= (position.at[i] & 0x7F800000) != 0x7F800000;
  return all;
}

__device__ __forceinline__ long long cell_of(u32 coordinate, double scale) {
  return static_cast<long long>(::fmin(::fmax(::floor(double(as_float(coordinate)) * scale), -4e18), 4e18));
}

__device__ __forceinline__ u32 bucket_along(const BoardHead& head, u32 axis, u32 coordinate) {
  const long long cell = cell_of(coordinate, head.scales[axis]), count = head.buckets[axis];
  const long long rest = cell == int(cell) ? int(cell) % int(count) : cell % count;
  return rest < 0 ? rest + count : rest;
}

// How far a loop over neighbours has come. A handler has it as plain words.
struct Cursor {
  u64 candidates;
  BoardHead* head;
  u32 board, row, end, run;
  u32 position[3], first[3];

  // Sets the rows of the run of buckets with this number. Each line of three buckets has two runs, of which the
  // second is empty unless the line wraps. Returns the next number.
  __device__ __forceinline__ u32 enter(u32 number) {
    const u32 width = head->buckets[0], height = head->buckets[1], depth = head->buckets[2];
    const u32 line = number / 2, lines = smaller(height, 3), last = first[0] + smaller(width, 3);
    const u32 layer = (line >= lines) + (line >= 2 * lines);
    const u32 y = first[1] + line - layer * lines, z = first[2] + layer;
    const u32* starts = head->after_rows(BOARDS[board].row_bytes) +
                        ((z >= depth ? z - depth : z) * height + (y >= height ? y - height : y)) * width;
    row = starts[number % 2 ? 0 : first[0]];
    end = starts[number % 2 ? last - width : smaller(last, width)];
    return number + (last > width ? 1 : 2);
  }
};

// Finds the offset from a position to the one at the front of a row, and after that its length squared.
template <u32 AXES>
__device__ __forceinline__ void measure(const BoardShape& shape, const u32* position, const Unit front, float* found) {
  const u32 place[] = {front.tag, front.words[0], front.words[1]};
#pragma unroll
  for (u32 axis = 0; axis < AXES; axis++) {
    float offset = as_float(place[axis]) - as_float(position[axis]);
    if (shape.size[0] > 0) offset -= shape.size[axis] * ::rintf(offset / shape.size[axis]);
    found[AXES] = axis ? found[AXES] + offset * offset : offset * offset;
    found[axis] = offset;
  }
}

// Whether the key of a row comes before `key`, or else is that if `or_is`.
template <u32 WORDS>
__device__ __forceinline__ bool comes_before(const u32* row, const u32* key, bool or_is) {
  for (u32 i = WORDS; i--;) {
    if (row[i] != key[i]) return row[i] < key[i];
  }
  return or_is;
}

}  // namespace wg::rt

namespace wg {

template <class Result, rt::u32 POSITION_BYTES, class Turn, class Position>
__device__ __forceinline__ Result neighbours(const Turn* turn, rt::u32 space, const Position& position) {
  using namespace rt;
  const u32 board = space & ~TO_BOARD;
  Cursor cursor = {0, head_of(*turn->sends.launch, board), board};
  memcpy(cursor.position, &position, POSITION_BYTES);
  if (cursor.head && cursor.head->count && is_finite({cursor.position, POSITION_BYTES / 4})) {
#pragma unroll
    for (u32 axis = 0; axis < POSITION_BYTES / 4; axis++) {
      const u32 own = bucket_along(*cursor.head, axis, cursor.position[axis]);
      cursor.first[axis] = (own ? own : cursor.head->buckets[axis]) - 1;
    }
    const u32 runs = 2 * smaller(cursor.head->buckets[1], 3) * smaller(cursor.head->buckets[2], 3);
    ROLLED for (u32 run = 0; run < runs; cursor.candidates += cursor.end - cursor.row) run = cursor.enter(run);
    cursor.row = cursor.end;
  }
  Result result;
  static_assert(sizeof(Result) == sizeof(Cursor));
  memcpy(&result, &cursor, sizeof(Cursor));
  return result;
}

// Passes one candidate, of which there must be another. Gives it, and returns whether it is near.
template <class Result, rt::u32 POSITION_BYTES, rt::u32 VALUE_AT, rt::u32 VALUE_BYTES, class Words, class Neighbour>
__device__ __forceinline__ Result next_neighbour(Words* words, Neighbour* neighbour) {
  using namespace rt;
  constexpr u32 AXES = POSITION_BYTES / 4, ROW_BYTES = (POSITION_BYTES + VALUE_BYTES + 15) / 16 * 16;
  Cursor cursor;
  memcpy(&cursor, words, sizeof(Cursor));
  ROLLED while (cursor.row == cursor.end) cursor.run = cursor.enter(cursor.run);
  const Unit* row = in_device_memory<Unit>(cursor.head->rows() + u64(cursor.row++) * ROW_BYTES);
  memcpy(words, &cursor, sizeof(Cursor));

  const BoardShape& shape = BOARDS[cursor.board];
  float found[AXES + 1];
  measure<AXES>(shape, cursor.position, *row, found);
  // All of it is written, or else the compiler would keep the last one.
  memcpy(neighbour, found, sizeof(found));
  if constexpr (VALUE_BYTES > 0) {
    memcpy(reinterpret_cast<char*>(neighbour) + VALUE_AT, reinterpret_cast<const u32*>(row) + AXES, VALUE_BYTES);
  }
  return found[AXES] < shape.radius * shape.radius;
}

template <class Slice, rt::u32 KEY_BYTES, class Turn>
__device__ __forceinline__ Slice offered(const Turn* turn, rt::u32 named, const void* wanted) {
  using namespace rt;
  const u32 board = named & ~TO_BOARD;
  constexpr u32 WORDS = words_for(KEY_BYTES);
  BoardHead* head = head_of(*turn->sends.launch, board);
  if (!head) return {nullptr, 0};
  u32 key[larger(WORDS, 1)] = {}, ends[2];
  if constexpr (KEY_BYTES > 0) memcpy(key, wanted, KEY_BYTES);
  const u32* keys = head->after_rows(BOARDS[board].row_bytes);
#pragma unroll
  for (u32 side = 0, low = 0; side < 2; ends[side++] = low) {
    ROLLED for (u32 high = head->count; low < high;) {
      const u32 middle = (low + high) / 2;
      if (comes_before<WORDS>(keys + u64(middle) * WORDS, key, side)) low = middle + 1;
      else high = middle;
    }
  }
  return {reinterpret_cast<decltype(Slice::at)>(head->rows() + u64(ends[0]) * BOARDS[board].row_bytes), ends[1] - ends[0]};
}

// A method's total, as a slice of one or none.
template <class Slice, class Turn>
__device__ __forceinline__ Slice total(const Turn* turn, rt::u32 method) {
  return offered<Slice, 0>(turn, rt::METHODS[method].total, nullptr);
}

}  // namespace wg
