"""Writes an op's own autograd.Function, for eager calls that nothing else watches.

It does what torch_autograd.py does, without the loops and dicts that cost a small call
twice as much as all of PyTorch's own work. A node in C++ would save little more, and
would have to be compiled for each release of PyTorch.
"""

from collections.abc import Callable, Iterable
from typing import Any

import torch

from ..opdef import signatures
from ..portable import gradients
from ..portable.portable_op import Op
from .torch_autograd import Autograd

_SOURCE = """
def forward(_context, {arguments}):
  {outputs} = _result = _kernel({arguments})
  _context.to_save = ({saved})
  _context.materialize_grads = False
  _context.kept = [{values}]
  {marking}
  return _result

def backward(_context, {cotangents}):
  if _operator.op is not _op:
    raise _outdated()
  if {is_none}:
    return {nothing}
  [{kept}] = _context.kept
  [{saved}] = _context.saved_tensors
  {zeros}
  {found} = _gradient({keywords})
  {checks}
  return {results}
"""


def _listed(names: Iterable[str]) -> str:
  return "".join(f"{signatures.identifier(name)}, " for name in names)


def _source(op: Op, gradient: gradients.Gradient, names: list[str]) -> str:
  plain, outputs = signatures.identifier, [x.name for x in op.signature.outputs]
  saved = [x for x in gradient.saved if x not in op.constants]
  kept = {
    plain(x): plain(x)
    for x in (*gradient.saved, *gradient.attrs)
    if x not in saved
  }
  keywords = [
    f"{plain(x)}={plain(x)}" for x in (*gradient.saved, *gradient.attrs)
  ]
  zeros, checks = [], []
  for name, its in gradient.arriving.items():
    keywords.append(f"{plain(its)}=_at_{name}")
    if len(gradient.arriving) > 1:
      kept[f"_form_{name}"] = "({0}.shape, {0}.dtype, {0}.device)".format(
        plain(name)
      )
      zeros.append(f"if _at_{name} is None: _at_{name} = _zeros(*_form_{name})")
  # PyTorch would cast another type, and sum a larger shape, in silence.
  is_shaped = op.is_elementwise and gradient.op.is_elementwise
  form = "{0}.dtype" if is_shaped else "({0}.shape, {0}.dtype)"
  for name in gradient.inputs:
    own, wanted = form.format(f"_of_{name}"), f"_form_{name}"
    kept[wanted] = form.format(plain(name))
    checks.append(
      f"if {own} != {wanted}: raise _misshapen({name!r}, {own}, {wanted})"
    )
  held = _listed(x for x in outputs if x in op.no_gradient)
  return _SOURCE.format(
    arguments=_listed(names),
    outputs=", ".join(map(plain, outputs)),
    saved=_listed(saved),
    kept=", ".join(kept),
    values=", ".join(kept.values()),
    marking=held and f"_context.mark_non_differentiable({held})",
    cotangents=", ".join(f"_at_{x}" for x in outputs),
    is_none=" and ".join(f"_at_{x} is None" for x in gradient.arriving),
    nothing=(None,) * len(names),
    zeros="\n  ".join(zeros),
    found=", ".join(f"_of_{x}" for x in gradient.inputs),
    keywords=", ".join(keywords),
    checks="\n  ".join(checks),
    results=", ".join(
      f"_of_{x}" if x in gradient.inputs else "None" for x in names
    ),
  )


def _zeros(shape: Any, dtype: Any, device: Any) -> Any:
  return torch.zeros(shape, dtype=dtype, device=device)


def recording(
  autograd: Autograd, function_of: Callable[[Op], Any]
) -> tuple[str, dict[str, Any]]:
  """Returns an expression that calls an op under autograd, and the globals for it.

  Args:
    autograd: The op's.
    function_of: Returns the function of any op of its library, once that has loaded.
  """
  operator, gradient = autograd.operator, autograd.gradient
  op, kernel = operator.op, operator.untracked._op
  if not (gradient and autograd.is_simple) or gradients.left_out(op, gradient):
    return "_record(_untracked, {arguments})", {"_record": autograd.record}

  def first_call(**given: Any) -> Any:
    scope["_gradient"] = function = function_of(gradient.op)
    return function(**given)

  scope: dict[str, Any] = {
    "_gradient": first_call,
    "_kernel": kernel,
    "_misshapen": lambda *x: ValueError(gradients.misshapen(op, *x)),
    "_op": op,
    "_operator": operator,
    "_outdated": autograd.outdated,
    "_zeros": _zeros,
  }
  exec(_source(op, gradient, operator.names), scope)
  methods = {x: staticmethod(scope[x]) for x in ("forward", "backward")}
  function: Any = type(
    signatures.raw_name(op.name), (torch.autograd.Function,), methods
  )
  # These skip PyTorch's layers of Python, of which only `_unwrapped` is needed here.
  function._backward_cls.apply = scope["backward"]
  given = {x: signatures.identifier(x) for x in operator.names}
  for x in operator.traced:
    form = "{}.detach()" if x.name in op.no_gradient else "_unwrapped({})"
    given[x.name] = form.format(given[x.name])
  return f"_record({', '.join(given.values())})", {
    "_record": super(torch.autograd.Function, function).apply,
    "_unwrapped": torch._C._functorch.unwrap_if_dead,
  }
