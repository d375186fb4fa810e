// The event ring, in mapped memory, for all that a reply in a lane cannot say.
//
// A thread takes its position while it holds the lock of the grain or subscriber that an event is
// about, so the host sees those events in order. The host empties the event ring without ever
// waiting for a user's code, so a thread that finds it full waits only briefly.

namespace wg::rt {

// Rereads how far the host has come, and tells whether all before `position` fits in `cells`.
__device__ __forceinline__ bool events_fit(const Launch& launch, u32 position, u32 cells) {
  const u32 read = load_host(&launch.signals->events_read);
  store_relaxed(&launch.control->events_read, read);
  return int(position - read) <= int(cells);
}

// The message that an event answers, if it came by a lane.
struct Origin {
  u32 lane_and_item = NO_LANE, position = 0;
};

struct Event {
  u32 kind, generation, flags, target, detail;
  Origin origin;
};

// Writes an event of `header.cells()` cells.
__device__ __forceinline__ void write_event(const Launch& launch, Header header, const Payload& payload) {
  const auto fits = [&](u32 end) {
    if (header.kind() >= SENT) store_relaxed(&launch.control->throttled_at, nanos());
    return events_fit(launch, end, EVENT_CELLS);
  };
  const u32 cells = header.cells();
  const u32 position = add_together(&launch.control->events_tail, cells), end = position + cells;
  if (int(end - load_relaxed(&launch.control->events_read)) > int(EVENT_CELLS) &&
      !wait_until(launch, [&] { return fits(end); })) {
    return;
  }
  if (cells > 1) return write_cells(launch.event_ring, EVENT_CELLS, position, header, payload);
  const u32 lap = mark(position, EVENT_CELLS);
  store_pair_together(launch.event_ring + 2 * (position % EVENT_CELLS),
                      {header.first | lap, {payload[0], payload[1], payload[2]}},
                      {header.second | lap, {payload[3], payload[4], payload[5]}});
}

__device__ __noinline__ void report(const Launch& launch, Event event, Words a, Words b = {},
                                    Words c = {}) {
  const u32 front[EVENT_WORDS] = {event.origin.lane_and_item, event.origin.position, event.detail};
  const Payload payload{{front, EVENT_WORDS}, a, b, c};
  const u32 cells = cells_for(payload.count());
  write_event(launch, Header::make(event.kind, event.generation, cells, event.flags, event.target), payload);
}

// An event that is only a message.
__device__ __noinline__ void emit(const Launch& launch, Header header, Words a, Words b = {}) {
  write_event(launch, header, {a, b});
}

// An event about an item of the tile. The reply to its message will tell the host to wait for it.
__device__ __forceinline__ Event event_for(const Item& item, u32 kind, u32 target, u32 detail = 0) {
  const Header header = item.header();
  const u32 flags = header.flags();
  if (!tile().from_lane) return {kind, header.generation(), flags, target, detail, {}};
  add_relaxed(&tile().late[item.cell()], 1);
  const Origin origin{tile().team | item.number << 8, tile().start + item.cell()};
  return {kind, header.generation(), flags, target, detail, origin};
}

}  // namespace wg::rt
