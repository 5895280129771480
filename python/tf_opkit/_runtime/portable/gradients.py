"""What `.Gradient()` means, for every host.

The tensors of an input or an output are a list, even where there is only one.
"""

import dataclasses
import itertools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from ..opdef import attrs, specs
from . import batches
from .portable_op import Op

_Item = TypeVar("_Item")


@dataclasses.dataclass(frozen=True)
class Gradient:
  """How to get an op's gradient from another op.

  Attributes:
    op: The op that computes the gradient.
    saved: The inputs and outputs that it takes.
    arriving: The outputs whose gradients it takes, each with its name for that.
    inputs: The inputs whose gradients it gives, in the order of its outputs.
    attrs: The attrs that it takes.
  """

  op: Op = dataclasses.field(compare=False)
  saved: Sequence[str]
  arriving: Mapping[str, str]
  inputs: Sequence[str]
  attrs: Sequence[str]

  def run(
    self,
    call: Callable[[Op, dict[str, Any]], Sequence[Sequence[Any]]],
    values: Mapping[str, Any],
    arriving: Mapping[str, Sequence[Any]],
    wanted: Collection[str] | None = None,
  ) -> dict[str, Sequence[Any]]:
    """Returns the gradient of each of `inputs`.

    Args:
      call: Runs an op on its arguments, by name, and returns its outputs.
      values: Those of `saved` and `attrs`.
      arriving: The gradient at each of `arriving`.
      wanted: The inputs whose gradients will be used, if known. Others may be wrong.
    """
    given = {name: values[name] for name in (*self.saved, *self.attrs)}
    given |= {its: arriving[name] for name, its in self.arriving.items()}
    for arg in self.op.signature.inputs:
      if not arg.is_list:
        (given[arg.name],) = given[arg.name]
    if wanted is not None and self.op.summed:
      pairs = zip(self.inputs, self.op.signature.outputs, strict=True)
      if not any(x in wanted and y.name in self.op.summed for x, y in pairs):
        call = batches.dropping_sums()(call)
    return dict(zip(self.inputs, call(self.op, given), strict=True))


def _check_alike(op: Op, arg: specs.Arg, other: Op, its: specs.Arg) -> None:
  if arg.is_list != its.is_list or (
    arg.type and its.type not in ("", arg.type)
  ):
    raise ValueError(
      f"{its.name} of {other.name} must have the type of {arg.name}, and be a list "
      "only if that is"
    )
  if op.constants.get(arg.name) != other.constants.get(its.name):
    raise ValueError(
      f"{its.name} of {other.name} must be a ConstantInput() just if {arg.name} is, "
      "and of its rank"
    )
  # The gradient gets whatever batch axes the op did.
  is_declared = op.batched and not (op.is_elementwise or other.is_elementwise)
  if is_declared and op.batched.get(arg.name) != other.batched.get(its.name):
    raise ValueError(
      f"{its.name} of {other.name} must be Batched() just if {arg.name} is, and of "
      "its rank"
    )


def _attrs(op: Op, other: Op) -> list[str]:
  own, its = op.signature.attrs, other.signature.attrs
  for name in other.signature.given_attrs:
    kind = its[name].kind, its[name].is_list
    alike = [x for x in own if (own[x].kind, own[x].is_list) == kind]
    # Its default would stand in for a value that was meant to pass.
    unused = [
      x for x in alike if x in op.signature.given_attrs and x not in its
    ]
    if name not in alike and (name in own or unused or not its[name].default):
      raise ValueError(
        f"{other.name} takes the attr {name}, but attrs pass by name, and {op.name} "
        "has none of that name and kind"
      )
  return [name for name in other.signature.given_attrs if name in own]


def gradient_name(op: Op, name: str) -> str:
  """Returns `y_grad` for `y`, or `y_grad_2` and so on where the op uses that name."""
  taken = {x.name for x in (*op.signature.inputs, *op.signature.outputs)}
  numbered = (f"{name}_grad_{n}" for n in itertools.count(2))
  names = itertools.chain([f"{name}_grad"], numbered)
  return next(x for x in names if x not in taken)


def of(op: Op, ops: Mapping[str, Op]) -> Gradient | None:
  """Returns the gradient that an op declares, or raises ValueError."""
  if not op.gradient:
    return None
  if not (other := ops.get(op.gradient)):
    raise ValueError(f"its gradient, {op.gradient}, is no op of this library")
  inputs, outputs = op.signature.inputs, op.signature.outputs
  plain = {arg.name: arg for arg in (*inputs, *outputs)}
  arriving = {gradient_name(op, arg.name): arg for arg in outputs}
  leaving = {f"{arg.name}_grad": arg for arg in inputs}
  leaving |= {gradient_name(op, arg.name): arg for arg in inputs}
  for role, args, known in [
    ("input", other.signature.inputs, arriving | plain),
    ("output", other.signature.outputs, leaving),
  ]:
    for arg in args:
      if arg.name not in known:
        raise ValueError(
          f"its gradient, {other.name}, has the {role} {arg.name}. Call that one of "
          + ", ".join(known)
        )
      _check_alike(op, known[arg.name], other, arg)
  taken = [arg.name for arg in other.signature.inputs]
  found = Gradient(
    other,
    [name for name in taken if name in plain],
    {arriving[name].name: name for name in taken if name not in plain},
    [leaving[arg.name].name for arg in other.signature.outputs],
    _attrs(op, other),
  )
  if not (found.arriving and found.inputs):
    raise ValueError(
      f"its gradient, {other.name}, must take one of {', '.join(arriving)}, and give "
      f"one of {', '.join(leaving)}"
    )
  if len(set(found.inputs)) < len(found.inputs):
    raise ValueError(
      f"its gradient, {other.name}, gives one input's gradient twice"
    )
  for name in op.no_gradient:
    if name in (*found.arriving, *found.inputs):
      raise ValueError(
        f"NoGradient() names {name}, but {other.name} has the gradient of {name}. "
        "Remove one of the two"
      )
  return found


def differentiable(op: Op, args: Iterable[specs.Arg]) -> list[str]:
  """Names those of an op's inputs or outputs that may need a gradient."""
  return [
    arg.name
    for arg in args
    if arg.name not in op.no_gradient
    and any(map(attrs.is_inexact, op.types_of(arg)))
  ]


def is_constant(op: Op) -> bool:
  """Whether NoGradient() leaves no way for a gradient to pass through an op."""
  sides = op.signature.inputs, op.signature.outputs
  return bool(op.no_gradient) and not all(differentiable(op, x) for x in sides)


def left_out(op: Op, gradient: Gradient) -> list[str]:
  """Names what a gradient neither covers nor holds constant. A build refuses those."""
  names = differentiable(op, (*op.signature.inputs, *op.signature.outputs))
  return [x for x in names if x not in (*gradient.inputs, *gradient.arriving)]


def missing(op: Op, name: str) -> str:
  """Says that there is no gradient for an input, or from an output."""
  if not op.gradient:
    return f"{op.name} has no gradient. Declare one with .Gradient()"
  is_input = any(arg.name == name for arg in op.signature.inputs)
  needed = f"{'output' if is_input else 'input'} {gradient_name(op, name)}"
  return (
    f"{op.name} has no gradient {'for' if is_input else 'from'} {name}. Give "
    f'{op.gradient} the {needed}, or declare .NoGradient("{name}") if {name} is a '
    "constant"
  )


def misshapen(op: Op, name: str, found: object, wanted: object) -> str:
  """Says that a gradient does not fit its input."""
  return f"{op.gradient} gave {name}_grad as {found}, but {name} is {wanted}"


def grouped(
  args: Iterable[specs.Arg], values: Mapping[str, Any], items: Iterable[_Item]
) -> dict[str, list[_Item]]:
  """Splits a flat list, with an item for each tensor, by input or by output."""
  rest = iter(items)
  return {
    x.name: [next(rest) for _ in x.types(values)] if x.is_list else [next(rest)]
    for x in args
  }
