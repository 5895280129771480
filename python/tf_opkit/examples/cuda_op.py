"""AddOne, which has a CUDA kernel and a CPU kernel."""

from tf_opkit import _bundled

globals().update(_bundled.functions("examples/add_one", __name__))
