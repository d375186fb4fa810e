// The runtime's side of a turn, on top of the driver and of `undo.cuh`.
#pragma once

#include "driver.h"

namespace wg {

struct Table {
    const void* rows;
    unsigned long long length, version;
};

// The test defines the tables.
Table table_at(unsigned slot);

struct Turn {
    rt::Undo undo;

    const void* key() const { return &driver::key; }
    unsigned long long now() const { return 0; }
    Table table(unsigned slot) const { return table_at(slot); }

    template <unsigned KEY_BYTES, unsigned MESSAGE_BYTES>
    void send(unsigned destination, const void* key, const void* message) {
        driver::sends.put(&destination, 4);
        driver::sends.put(key, KEY_BYTES);
        driver::sends.put(message, MESSAGE_BYTES);
    }
};

// The handler, with a check that it takes at most NOTES notes, and that they undo all that it does.
template <unsigned NOTES, class Handler>
auto undone(Turn& turn, Handler handler) {
    return [&turn, handler](auto& state, auto&... rest) {
        struct alignas(8) { decltype(driver::copy(state)) state; } padded = {state};
        unsigned char before[sizeof padded];
        __builtin_memcpy(before, &padded, sizeof padded);
        rt::Note notes[NOTES + 1000];
        turn.undo = {reinterpret_cast<char*>(&padded), sizeof state, notes};
        const unsigned fault = handler(padded.state, rest...);
        __builtin_memcpy(static_cast<void*>(&state), &padded, sizeof state);
        if (turn.undo.count > NOTES) __builtin_trap();
        turn.undo.roll_back();
        if (__builtin_memcmp(before, &padded, sizeof padded)) __builtin_trap();
        return fault;
    };
}

}  // namespace wg
