"""Finds the ops and kernels of a library that this process has already."""

from collections.abc import Mapping

from tf_opkit import _tensorflow
from tf_opkit._binary import dynamic_linker
from tf_opkit._errors import OpLibraryError
from tf_opkit._load import loaded
from tf_opkit._opdef import contents

_ELSEWHERE = "TensorFlow itself, or a library loaded without tf_opkit"


def _error(owner: str, message: str) -> OpLibraryError:
  error = OpLibraryError(message)
  vars(error)["_owner"] = owner
  return error


def owner_in(error: OpLibraryError) -> str:
  """Returns the library that has what an error of `check` found taken, or ""."""
  return getattr(error, "_owner", "")


def check(files: Mapping[str, contents.Contents]) -> None:
  """Raises unless those of the files that are not loaded can be, in that order."""
  earlier: dict[str, contents.Contents] = {}
  for file, registered in files.items():
    if dynamic_linker.loaded_path(file):
      continue
    owners = {
      f: known.contents for f, known in loaded.libraries.items()
    } | earlier
    pending_ops = {op for other in earlier.values() for op in other.ops}
    for op in registered.ops:
      if op in pending_ops or _tensorflow.op_exists(op):
        owner = next((f for f, c in owners.items() if op in c.ops), _ELSEWHERE)
        raise _error(
          owner,
          f"{file} registers the op {op}, which is taken by {owner}.\nLoad "
          f'only one of them, or rename the op: REGISTER_OP("MyProject>{op}").',
        )
    kernels = registered.kernels
    rivals = [kernel for other in earlier.values() for kernel in other.kernels]
    for op in {kernel.op for kernel in kernels}:
      rivals += map(contents.Kernel.parse, _tensorflow.kernel_defs(op))
    for rival in rivals:
      if any(map(rival.clashes_with, kernels)):
        owner = next(
          (f for f, c in owners.items() if rival in c.kernels), _ELSEWHERE
        )
        raise _error(
          owner,
          f"{file} registers a {rival}, and so does {owner}, at the same "
          "priority. TensorFlow could use neither.\nLoad only one of them, or "
          f"register the new one with .Priority({rival.priority + 1}) to "
          "override the other.",
        )
    earlier[file] = registered
