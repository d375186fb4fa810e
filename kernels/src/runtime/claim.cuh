// Finding a block's next tile. Only its first thread does this.
//
// Reads across PCIe slow each other down, so one block of a team polls the lane, and seldom once
// the lane has gone quiet. It calls the others in when it finds more than a tile. It reads the
// next cell along with the tail, so a lone message costs one trip across the link.

namespace wg::rt {

// Whether every message that grains sent in this epoch has run. Both counts only grow, so if all
// that had finished is all that has started since, nothing was in flight in between.
__device__ __noinline__ bool rings_are_quiet(const Launch& launch, u32 epoch) {
  const Ring* rings = launch.control->rings;
  u32 open = 0;
  ROLLED for (u32 i = 0; SENDS && i < launch.teams; i++) open -= load_acquire(&rings[i].finished[epoch]);
  ROLLED for (u32 i = 0; SENDS && i < launch.teams; i++) open += load_relaxed(&rings[i].started[epoch]);
  return open == 0;
}

class Claimer {
  static constexpr u64 HOT_NANOS = 300000, COLD_POLL_NANOS = 50000, HERALD_NANOS = 50000;

 public:
  __device__ explicit Claimer(const Launch& launch) : leave_at_(nanos() + launch.stay_nanos) {}

  __device__ u64 leave_at() const { return leave_at_; }
  __device__ bool was_busy() const { return busy_; }

  // Sets the tile's cells, or a count of 0 when the stay is over.
  __device__ __forceinline__ void claim(const Launch& launch) {
    Control& control = *launch.control;
    Ring& ring = control.rings[team(launch)];
    Cursors& cursors = control.lanes[team(launch)];
    const Lane& lane = launch.lanes[team(launch)];
    tile().count = 0;
    ROLLED for (bool called_in = false;;) {
      const u64 now = nanos();
      // The host parks after a launch without work, so each block looks at least once.
      if (now > leave_at_ && has_looked_) return;
      has_looked_ = true;
      if (blockIdx.x == gridDim.x - 1 && now > herald_at_) {
        herald(launch);
        herald_at_ = now + HERALD_NANOS;
      }

      // All these loads are in flight together.
      const u32 leave = load_relaxed(&control.leave), broken = load_relaxed(&control.broken);
      const u32 outbox_read = load_relaxed(&control.outbox_read);
      const u32 outbox_tail = load_relaxed(&control.outbox_tail);
      const u32 ring_head = SENDS ? load_relaxed(&ring.cursors.claimed) : 0;
      const u32 ring_tail = SENDS ? load_relaxed(&ring.tail) : 0;
      const u32 head = load_relaxed(&cursors.claimed), backlog = load_relaxed(&cursors.backlog);
      const bool polls = called_in || (blockIdx.x < launch.teams && now >= poll_at_);
      Unit first{}, second{};
      u32 tail = head;
      if (polls) {
        first = load_unit(lane.requests + 2 * (guess_ % LANE_CELLS));
        second = load_unit(lane.requests + 2 * (guess_ % LANE_CELLS) + 1);
        tail = load_host(&lane.tail);
      }

      if (broken || int(leave - launch.number) >= 0) return;
      if (int(outbox_tail - outbox_read) > int(OUTBOX_CELLS / 2) &&
          !outbox_fits(launch, outbox_tail, OUTBOX_CELLS / 2)) {
        busy_ = true;
        pause(2000);
        continue;
      }

      // A lane that has work gets every other tile, or one in 16 while the ring is long. Else the
      // ring of a busy lane's team falls behind all others, and the messages of every cycle pile up
      // in it.
      const bool lane_has_work = int(tail - head) > 0;
      const u32 ring_share = int(ring_tail - ring_head) > int(launch.ring_cells / 16) ? 15 : 1;
      const bool lane_is_due = ring_tiles_ >= ring_share && (lane_has_work || (backlog && !polls));
      if (!lane_is_due && take(ring.cursors, ring_head, ring_tail)) {
        tile().from_lane = tile().has_first_cell = false;
        ring_tiles_ = smaller(ring_tiles_ + 1, 15);
        if (polls && !lane_has_work) cool(now);
        return;
      }
      if (polls) {
        const bool took = take(cursors, head, tail);
        const u32 more = took && tile().start + tile().count != tail;
        if (more != backlog) store_relaxed(&cursors.backlog, more);
        if (took) {
          const u32 lap = mark(guess_, LANE_CELLS);
          tile().from_lane = true;
          tile().has_first_cell =
              tile().start == guess_ && (first.tag & 15) == lap && (second.tag & 15) == lap;
          tile().put(0, first);
          tile().put(1, second);
          guess_ = tile().start + tile().count;
          hot_until_ = now + HOT_NANOS;
          poll_at_ = 0;
          ring_tiles_ = 0;
          return;
        }
        guess_ = head;
        cool(now);
      }
      called_in = backlog && !polls;
      if (!called_in && !polls) pause(200);
    }
  }

 private:
  __device__ void cool(u64 now) { poll_at_ = now < hot_until_ ? 0 : now + COLD_POLL_NANOS; }

  // Claims as many of the cells before `tail` as a tile holds.
  __device__ __forceinline__ bool take(Cursors& cursors, u32 head, u32 tail) {
    ROLLED while (int(tail - head) > 0) {
      const u32 count = smaller(tail - head, THREADS);
      const u32 found = swap_if_relaxed(&cursors.claimed, head, head + count);
      if (found == head) {
        tile().start = head;
        tile().count = count;
        return busy_ = true;
      }
      head = found;
    }
    return false;
  }

  // One block passes the host's word on to the others, and ends a storm.
  __device__ static void herald(const Launch& launch) {
    Control& control = *launch.control;
    store_relaxed(&control.leave, load_host(&launch.signals->leave));
    if (load_relaxed(&control.storm) && rings_are_quiet(launch, 0) && rings_are_quiet(launch, 1)) {
      store_relaxed(&control.storm, 0);
    }
  }

  u64 leave_at_, hot_until_ = 0, poll_at_ = 0, herald_at_ = 0;
  u32 guess_ = 0;  // where the lane's head was when this block last saw it
  u32 ring_tiles_ = 0;  // since its last tile of the lane
  bool busy_ = false, has_looked_ = false;
};

}  // namespace wg::rt
