    if (input_size < 0 || output_size < 0) return false;
    $INPUT input{const_cast<unsigned char*>(input_buffer), unsigned(input_size)};
    $OUTPUT output{output_buffer, unsigned(output_size)};
    $RESULT done = false;
    return $CALLEE(input, output, done) == 0 && done;
