// $HANDLER::process_message. False also stands for a failure, such as an overflow.
__device__ bool process_$STEM_message(const unsigned char* input_buffer, int input_size,
    unsigned char* output_buffer, int output_size) {
$BODY}

// Runs `count` messages that lie one after another. Launch at least `count` threads.
extern "C" __global__ void process_$STEM_batch(const unsigned char* inputs, int input_size,
    unsigned char* outputs, int output_size, unsigned char* results, unsigned count) {
    const long long index = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= count) return;
    results[index] = input_size >= 0 && output_size >= 0 &&
        process_$STEM_message(inputs + index * input_size, input_size,
            outputs + index * output_size, output_size);
}
