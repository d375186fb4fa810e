// $HANDLER::process_message. False also stands for a failure, such as an overflow.
bool process_$STEM_message(device uchar* input_buffer, int input_size,
    device uchar* output_buffer, int output_size) {
$BODY}

// Runs `count` messages that lie one after another. Dispatch at least `count` threads.
[[kernel]] void process_$STEM_batch(
    device uchar* inputs [[buffer(0)]], constant int& input_size [[buffer(1)]],
    device uchar* outputs [[buffer(2)]], constant int& output_size [[buffer(3)]],
    device uchar* results [[buffer(4)]], constant uint& count [[buffer(5)]],
    uint index [[thread_position_in_grid]]) {
    if (index >= count) return;
    results[index] = input_size >= 0 && output_size >= 0 &&
        process_$STEM_message(inputs + long(index) * input_size, input_size,
            outputs + long(index) * output_size, output_size);
}
