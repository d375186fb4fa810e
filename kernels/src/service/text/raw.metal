    // The handler works on copies in the thread's own memory, which hold $LIMIT bytes each.
    if (input_size < 0 || input_size > $LIMIT || output_size < 0) return false;
    if (output_size > $LIMIT) output_size = $LIMIT;
    uchar input_copy[$LIMIT], output_copy[$LIMIT];
    for (int i = 0; i < input_size; ++i) input_copy[i] = input_buffer[i];
    for (int i = 0; i < output_size; ++i) output_copy[i] = output_buffer[i];
    $INPUT input{input_copy, uint(input_size)};
    $OUTPUT output{output_copy, uint(output_size)};
    $RESULT done = false;
    if ($CALLEE(input, output, done) != 0) return false;
    for (int i = 0; i < output_size; ++i) output_buffer[i] = output_copy[i];
    return done;
