"""What a build tells its user about a library that is otherwise sound."""

from tf_opkit._binary import elf
from tf_opkit._toolchain import old_spellings

# NVIDIA's libraries whose handles start on the default stream: a function that
# makes a handle, and the one that gives it a stream.
_HANDLES = {
  "cublasCreate": "cublasSetStream",
  "cudnnCreate": "cudnnSetStream",
  "cufftExec": "cufftSetStream",
  "curandCreateGenerator": "curandSetStream",
  "cusolverDnCreate": "cusolverDnSetStream",
  "cusparseCreate": "cusparseSetStream",
}


def on(library: elf.Elf, name: str) -> str:
  """Returns a line for each remark. `name` is what they call the library."""
  lines = []
  if old_spellings.SECTION in library.sections:
    lines.append(
      f"{name} uses TensorFlow's old spellings, which compile only with TF OpKit. "
      "`opkit port DIR` updates them."
    )
  symbols = library.section(".dynstr")
  lines += [
    f"{name} calls {use} but never {setter}, so that work is on CUDA's default "
    f"stream, which TensorFlow does not wait for. Give {setter} the op's stream."
    for use, setter in _HANDLES.items()
    if f"\0{use}".encode() in symbols and setter.encode() not in symbols
  ]
  return "".join(f"tf_opkit: {line}\n" for line in lines)
