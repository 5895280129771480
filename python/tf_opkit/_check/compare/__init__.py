"""`check_op`, which tests an op in the caller's process."""
