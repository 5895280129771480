"""Refuses a library whose calls of cuBLAS and its like would race with TensorFlow."""

from tf_opkit._binary import elf
from tf_opkit._errors import BuildError
from tf_opkit._toolchain import streams

# As in tf_ops/streams/other_binaries.cc.
_FENCES, _MOST_FENCED = ".opkit_fences", 256

# A function that shows the use of a handle, which starts on the default stream,
# and the one that gives it another.
_SETTERS = {
  "cublasCreate": "cublasSetStream",
  "cudnnCreate": "cudnnSetStream",
  **{
    f"cufftExec{kind}": "cufftSetStream"
    for kind in ("C2C", "C2R", "R2C", "Z2Z", "Z2D", "D2Z")
  },
  "curandCreateGenerator": "curandSetStream",
  "cusolverDnCreate": "cusolverDnSetStream",
  "cusolverSpCreate": "cusolverSpSetStream",
  "cusparseCreate": "cusparseSetStream",
}


def check(library: elf.Elf, name: str) -> None:
  """Raises a BuildError if a handle gets no stream, and no fences either."""
  calls = {
    x.name.removesuffix("_v2")
    for x in library.symbols
    if not x.section and x.name.startswith(streams.NVIDIA_LIBRARIES)
  }
  if _FENCES in library.sections and len(calls) <= _MOST_FENCED:
    return
  for use, setter in _SETTERS.items():
    if use in calls and setter not in calls:
      raise BuildError(
        f"{name} calls {use} but never {setter}. That work would be on CUDA's "
        "default stream, which TensorFlow does not wait for, and give wrong "
        f"results. Give {setter} the op's stream."
      )
