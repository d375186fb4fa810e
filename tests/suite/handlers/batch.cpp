// Reads an entry's number, the two sizes, the count and the inputs. Runs the entry for more threads
// than there are messages, and writes the outputs and the results.

#include "driver.h"

int main() {
    static unsigned char inputs[1 << 20], outputs[1 << 20], results[1 << 10];
    int header[4];
    driver::get(header, sizeof header);
    const auto [entry, input_size, output_size, count] = header;
    driver::get(inputs, count * input_size);
    __builtin_memset(outputs, 0xEE, sizeof outputs);
    __builtin_memset(results, 0xEE, sizeof results);

    const auto entries = [](auto first, auto... rest) {
        static decltype(first) all[] = {first, rest...};
        return all;
    }(ENTRIES);
    for (unsigned index = 0; index < count + 7u; ++index) {
#ifdef METAL
        entries[entry](inputs, input_size, outputs, output_size, results, count, index);
#else
        blockDim.x = 64, blockIdx.x = index / 64, threadIdx.x = index % 64;
        entries[entry](inputs, input_size, outputs, output_size, results, count);
#endif
    }
    write(1, outputs, count * output_size);
    write(1, results, count);
    return results[count] != 0xEE;
}
