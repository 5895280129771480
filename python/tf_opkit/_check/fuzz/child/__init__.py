"""What runs in the process that calls an op, and may crash."""
