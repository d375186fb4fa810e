// Takes turns that it reads from standard input, and writes their outcomes to standard output.
//
// In:  the entry's number (u32), the key (u64), the state, the argument.
// Out: the fault (u32); if it is 0, the state, the reply, and each send as its destination (u32),
//      key and message, and then 0xFFFFFFFF.
//
// It declares what it needs of the C library itself: a header's macros would hide a name that
// clashes on a device, or make one clash that does not.
#pragma once

extern "C" long read(int, void*, unsigned long);
extern "C" long write(int, const void*, unsigned long);

namespace driver {

struct Buffer {
    unsigned char bytes[1 << 16];
    unsigned long start = 0, end = 0;

    void put(const void* from, unsigned long size) {
        if (end + size > sizeof bytes) __builtin_trap();
        __builtin_memcpy(bytes + end, from, size);
        end += size;
    }
};

inline Buffer in, out, sends;
inline unsigned long long key;

inline bool get(void* to, unsigned long size) {
    for (unsigned long at = 0; at < size; ++at) {
        if (in.start == in.end) {
            long got = read(0, in.bytes, sizeof in.bytes);
            if (got <= 0) return false;
            in.start = 0, in.end = got;
        }
        static_cast<unsigned char*>(to)[at] = in.bytes[in.start++];
    }
    return true;
}

template <class T>
T copy(T& value) { return value; }

// Sizes come from Rust, where an empty struct has no bytes.
template <class State, class Argument, class Reply, unsigned STATE, unsigned ARGUMENT, unsigned REPLY,
          class Handler>
void turn(Handler handler) {
    static_assert(sizeof(State) == (STATE ? STATE : 1), "the state's layout");
    static_assert(sizeof(Argument) == (ARGUMENT ? ARGUMENT : 1), "the argument's layout");
    static_assert(sizeof(Reply) == (REPLY ? REPLY : 1), "the reply's layout");
    State state;
    Argument argument;
    Reply reply;
    __builtin_memset(static_cast<void*>(&reply), 0xA5, sizeof reply);
    get(&state, STATE);
    get(&argument, ARGUMENT);
    sends.end = 0;
    const unsigned fault = handler(state, argument, reply), last = ~0u;
    out.put(&fault, 4);
    if (fault) return;
    out.put(&state, STATE);
    out.put(&reply, REPLY);
    out.put(sends.bytes, sends.end);
    out.put(&last, 4);
}

// Each outcome is written at once, so that a crash shows which turn it was in.
inline int serve(void (*const* entries)()) {
    for (unsigned entry; get(&entry, 4) && get(&key, 8); out.end = 0) {
        entries[entry]();
        if (write(1, out.bytes, out.end) != long(out.end)) return 1;
    }
    return 0;
}

}  // namespace driver
