// A turn of which NVRTC can assume nothing.
namespace wg {

struct Table {
    const void* rows;
    unsigned long long length, version;
};

struct Turn {
    unsigned long long words[2];
    Table tables[4];
    unsigned char sent[256];

    __device__ const void* key() const { return words; }
    __device__ unsigned long long now() const { return words[1]; }
    __device__ Table table(unsigned slot) const { return tables[slot]; }

    template <unsigned KEY_BYTES, unsigned MESSAGE_BYTES>
    __device__ void send(unsigned destination, const void* key, const void* message) {
        memcpy(sent + destination, key, KEY_BYTES);
        memcpy(sent + destination + KEY_BYTES, message, MESSAGE_BYTES);
    }
};

}  // namespace wg
