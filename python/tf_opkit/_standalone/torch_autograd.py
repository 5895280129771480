"""A portable op's gradient in PyTorch.

torch.library.register_autograd would not do: under it, `torch.func.jvp` gives zeros,
and `torch.func.grad` an error.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from . import gradients
from .portable_op import Op
from .torch_op import Operator

_Run = Callable[[Op, dict[str, Any]], Sequence[Sequence[Any]]]


@dataclasses.dataclass
class _Call:
  """All of a call but its tensors, for which `named` has None."""

  owner: "Autograd"
  named: dict[str, Any]
  outputs: list[int]  # The length of each, once it has run.

  def group(self, inputs: Any = (), outputs: Any = ()) -> dict[str, list[Any]]:
    """Splits what stands for each input, or each output, by name."""
    operator, found = self.owner.operator, {}
    lengths = [len(self.named[arg.name]) for arg in operator.traced]
    for items, args, counts in [
      (inputs, operator.traced, lengths),
      (outputs, operator.op.signature.outputs, self.outputs),
    ]:
      rest = iter(items)
      for arg, count in zip(args, counts, strict=True) if items else ():
        found[arg.name] = [next(rest) for _ in range(count)]
    return found


class _Function(torch.autograd.Function):  # type: ignore[misc]
  generate_vmap_rule = True

  @staticmethod
  def forward(call: _Call, *tensors: Any) -> Any:
    operator = call.owner.operator
    with torch._C._AutoDispatchBelowAutograd():
      result = operator.tracked(*operator.arguments(call.named, tensors))
    outputs = operator.outputs(result)
    call.outputs = list(map(len, outputs))
    return tuple(tensor for each in outputs for tensor in each)

  @staticmethod
  def setup_context(context: Any, inputs: Any, outputs: Any) -> None:
    call, *tensors = inputs
    context.call = call
    known, gradient = call.group(tensors, outputs), call.owner.gradient
    context.saved = {
      x: len(known[x]) for x in known if gradient and x in gradient.saved
    }
    context.save_for_backward(
      *(x for name in context.saved for x in known[name])
    )
    context.likes = [(x.shape, x.dtype, x.device) for x in (*tensors, *outputs)]
    context.set_materialize_grads(False)

  @staticmethod
  def backward(context: Any, *cotangents: Any) -> Any:
    call, needs = context.call, context.needs_input_grad[1:]
    op, gradient = call.owner.operator.op, call.owner.gradient
    if all(x is None for x in cotangents):
      return (None,) * (1 + len(needs))
    asked = call.group(needs, [x is not None for x in cotangents])
    for name in (name for name, each in asked.items() if any(each)):
      if not gradient or name not in (*gradient.inputs, *gradient.arriving):
        raise NotImplementedError(f"{gradients.missing(op, name)}.")
    likes = call.group(context.likes[: len(needs)], context.likes[len(needs) :])
    arrived, rest = call.group(outputs=cotangents), iter(context.saved_tensors)
    arriving = {
      name: [
        torch.zeros(shape, dtype=dtype, device=device) if x is None else x
        for x, (shape, dtype, device) in zip(
          arrived[name], likes[name], strict=True
        )
      ]
      for name in gradient.arriving
    }
    values = call.named | {
      k: [next(rest) for _ in range(n)] for k, n in context.saved.items()
    }
    if not values.keys() >= set(
      gradient.attrs
    ):  # It takes one that inputs imply.
      stand_ins = {
        k: [torch.empty(0, dtype=x[1]) for x in v] for k, v in likes.items()
      }
      values = call.owner.operator.values(call.named | stand_ins) | values
    found = gradient.run(call.owner.run, values, arriving)
    results = [None]
    for arg in call.owner.operator.traced:
      wanted = [like[:2] for like in likes[arg.name]]
      given = found.get(arg.name, [None] * len(wanted))
      # PyTorch would sum a larger one in silence.
      if (
        arg.name in found
        and (forms := [(x.shape, x.dtype) for x in given]) != wanted
      ):
        raise ValueError(gradients.misshapen(op, arg.name, forms, wanted))
      results += [
        x if need else None
        for x, need in zip(given, asked[arg.name], strict=True)
      ]
    return tuple(results)

  @staticmethod
  def jvp(context: Any, *_: Any) -> Any:
    name = context.call.owner.operator.op.name
    raise NotImplementedError(
      f"{name} has no forward mode in PyTorch. Use reverse mode."
    )


@dataclasses.dataclass
class Autograd:
  """Runs an operator so that autograd sees it.

  Attributes:
    operator: The operator.
    gradient: What its op declares.
    run: Runs any op of its library.
  """

  operator: Operator
  gradient: gradients.Gradient | None
  run: _Run

  def record(self, *arguments: Any) -> Any:
    """Calls it from outside the dispatcher, as `torch.func` needs."""
    operator = self.operator
    tensors = operator.tensors(named := operator.named(arguments))
    named |= {x.name: [None] * len(named[x.name]) for x in operator.traced}
    call = _Call(self, named, [])
    outputs = _Function.apply(call, *tensors)
    found = call.group(outputs=outputs)
    return operator.result(
      [found.get(x.name, []) for x in operator.op.signature.outputs]
    )

  def kernel(self, *arguments: Any) -> Any:
    """The operator's kernel for the Autograd key."""
    if forward_ad._current_level >= 0 or (
      torch.is_grad_enabled() and torch._C._any_requires_grad(*arguments)
    ):
      return self.record(*arguments)
    with torch._C._AutoDispatchBelowAutograd():
      return self.operator.tracked(*arguments)
