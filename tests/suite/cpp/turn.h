// The runtime's side of a turn, on top of the driver.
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

}  // namespace wg
