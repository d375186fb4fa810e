// Waiting for another thread, with a deadline.

namespace wg::rt {

// Whatever a thread waits for is in the hands of a running thread or of the host, so the deadline
// passes only if one of those has stopped. The runtime is then broken for good: nothing more is
// answered, and every block leaves.
class Patience {
 public:
  // Waits a moment. Returns false if the runtime is broken.
  __device__ __forceinline__ bool wait(const Launch& launch) {
    pause(20);
    return lasts(launch);
  }

  // The same, for a caller that paces itself.
  __device__ __forceinline__ bool lasts(const Launch& launch) {
    if (++tries_ % 256) return true;
    if (!deadline_) deadline_ = nanos() + launch.patience_nanos;
    if (nanos() <= deadline_ && !load_relaxed(&launch.control->broken)) return true;
    store_relaxed(&launch.control->broken, 1);
    store_host(&launch.signals->broken, 1);
    return false;
  }

 private:
  u32 tries_ = 0;
  u64 deadline_ = 0;
};

template <class Ready>
__device__ __forceinline__ bool wait_until(const Launch& launch, Ready ready) {
  ROLLED for (Patience patience; !ready();) {
    if (!patience.wait(launch)) return false;
  }
  return true;
}

// Whether the time slice has run so far over that turns should wait on the host for the next one.
// Overtime does not begin while turns only wait for the host to read their messages: stashing would give the
// host more to read.
class Overtime {
 public:
  __device__ Overtime() : looked_(cycles()) {}

  // Whether it was seen not to have begun a moment ago.
  __device__ __forceinline__ bool is_far() const { return cycles() - looked_ < 100000; }

  __device__ __forceinline__ bool has_begun() {
    if (is_far()) return false;
    const u64 now = nanos();
    const Launch& launch = block().launch;
    if (now > block().overdue_at &&
        (!SENDS || now > load_relaxed(&launch.control->throttled_at) + launch.overtime_nanos)) {
      return true;
    }
    looked_ = cycles();
    return false;
  }

 private:
  u32 looked_;
};

}  // namespace wg::rt
