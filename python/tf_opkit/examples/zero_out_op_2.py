"""ZeroOut for many types. Import zero_out_grad_2 for its gradients."""

from tf_opkit import _bundled
from tf_opkit.examples import _zero_out_vectorizing  # noqa: F401

globals().update(_bundled.functions("examples/zero_out_2", __name__))
