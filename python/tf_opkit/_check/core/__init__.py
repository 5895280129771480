"""The comparisons, tolerances and checks that the fuzzer and `check_op` share."""
