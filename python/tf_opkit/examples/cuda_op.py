"""AddOne, which has a CUDA kernel and a CPU kernel."""

from tf_opkit._runtime import bundled as _bundled

globals().update(_bundled.functions("examples/add_one", __name__))
