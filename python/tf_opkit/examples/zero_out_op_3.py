"""ZeroOut with an attr that says which element to keep."""

from tf_opkit import _bundled

globals().update(_bundled.functions("examples/zero_out_3", __name__))
