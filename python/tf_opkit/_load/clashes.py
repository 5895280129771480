"""Finds the ops and kernels of a library that this process has already."""

from collections.abc import Mapping

from tf_opkit._binary import dynamic_linker
from tf_opkit._errors import OpLibraryError
from tf_opkit._load import loaded, registry
from tf_opkit._opdef import contents
from tf_opkit._toolchain import target

_ELSEWHERE = "TensorFlow itself, or a library loaded without tf_opkit"


def _error(owner: str, message: str) -> OpLibraryError:
  error = OpLibraryError(message)
  vars(error)["_owner"] = owner
  return error


def owner_in(error: OpLibraryError) -> str:
  """For an error of `check`, returns the library that has the op or kernel, or ""."""
  return getattr(error, "_owner", "")


def _has_op_libraries() -> bool:
  """Whether a library that is not part of TensorFlow may have registered kernels."""
  symbols = dynamic_linker.OP_REGISTRY, "opkit_table", "opkit_describe_1"
  return bool(loaded.libraries) or dynamic_linker.any_outside(
    target.installed().root, symbols
  )


def check(files: Mapping[str, contents.Contents]) -> None:
  """Raises unless the files that are not yet loaded can be loaded in that order."""
  earlier: dict[str, contents.Contents] = {}
  for file, registered in files.items():
    if dynamic_linker.loaded_path(file):
      continue
    owners = {
      f: known.contents for f, known in loaded.libraries.items()
    } | earlier
    pending_ops = {op for other in earlier.values() for op in other.ops}
    for op in registered.ops:
      if op in pending_ops or registry.op_exists(op):
        owner = next((f for f, c in owners.items() if op in c.ops), _ELSEWHERE)
        raise _error(
          owner,
          f"{file} registers the op {op}, which is taken by {owner}.\nLoad "
          f'only one of them, or rename the op: REGISTER_OP("MyProject>{op}").',
        )
    kernels: dict[str, list[contents.Kernel]] = {}
    for kernel in registered.kernels:
      kernels.setdefault(kernel.op, []).append(kernel)
    rivals = [kernel for other in earlier.values() for kernel in other.kernels]
    ops = set(kernels)
    # TensorFlow has no kernel for an op that it lacks, but another library may. In
    # TensorFlow 2.22, the query takes as long as the whole load.
    if not _has_op_libraries():
      ops -= set(registered.ops)
    rivals += map(contents.Kernel.parse, registry.kernel_defs(*ops))
    for rival in rivals:
      if any(map(rival.clashes_with, kernels.get(rival.op, ()))):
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
