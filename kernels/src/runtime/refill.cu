// Counting the cells that the host has written to the rings, between launches.

namespace wg::rt {

struct Refill {
  u32 cells[2];   // of each generation, written from the tail on
  u32 overflows;  // whether more messages of the ring wait on the host
  u32 empties;    // whether the messages before the tail are taken out
};

}  // namespace wg::rt

// Run by one thread for each ring.
extern "C" __global__ void warpgrain_refill(const __grid_constant__ wg::rt::Launch launch,
                                            const wg::rt::Refill* refills) {
  using namespace wg::rt;
  const Refill refill = refills[threadIdx.x];
  Ring& ring = launch.control->rings[threadIdx.x];
  if (refill.empties) {
    ring.cursors.claims = u64(ring.tail) << 32 | ring.tail;
    ring.cursors.ticketed = ring.tail;
  }
  for (u32 generation = 0; generation < 2; generation++) {
    if (refill.empties) ring.finished[generation] = ring.started[generation];
    ring.started[generation] += refill.cells[generation];
    ring.tail += refill.cells[generation];
  }
  ring.used = (ring.tail - u32(ring.cursors.claims)) | (refill.overflows ? OVERFLOWS : 0);
}
