"""Checks for custom ops, for absl tests and pytest."""

from tf_opkit._check.launch import check_call
from tf_opkit._check.recording import record_samples
from tf_opkit._check_op.check_op import check_op
from tf_opkit._simulator.starting import simulate_gpu

__all__ = ["check_call", "check_op", "record_samples", "simulate_gpu"]
