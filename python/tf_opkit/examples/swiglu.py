"""The gated activation SwiGLU, as a portable op with a gradient."""

from tf_opkit import _bundled

globals().update(_bundled.functions("examples/swiglu", __name__))
