"""ZeroOut with an attr that says which element to keep."""

from tf_opkit._runtime import bundled

globals().update(bundled.functions("examples/zero_out_3"))
