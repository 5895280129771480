"""Refuses a reload that could end the process, or leave old code in use unseen."""

import gc
import os
from collections.abc import Collection, Mapping

from tf_opkit import _tensorflow
from tf_opkit._binary import elf, record, registry
from tf_opkit._errors import OpLibraryError
from tf_opkit._reload import holders, versions
from tf_opkit._reload.slots import is_reloadable

# What cannot be registered twice, by a part of the registering function's symbol.
_ONLY_ONCE = {
  b"UnaryVariantOpRegistry": "a variant type",
  b"8gradient10RegisterOp": "a gradient in C++",
  b"GradOpRegistry8Register": "a gradient in C++",
  b"AddDescriptors": "a protocol buffer",
  b"CustomGraphOptimizerRegistry": "a graph optimizer",
}
_GRAPH_PASS = (
  b"OptimizationPassRegistry8Register"  # TensorFlow would run both copies.
)

HIDDEN = (
  "its link options, a library that it links to or this TensorFlow hide what it "
  "registers"
)


def refusal(library: str, cause: str, way_out: str = "") -> OpLibraryError:
  """Returns the error for a build that cannot replace the last one."""
  return OpLibraryError(
    f"Cannot reload {os.path.basename(library)}: {cause}. The last build stays in "
    f"place.\n{way_out or 'Restart'} Python (in a notebook, the kernel) to use "
    "the new one."
  )


def with_xla_kernels(
  library: elf.Elf, earlier: Collection[versions.Version]
) -> list[str]:
  """Returns the ops that XLA can compile already."""
  if registry.XLA_REGISTRAR in library.data or any(
    version.owner and version.owner.build.has_xla for version in earlier
  ):
    registry.make_xla_kernels()
  return [
    version.op
    for version in earlier
    if version.owner and version.owner.build.has_xla
    if _tensorflow.has_xla_kernel(version.name)
  ]


def check(
  library: elf.Elf, built: record.Record, earlier: Collection[versions.Version]
) -> None:
  """Raises unless `library` can replace the `earlier` versions."""
  builds = {version.owner.build for version in earlier if version.owner}
  imports = library.section(".dynstr")
  if any(code.is_portable != library.is_portable for code in builds):
    raise refusal(library.path, "one build is portable, and the other classic")
  if _GRAPH_PASS in imports:
    raise refusal(
      library.path, "it registers a graph pass, which would run twice"
    )
  if not built.self_contained:
    kinds = {kind for part, kind in _ONLY_ONCE.items() if part in imports}
    what = " or ".join(sorted(kinds)) or "more than ops and kernels"
    raise refusal(
      library.path, f"it registers {what}, which TensorFlow takes only once"
    )
  if not is_reloadable(library):
    raise refusal(library.path, HIDDEN)
  compiled = with_xla_kernels(library, earlier)
  if compiled and registry.XLA_REGISTRAR not in imports:
    raise refusal(
      library.path, f"TensorFlow cannot drop the XLA kernel of {compiled[0]}"
    )
  if any(code.objects() for code in builds):
    gc.collect()
    for code in builds:  # A kernel may own one.
      code.drop_kernels()
  if types := sorted({name for code in builds for name in code.objects()}):
    raise refusal(
      library.path,
      f"a resource, a dataset or a variant of its type {' and '.join(types)} is "
      "alive, and has the old code and layout",
      "Destroy that and load again, or restart",
    )


def survey(library: elf.Elf, ops: Mapping[str, str]) -> holders.Holders:
  """Returns the holders of some ops. Raises if an open Session is among them."""
  if (found := holders.Holders(ops)).has_a_session():
    del found
    gc.collect()
    if (found := holders.Holders(ops)).has_a_session():
      raise refusal(
        library.path,
        "an open Session has its ops, and would keep their old results",
        "Close the Session and load again, or restart",
      )
  return found
