"""Two differentiable ops: Add1, and CustomAdd with its CPU and CUDA kernels."""

from tf_opkit.tutorial import _gradients, _vectorizing  # noqa: F401
from tf_opkit.tutorial._add1 import add1, add1_grad
from tf_opkit.tutorial._custom_add import custom_add

__all__ = ["add1", "add1_grad", "custom_add"]
