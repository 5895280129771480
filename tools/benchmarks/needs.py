"""Says at once that a benchmark lacks a tool, not after minutes of other work."""

from tf_opkit._toolchain import cuda, target


def nvcc(work: str) -> bool:
  """Whether an nvcc fits TensorFlow. If none does, says that `work` is skipped."""
  tensorflow = target.installed()
  wanted = cuda.release_of(tensorflow)
  if cuda.candidates() and cuda.find(tensorflow).release == wanted:
    return True
  print(f"\nSKIPPED {work}. Get nvcc {wanted}: tools/bazel --install-nvcc\n")
  return False
