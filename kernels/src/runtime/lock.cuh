// A ticket lock in one word: the next ticket in the high half, the one being served in the low.
//
// The lock gives a grain one turn at a time, and the tickets give it its order: a queue's tiles
// take their tickets one after the other, and then run side by side. A thread holds one ticket at
// most, and waits for nothing else that a later ticket holds, so no cycle can form. A transaction
// holds several, and joint_pass.cuh keeps those in one order.

namespace wg::rt {

class Ticket {
 public:
  Ticket() = default;
  __device__ explicit Ticket(u32* lock) : lock_(lock), seen_(add_acquire(lock, 1u << 16)) {}

  // Takes a ticket without acquiring, and returns what it has `seen`.
  __device__ static u32 draw(u32* lock) { return add_relaxed(lock, 1u << 16); }

  // A ticket that another thread of the block has taken.
  __device__ Ticket(u32* lock, u32 seen) : lock_(lock), seen_(seen) {}
  __device__ u32 seen() const { return seen_; }

  __device__ bool is_taken() const { return lock_; }

  // How many tickets came first, when the thread last looked.
  __device__ u32 ahead() const { return (number() - seen_) & 0xFFFF; }

  // Spinning on acquires would empty the cache of the block's running turns. Only in a long line,
  // where each handover counts, does the next thread do so.
  __device__ void look() {
    const bool is_next = was_far_ && ahead() == 1;
    was_far_ |= ahead() > 2;
    if (is_next) {
      ROLLED for (u32 looks = 0; looks < 16 && ahead(); looks++) note(load_acquire(lock_));
    } else {
      glance();
      if (!ahead()) acquire(lock_);
    }
  }

  // Looks without acquiring.
  __device__ void glance() { note(load_relaxed(lock_)); }

  __device__ void release() const { add_release(lock_, step()); }

  // Lets the next ticket be served, without releasing any write.
  __device__ void pass_on() const { add_relaxed(lock_, step()); }

 private:
  __device__ u32 number() const { return seen_ >> 16; }
  // The low half must not carry into the high one.
  __device__ u32 step() const { return number() == 0xFFFF ? 0u - 0xFFFF : 1; }
  __device__ void note(u32 word) { seen_ = (seen_ & 0xFFFF0000) | (word & 0xFFFF); }

  u32* lock_ = nullptr;
  u32 seen_ = 0;
  bool was_far_ = false;
};

}  // namespace wg::rt
