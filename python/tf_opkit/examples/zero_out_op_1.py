"""ZeroOut for int32: the smallest whole op."""

from tf_opkit._runtime import bundled

globals().update(bundled.functions("examples/zero_out_1"))
