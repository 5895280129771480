"""AddOne, which has a CUDA kernel and a CPU kernel."""

from tf_opkit._runtime import bundled

globals().update(bundled.functions("examples/add_one"))
