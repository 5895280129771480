"""Finds the portable ops that would run, but not as they are declared.

Only a build asks, so that a library that was built before still loads.
"""

import ctypes
from collections.abc import Iterator

from tf_opkit._binary import dwarf, elf, portable


def _without_kernel(op: portable.Op) -> Iterator[str]:
  for name, attr in op.signature.attrs.items():
    missing = [
      x
      for x in dict.fromkeys(attr.allowed)
      if not any(kernel.get(name, x) == x for kernel in op.kernels)
    ]
    if missing:
      yield (
        f"{name} may be {', '.join(missing)}, but no kernel takes that. Add one to "
        f'.Kernels(), or list in "{name}: {{...}}" only the types that have one.'
      )


def _plain(name: str) -> str:
  """Makes max_size, maxSize and max_size_ one name."""
  return name.replace("_", "").lower()


def _out_of_order(op: portable.Op, functions: dwarf.Functions) -> Iterator[str]:
  for number, line in enumerate(op.bindings, 1):
    address, *words = line.split()
    bound = [word.partition(":")[::2] for word in words]
    roles = [role for role, spec in bound if spec]
    if len(set(roles)) == len(roles):
      continue
    given = functions.parameters_at(int(address, 16))
    if len(given) != len(bound):  # Its names are not known.
      continue
    for parameter, (role, spec) in zip(given, bound, strict=True):
      order = [other for its_role, other in bound if its_role == role]
      meant = [other for other in order if _plain(other) == _plain(parameter)]
      if parameter in order:  # Two names may differ only in their spelling.
        meant = [parameter]
      if spec and meant and spec not in meant:
        yield (
          f"the parameter {parameter} of kernel {number} would get the {role} "
          f"{spec}, as {role}s are passed in the order of their declaration: "
          f"{', '.join(order)}. Reorder or rename the parameters."
        )
        return


def find(library: elf.Elf) -> list[str]:
  """Describes each mistake in a library that this process has loaded."""
  if not library.has_portable_ops:
    return []
  functions = dwarf.Functions(library)
  return [
    f"{op.signature.name}: {text}"
    for op in portable.ops_of(ctypes.CDLL(library.path))
    for text in (
      *_without_kernel(op),
      *_out_of_order(op, functions),
    )
  ]
