"""Reads a portable library's ops from its table."""

import ctypes
from collections.abc import Sequence

from ..opdef import attrs, specs
from . import abi, format2, gradients
from .portable_op import Kernel, Op, text


def _kernel(entry: abi.Kernel, attr_names: Sequence[str]) -> Kernel:
  types = zip(attr_names, entry.types[: len(attr_names)], strict=True)
  return Kernel(
    abi.DEVICES[entry.device],
    {name: attrs.TYPE_NAMES[number] for name, number in types if number},
    entry.function,
    [
      (abi.ROLES[spec[0].role], text(spec[0].name)) if spec else ("", "")
      for spec in entry.parameters[: entry.parameter_count]
    ],
  )


def _check_kernels(op: Op) -> None:
  for i, kernel in enumerate(op.kernels):
    for attr, value in kernel.types.items():
      try:
        op.signature.attrs[attr].check(value)
      except ValueError as error:
        raise ValueError(f"in kernel {i + 1}, {error}") from None
    for k, other in enumerate(op.kernels[:i]):
      if other.device == kernel.device and all(
        other.types.get(attr, x) == x for attr, x in kernel.types.items()
      ):
        raise ValueError(f"kernels {k + 1} and {i + 1} take the same types")


def _op(code: ctypes.CDLL, table: abi.Table, entry: abi.Op) -> Op:
  inputs, outputs, _ = parts = [
    [listed[i][0] for i in range(count)]
    for listed, count in zip(entry.specs, entry.counts, strict=True)
  ]
  texts = ([text(spec.text) for spec in each] for each in parts)
  signature = specs.parse(text(entry.name), *texts)
  kernels = abi.chain(abi.Kernel, entry.kernels)
  op = Op(
    code,
    signature,
    text(entry.doc),
    [_kernel(kernel, list(signature.attrs)) for kernel in kernels],
    bool(entry.is_stateful),
    bool(entry.is_elementwise),
    [text(spec.name) for spec in outputs if spec.is_dynamic],
    {text(spec.name): spec.rank for spec in inputs if spec.is_constant},
    text(entry.gradient),
    (table, ctypes.addressof(entry)),
    [text(spec.name) for spec in (*inputs, *outputs) if spec.no_gradient],
  )
  _check_kernels(op)
  assert op.op_def  # This reads its Doc().
  return op


def ops_of(code: ctypes.CDLL) -> dict[str, Op]:
  """Returns a loaded library's ops, by name.

  Raises:
    ValueError: One is declared wrongly. The text follows the library's name.
  """
  if not hasattr(code, "opkit_table"):
    return {op.name: op for op in format2.ops_of(code)}
  table, found, problems = abi.table_of(code), dict[str, Op](), []
  for entry in abi.chain(abi.Op, table.ops):
    if (name := text(entry.name)) in found:
      raise ValueError(f"declares {name} twice. Rename one.")
    if entry.problem:
      problems.append(text(entry.problem))
      continue
    try:
      found[name] = _op(code, table, entry)
    except UnicodeError:
      raise
    except ValueError as error:
      problems.append(f"{name}: {error}.")
  for name, op in () if problems else found.items():
    try:
      gradients.of(op, found)
    except ValueError as error:
      problems.append(f"{name}: {error}.")
  if problems:
    raise ValueError("\n  ".join(["has a faulty OPKIT_OP:", *problems]))
  return found
