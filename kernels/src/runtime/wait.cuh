// Waiting for another thread, with a deadline.

namespace wg::rt {

// Whatever a thread waits for is in the hands of a running thread or of the host, so the deadline
// passes only if one of those has stopped. The runtime is then broken for good: this returns
// false, nothing more is answered, and every block leaves.
template <class Ready>
__device__ __forceinline__ bool wait_until(const Launch& launch, Ready ready) {
  if (ready()) return true;
  const u64 deadline = nanos() + launch.patience_nanos;
  ROLLED for (u32 tries = 1; !ready(); tries++) {
    pause(20);
    if (tries % 256 == 0 && (nanos() > deadline || load_relaxed(&launch.control->broken))) {
      store_relaxed(&launch.control->broken, 1);
      store_host(&launch.signals->broken, 1);
      return false;
    }
  }
  return true;
}

// Whether the stay has run so far over that turns should wait on the host for the next one.
class Overtime {
 public:
  __device__ Overtime() : looked_(cycles()) {}

  __device__ bool look() { return overdue_ = nanos() > tile().overdue_at; }

  // As `look`, but cheap enough for every turn.
  __device__ __forceinline__ bool glance() {
    if (cycles() - looked_ < 100000) return overdue_;
    looked_ = cycles();
    return look();
  }

 private:
  u32 looked_;
  bool overdue_ = false;
};

}  // namespace wg::rt
