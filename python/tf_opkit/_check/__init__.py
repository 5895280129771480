"""The checkers: `fuzz` is `opkit check`, and `compare` is `check_op`."""
