"""The fuzzer `opkit check` in `fuzz`, `check_op` in `compare`, and their `core`."""
