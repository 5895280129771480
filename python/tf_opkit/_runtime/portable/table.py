"""Reads a portable library's ops from its table."""

import ctypes
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..opdef import attrs, specs
from . import abi, format2, gradients, shapes
from .portable_op import Kernel, Op, text


class Entry(NamedTuple):
  """An op of a table. See `portable_op.Entry`."""

  table: abi.Table
  address: int
  obstacle: str = ""

  @property
  def is_named_by_hash(self) -> bool:
    op = abi.Op.from_address(self.address)
    firsts = (op.specs[role][0][0] for role in range(3) if op.counts[role])
    return any(spec.size < ctypes.sizeof(abi.Spec) for spec in firsts)

  def infer(self, op: Op, values: Mapping[str, Any], *rest: Any) -> list[Any]:
    return shapes.infer_by_table(self.table, self.address, op, values, *rest)

  def serve_xla(self, op: Op, adapter: ctypes.CDLL, name: str) -> None:
    declared = op.signature.attrs.items()
    defaults = op.signature.node_def(
      {k: x.default[0] for k, x in declared if x.default}
    )
    adapter.opkit_xla_serve(
      name.encode(), *self.pointers(), defaults, ctypes.c_size_t(len(defaults))
    )

  def serve_ffi(
    self, op: Op, adapter: Callable[[], ctypes.CDLL], name: str
  ) -> tuple[ctypes.CDLL, str, dict[str, Any]]:
    self.serve_xla(op, code := adapter(), name)
    return code, name, {"cpu": code.opkit_ffi_cpu, "CUDA": code.opkit_ffi_cuda}

  def pointers(self) -> tuple[Any, Any]:
    return ctypes.byref(self.table), ctypes.c_void_p(self.address)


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
    Entry(table, ctypes.addressof(entry)),
    signature,
    text(entry.doc),
    [_kernel(kernel, list(signature.attrs)) for kernel in kernels],
    bool(entry.is_stateful),
    bool(entry.is_elementwise),
    [text(spec.name) for spec in outputs if spec.is_dynamic],
    {text(spec.name): spec.rank for spec in inputs if spec.is_constant},
    text(entry.gradient),
    [text(spec.name) for spec in (*inputs, *outputs) if spec.no_gradient],
    {
      text(spec.name): spec.item_rank
      for spec in (*inputs, *outputs)
      if spec.batching == abi.BATCHED
    },
    [text(spec.name) for spec in outputs if spec.batching == abi.SUMMED],
  )
  _check_kernels(op)
  assert op.op_def  # This reads its Doc().
  return op


def _lines(entry: abi.Op) -> Iterator[str]:
  for listed, count in zip(entry.specs, entry.counts, strict=True):
    for spec in (listed[i][0] for i in range(count)):
      yield text(spec.text)
      marks = spec.is_constant, spec.is_dynamic, spec.no_gradient, spec.batching
      yield f"{text(spec.name)} of rank {spec.rank}, with flags {[*map(int, marks)]}"
  yield text(entry.gradient)
  yield f"stateful {entry.is_stateful}, elementwise {entry.is_elementwise}"
  for kernel in abi.chain(abi.Kernel, entry.kernels):
    types = filter(None, kernel.types[: entry.counts[2]])
    yield f"a kernel for ({', '.join(attrs.TYPE_NAMES[x] for x in types)})"


def summary(code: ctypes.CDLL) -> dict[str, list[str]]:
  """Describes each op. Cross-compiled libraries hold this text, so it must stay."""
  entries = abi.chain(abi.Op, abi.table_of(code).ops)
  return {text(entry.name): sorted(_lines(entry)) for entry in entries}


def _check_against_twin(code: ctypes.CDLL) -> None:
  """Compares a cross-compiled library's table with the one that its build described."""
  start = ctypes.addressof(ctypes.c_char.in_dll(code, "opkit_described"))
  described, found = json.loads(ctypes.string_at(start)), summary(code)
  for name in sorted(described.keys() | found.keys()):
    if (was := described.get(name, [])) != (now := found.get(name, [])):
      raise ValueError(
        f"declares {name} differently here than where it was built: only one has "
        f"{'; '.join(sorted(set(was) ^ set(now)))}. Its author must declare it alike "
        "on every platform."
      )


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
  if hasattr(code, "opkit_described"):
    _check_against_twin(code)
  return found
