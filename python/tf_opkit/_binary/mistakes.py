"""Finds the portable ops that would run, but not as they are declared.

Only a build checks for these, so that libraries from earlier releases still load.
"""

import ctypes
from collections.abc import Iterator, Mapping

from tf_opkit._binary import dwarf, elf, portable
from tf_opkit._runtime.portable import gradients
from tf_opkit._runtime.portable.portable_op import Op


def _without_kernel(op: Op) -> Iterator[str]:
  on_cpu = [kernel.types for kernel in op.kernels if kernel.device == "CPU"]
  for name, attr in op.signature.attrs.items():
    missing = [
      x
      for x in dict.fromkeys(attr.allowed)
      if not any(types.get(name, x) == x for types in on_cpu)
    ]
    if missing:
      yield (
        f"{name} may be {', '.join(missing)}, but no kernel takes that. Add one to "
        f'.Kernels(), or list in "{name}: {{...}}" only the types that have one.'
      )


def _partial_gradient(op: Op, ops: Mapping[str, Op]) -> Iterator[str]:
  if not (first := gradients.of(op, ops)):
    return
  for name in gradients.left_out(op, first):
    yield f"{gradients.missing(op, name).replace(op.name, 'it', 1)}."
  # Forward mode relies on a gradient depending on the incoming gradients.
  for name in first.op.no_gradient:
    if name not in first.saved and first.op is not op:
      yield (
        f'{first.op.name} is its gradient, so .NoGradient("{name}") there would make '
        "second derivatives and forward mode wrong. Remove that."
      )
  second = gradients.of(first.op, ops)
  for arg in op.signature.outputs if second else ():
    if second and arg.name in op.no_gradient and arg.name in second.inputs:
      yield (
        f"{second.op.name} gives the gradient of {arg.name}, which NoGradient() "
        f"would drop. Give {first.op.name} the input "
        f"{gradients.gradient_name(op, arg.name)} instead."
      )


def _plain(name: str) -> str:
  """Returns the same name for max_size, maxSize and max_size_."""
  return name.replace("_", "").lower()


def _in_file(address: int) -> int:
  """Returns how far an address is from the start of its library."""
  info = (ctypes.c_void_p * 4)()  # A Dl_info.
  ctypes.CDLL(None).dladdr(ctypes.c_void_p(address), info)
  return address - int(info[1] or 0)


def _out_of_order(op: Op, functions: dwarf.Functions) -> Iterator[str]:
  for number, kernel in enumerate(op.kernels, 1):
    bound = kernel.parameters
    roles = [role for role, spec in bound if spec]
    if len(set(roles)) == len(roles):
      continue
    given = functions.parameters_at(_in_file(kernel.address))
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
  ops = {op.name: op for op in portable.ops_of(ctypes.CDLL(library.path))}
  return [
    f"{name}: {text}"
    for name, op in ops.items()
    for text in (
      *_partial_gradient(op, ops),
      *_without_kernel(op),
      *_out_of_order(op, functions),
    )
  ]
