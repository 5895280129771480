"""`opkit bench` and `benchmark_op`: times an op beside a reference."""
