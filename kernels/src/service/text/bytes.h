// Copies values between buffers that need not be aligned.
namespace warpgrain_bytes {

template <class To>
$FUNCTION void zero(To to, unsigned size) {
    for (unsigned i = 0; i < size; ++i) to[i] = 0;
}

template <class To, class From>
$FUNCTION void copy(To to, From from, unsigned size) {
    for (unsigned i = 0; i < size; ++i) to[i] = from[i];
}

// Copies a tag, a length or a bool, cut to `most`, and returns it.
template <class To, class From>
$FUNCTION unsigned count(To to, From from, unsigned size, unsigned most) {
    unsigned value = 0;
    for (unsigned i = 0; i < size; ++i) value |= unsigned(from[i]) << 8 * i;
    if (value > most) value = most;
    for (unsigned i = 0; i < size; ++i) to[i] = (unsigned char)(value >> 8 * i);
    return value;
}

// Copies the longest start that is UTF-8 without NUL.
template <class To, class From>
$FUNCTION void text(To to, From from, unsigned size) {
    for (unsigned at = 0; at < size;) {
        const unsigned lead = from[at];
        const unsigned length = lead < 0x80 ? 1 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
        if (lead == 0 || (lead >= 0x80 && lead < 0xC2) || lead > 0xF4 || length > size - at) return;
        // The second byte's range shuts out overlong forms, surrogates and all past U+10FFFF.
        unsigned low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
        unsigned high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
        for (unsigned i = 1; i < length; ++i, low = 0x80, high = 0xBF) {
            if (from[at + i] < low || from[at + i] > high) return;
        }
        copy(to + at, from + at, length);
        at += length;
    }
}

}  // namespace warpgrain_bytes
