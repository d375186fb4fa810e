// A ticket lock in one word: the next ticket in the high half, the one being served in the low.
//
// The lock gives a grain one turn at a time, and the tickets give it its order: a queue's tiles
// take their tickets one after the other, and then run side by side. A thread holds one ticket at
// most, and waits for nothing else that a later ticket holds, so no cycle can form.

namespace wg::rt {

class Ticket {
 public:
  Ticket() = default;
  __device__ explicit Ticket(u32* lock) : lock_(lock), seen_(add_acquire(lock, 1u << 16)) {}

  __device__ bool is_up() const {
    return number() == (seen_ & 0xFFFF) || (load_acquire(lock_) & 0xFFFF) == number();
  }

  // The low half must not carry into the high one.
  __device__ void release() const { add_release(lock_, number() == 0xFFFF ? 0u - 0xFFFF : 1); }

 private:
  __device__ u32 number() const { return seen_ >> 16; }

  u32* lock_ = nullptr;
  u32 seen_ = 0;
};

}  // namespace wg::rt
