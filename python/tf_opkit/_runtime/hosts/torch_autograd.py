"""A portable op's gradient in PyTorch.

torch.library.register_autograd would not do: under it, `torch.func.jvp` gives zeros,
and `torch.func.grad` an error.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from ..portable import gradients
from ..portable.portable_op import Op
from .torch_op import Operator

_Run = Callable[[Op, dict[str, Any]], Sequence[Sequence[Any]]]


def _flat(values: Iterable[Any]) -> list[Any]:
  """Returns the tensors of arguments or outputs, of which some may be lists."""
  found: list[Any] = []
  for value in values:
    found += value if isinstance(value, list | tuple) else (value,)
  return found


def _regrouped(like: Iterable[Any], items: Iterable[Any]) -> list[Any]:
  """Undoes `_flat`, given a value of the same structure."""
  rest = iter(items)
  return [
    [next(rest) for _ in x] if isinstance(x, list) else next(rest) for x in like
  ]


class Autograd:
  """Runs an operator so that autograd sees it.

  A call's parts are the operator's arguments, and then its outputs.
  """

  def __init__(
    self, operator: Operator, gradient: gradients.Gradient | None, run: _Run
  ) -> None:
    """Takes what the op declares, and what runs any op of its library."""
    self.operator, self.gradient, self._run = operator, gradient, run
    op = self._op = operator.op
    outputs = op.signature.outputs
    self._names = [*operator.names, *(arg.name for arg in outputs)]
    self._tensors = [
      (self._names.index(x.name), x.is_list)
      for x in (*operator.traced, *outputs)
    ]
    self._inputs = [place for place, _ in self._tensors[: len(operator.traced)]]
    self._saved = [
      i
      for i, _ in self._tensors
      if gradient and self._names[i] in gradient.saved
    ]
    held = [i for i, _ in self._tensors if self._names[i] in op.no_gradient]
    self._held_inputs = [i for i in held if i in self._inputs]
    self._held_outputs = [i for i in held if i not in self._inputs]
    # An attr that inputs imply, or a shape, is not among the arguments as it is.
    self._needs_values = gradient and any(
      name not in operator.names or op.signature.attrs[name].kind == "shape"
      for name in gradient.attrs
    )
    self._has_several = len(outputs) > 1
    self._has_lists = any(is_list for _, is_list in self._tensors)
    self.is_simple = not (self._has_lists or self._needs_values)

  def outdated(self) -> Exception:
    """Returns the error for a backward pass that follows a rebuild."""
    return RuntimeError(
      f"{self._op.name} was built again since the forward pass. Run that again."
    )

  def _at(self, parts: Sequence[Any], places: Sequence[int]) -> list[Any]:
    found = [parts[place] for place in places]
    return _flat(found) if self._has_lists else found

  def below(self, *arguments: Any) -> Any:
    """Runs the operator with autograd turned off, and other dispatch keys on."""
    with torch._C._AutoDispatchBelowAutograd():
      return self.operator.call(*arguments)

  def _detached(self, arguments: Sequence[Any]) -> list[Any]:
    """Stops the gradient at the inputs that NoGradient() names."""
    found = list(arguments)
    for i in self._held_inputs:
      x = found[i]
      found[i] = [t.detach() for t in x] if isinstance(x, list) else x.detach()
    return found

  def keep(self, context: Any, arguments: Sequence[Any], result: Any) -> Any:
    """Saves what `backward` needs, and returns the result as autograd takes it."""
    parts = [*arguments, *result] if self._has_several else [*arguments, result]
    context.save_for_backward(*self._at(parts, self._saved))
    if self._held_outputs:
      context.mark_non_differentiable(*self._at(parts, self._held_outputs))
    if self._has_lists:
      result = tuple(_flat(parts[len(arguments) :]))
    for i, is_list in self._tensors:
      x = parts[i]
      parts[i] = (
        [(t.shape, t.dtype, t.device) for t in x]
        if is_list
        else (x.shape, x.dtype, x.device)
      )
    context.owner, context.forms = self, parts
    context.set_materialize_grads(False)
    return result

  def backward(self, context: Any, cotangents: Sequence[Any]) -> list[Any]:
    """Returns the gradient of each tensor among the arguments."""
    op, gradient, needs = self._op, self.gradient, context.needs_input_grad[1:]
    if op is not self.operator.op:
      raise self.outdated()
    if all(x is None for x in cotangents):
      return [None] * len(needs)
    forms = dict(zip(self._names, context.forms, strict=True))
    for i, is_list in self._tensors:
      forms[self._names[i]] = (
        context.forms[i] if is_list else [context.forms[i]]
      )

    def split(names: Sequence[str], items: Iterable[Any]) -> dict[str, Any]:
      return dict(
        zip(names, _regrouped(map(forms.get, names), items), strict=True)
      )

    asked = split([self._names[i] for i in self._inputs], needs)
    arrived = split([arg.name for arg in op.signature.outputs], cotangents)
    live = [
      name
      for name, each in arrived.items()
      if name not in op.no_gradient and any(x is not None for x in each)
    ]
    if not live:
      return [None] * len(needs)
    for name in (*(name for name in asked if any(asked[name])), *live):
      if not gradient or name not in (*gradient.inputs, *gradient.arriving):
        raise NotImplementedError(f"{gradients.missing(op, name)}.")
    assert gradient
    arriving = {
      name: [
        torch.zeros(shape, dtype=dtype, device=device) if x is None else x
        for x, (shape, dtype, device) in zip(
          arrived[name], forms[name], strict=True
        )
      ]
      for name in gradient.arriving
    }
    values = forms | split(
      [self._names[i] for i in self._saved], context.saved_tensors
    )
    values |= {name: [forms[name]] for name in op.constants}
    if self._needs_values:
      named = forms | {name: [forms[name]] for name in op.constants}
      stand_ins = [torch.empty(0, dtype=x[1]) for k in asked for x in forms[k]]
      values |= self.operator.check(*self.operator.arguments(named, stand_ins))
    needed = [name for name in asked if any(asked[name])]
    found, results = gradient.run(self._run, values, arriving, needed), []
    for name, each in asked.items():
      given, wanted = (
        found.get(name, [None] * len(each)),
        [x[:2] for x in forms[name]],
      )
      # PyTorch would sum a larger one in silence.
      if (
        name in found and (own := [(x.shape, x.dtype) for x in given]) != wanted
      ):
        raise ValueError(gradients.misshapen(op, name, own, wanted))
      results += [
        x if need else None for x, need in zip(given, each, strict=True)
      ]
    return results

  def result(self, outputs: Sequence[Any], found: Sequence[Any]) -> Any:
    """Returns tensors in the form that `outputs` gave."""
    grouped = _regrouped(outputs, found)
    return tuple(grouped) if self._has_several else grouped[0]

  def record(
    self, run: Callable[..., Any], *arguments: Any, function: Any = None
  ) -> Any:
    """Calls `run`, which is one of the operator's kernels."""
    given = self._detached(arguments) if self._held_inputs else arguments
    call: list[Any] = [self, run, given]
    found = (function or _Recorded).apply(call, *self._at(given, self._inputs))
    return self.result(call[-1], found) if self._has_lists else found

  def _next_level(self, *arguments: Any) -> Any:
    """Turns autograd on again inside `forward`, as the outer transforms need it."""
    with torch.enable_grad(), forward_ad._set_fwd_grad_enabled(True):
      return self.below(*arguments)

  def outputs(self, result: Any) -> list[Any]:
    """Returns the form of a result: for each output, None or a list of those."""
    each = result if self._has_several else [result]
    return [[None] * len(x) if isinstance(x, list) else None for x in each]

  def kernel(self, *arguments: Any) -> Any:
    """The operator's kernel for the Autograd key."""
    if forward_ad._current_level < 0 and not (
      torch.is_grad_enabled() and torch._C._any_requires_grad(*arguments)
    ):
      return self.below(*arguments)
    given = self.operator.completed(arguments)
    if not torch._C._are_functorch_transforms_active():
      return self.record(self.below, *given)
    # As for PyTorch's own operators, each of torch.func's transforms comes here once.
    with torch._functorch.utils.enable_single_level_autograd_function():
      return self.record(self._next_level, *given, function=_OneLevel)


class _OneLevel(torch.autograd.function._SingleLevelFunction):  # type: ignore[misc]
  @staticmethod
  def forward(context: Any, call: list[Any], *_: Any) -> Any:
    owner, run, arguments = call
    kept = owner.keep(context, arguments, result := run(*arguments))
    if kept is not result:
      call.append(owner.outputs(result))
    return kept

  @staticmethod
  def backward(context: Any, *cotangents: Any) -> Any:
    return None, *context.owner.backward(context, cotangents)

  @staticmethod
  def jvp(context: Any, *_: Any) -> Any:
    name = context.owner.operator.op.name
    raise NotImplementedError(
      f"{name} has no forward mode in PyTorch. Use reverse mode."
    )


class _Recorded(_OneLevel, torch.autograd.Function):  # type: ignore[misc]
  """The same outside `torch.func`."""
