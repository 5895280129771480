"""RMSNorm, as a portable op with a gradient."""

from tf_opkit import _bundled

globals().update(_bundled.functions("examples/rms_norm", __name__))
