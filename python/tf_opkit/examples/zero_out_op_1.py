"""ZeroOut for int32: the smallest whole op."""

from tf_opkit import _bundled

globals().update(_bundled.functions("examples/zero_out_1", __name__))
