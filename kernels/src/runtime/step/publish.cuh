// Making a board out of the pairs in hand, which are a step's offers on it.

namespace wg::rt {

// Finds the lowest and highest cell along each axis.
__device__ __forceinline__ void bound_offers(const Launch& launch, Stripe stripe) {
  const BoardShape& shape = BOARDS[plan().board];
  u32 bounds[6] = {};
  stripe.each([&](u32 item) {
    const u32* position = pool_in_hand(launch)[pairs(launch, plan().side)[plan().first + item].value].words();
#pragma unroll
    for (u32 axis = 0; axis < 3; axis++) {
      const long long far = FARTHEST_CELL, cell = axis < shape.place_words ? cell_of(position[axis], shape.scale) : 0;
      const int near = cell < -far ? -far : cell > far ? far : cell;
      bounds[2 * axis] = larger(bounds[2 * axis], FARTHEST_CELL - near);
      bounds[2 * axis + 1] = larger(bounds[2 * axis + 1], FARTHEST_CELL + near);
    }
  });
#pragma unroll
  for (u32 i = 0; i < 6; i++) {
    const u32 bound = join_block(bounds[i], Largest{});
    if (is_leader()) max_relaxed(&tallies(launch).bounds[i], bound);
  }
}

// As `Grid::new`.
__device__ __forceinline__ void lay_grid(const BoardShape& shape, const u32* bounds, BoardHead& head) {
  u32 buckets[3];
  for (u32 axis = 0; axis < 3; axis++) {
    const u32 span = bounds[2 * axis] + bounds[2 * axis + 1] - 2 * FARTHEST_CELL + 1;
    buckets[axis] = shape.cells[axis] ? shape.cells[axis] : smaller(span, MAX_AXIS_BUCKETS);
  }
  ROLLED while (u64(buckets[0]) * buckets[1] * buckets[2] > 2ull * plan().count) {
    const u32 longest = larger(buckets[0], larger(buckets[1], buckets[2]));
    (buckets[2] == longest ? buckets[2] : buckets[1] == longest ? buckets[1] : buckets[0]) = (longest + 1) / 2;
  }
  for (u32 axis = 0; axis < 3; axis++) {
    const u32 cells = shape.cells[axis];
    head.buckets[axis] = buckets[axis];
    head.scales[axis] = cells ? double(cells - cells % buckets[axis]) / double(shape.size[axis]) : shape.scale;
  }
}

// At least the size of a board with so many rows.
__device__ __forceinline__ u64 board_bytes(const BoardShape& shape, u32 rows) {
  return sizeof(BoardHead) + 32 + u64(rows) * (shape.row_bytes + 4 * (shape.kind == SPACE ? 3 : shape.place_words));
}

// How many of the sorted pairs in hand have a key below `key`.
__device__ __forceinline__ u32 count_below(const Launch& launch, u32 key) {
  u32 low = 0;
  ROLLED for (u32 high = plan().count; low < high;) {
    const u32 middle = (low + high) / 2;
    if (pairs(launch, plan().side)[plan().first + middle].key < key) low = middle + 1;
    else high = middle;
  }
  return low;
}

// Its items are the rows, and for a space as many as there are starts of buckets.
__device__ __forceinline__ void fill_board(const Launch& launch, Stripe stripe) {
  const BoardShape& shape = BOARDS[plan().board];
  BoardHead& head = *head_of(launch, plan().board);
  stripe.each([&](u32 item) {
    u32* after = head.after_rows(shape.row_bytes);
    if (shape.kind == SPACE && item <= head.bucket_count()) after[item] = count_below(launch, item);
    if (item >= head.count) return;
    Envelope& offer = pool_in_hand(launch)[pairs(launch, plan().side)[plan().first + item].value];
    char* row = head.rows() + u64(item) * shape.row_bytes;
    if (shape.kind == SPACE) {
      const Payload words{{offer.words(), u32(shape.place_words) + shape.value_words}};
      ROLLED for (u32 i = 0; i < shape.row_bytes / 4; i += 4) {
        reinterpret_cast<Unit*>(row)[i / 4] = {words[i], {words[i + 1], words[i + 2], words[i + 3]}};
      }
      head.senders(shape.row_bytes)[item] = offer.receiver;
    } else {
      memcpy(row, offer.words() + shape.place_words, shape.row_bytes);
      ROLLED for (u32 i = 0; i < shape.place_words; i++) after[u64(item) * shape.place_words + i] = offer.words()[i];
    }
  });
}

}  // namespace wg::rt
