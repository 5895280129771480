"""Checks and benchmarks for custom ops, for absl tests and pytest."""

from tf_opkit._bench.benchmark import benchmark_op
from tf_opkit._check.compare.check_op import check_op
from tf_opkit._check.compare.sample import Arguments
from tf_opkit._check.fuzz.launch import check_call
from tf_opkit._check.fuzz.recording import record_samples
from tf_opkit._simulator.startup import simulate_gpu

__all__ = [
  "Arguments",
  "benchmark_op",
  "check_call",
  "check_op",
  "record_samples",
  "simulate_gpu",
]
