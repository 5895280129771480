"""A function as plain data, which any host can run with no overhead of ours."""

import dataclasses
import itertools
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

# What Python's own operators do in every host. These take Python's numbers.
OPERATORS = {
  name: getattr(operator, name)
  for name in (
    *("add", "sub", "mul", "truediv", "pow", "neg", "matmul", "getitem"),
    *("lt", "le", "gt", "ge", "eq", "ne", "and_", "or_", "invert"),
  )
}


class UntranslatableError(Exception):
  """A function does something that a formula cannot. The message says what."""


@dataclasses.dataclass(frozen=True)
class Value:
  """An input or a step's result. The inputs are numbered first."""

  index: int


class PortableOp(NamedTuple):
  """An op's function in a library."""

  path: str
  function: str


class Step(NamedTuple):
  """A call. Among its arguments, arrays are constant tensors."""

  function: str | PortableOp | Callable[..., Any]
  args: tuple[Any, ...]
  kwargs: Mapping[str, Any]


def leaves(nest: Any) -> list[Any]:
  """Flattens lists, tuples and dicts, in the order of `tf.nest`."""
  if isinstance(nest, dict):
    nest = [nest[key] for key in sorted(nest)]
  if isinstance(nest, list | tuple):
    return [leaf for item in nest for leaf in leaves(item)]
  return [] if nest is None else [nest]


def _values(nest: Any) -> Iterator[int]:
  return (x.index for x in leaves(nest) if isinstance(x, Value))


@dataclasses.dataclass
class Formula:
  """Straight-line code. A step's name is an operator's, or one that hosts.py finds."""

  inputs: int
  steps: list[Step] = dataclasses.field(default_factory=list)
  result: Any = None

  def add(self, function: Any, /, *args: Any, **kwargs: Any) -> Value:
    """Appends a step, and returns its result."""
    self.steps.append(Step(function, args, kwargs))
    return Value(self.inputs + len(self.steps) - 1)

  def compiled(
    self, find: Callable[[Any], Any], tensor: Callable[[Any], Any]
  ) -> Callable[..., Any]:
    """Returns the Python function that a person would write for one host.

    Args:
      find: Gives the host's function for a step's name, or for a PortableOp.
      tensor: Converts an array.
    """
    scope: dict[str, Any] = {}
    numbers = itertools.count()

    def source(item: Any) -> str:
      if isinstance(item, Value):
        return f"v{item.index}"
      if isinstance(item, dict):
        pairs = (f"{source(k)}: {source(v)}" for k, v in item.items())
        return f"{{{', '.join(pairs)}}}"
      if isinstance(item, list | tuple) and any(
        isinstance(x, Value | np.ndarray) for x in leaves(item)
      ):
        items = "".join(f"{source(x)}, " for x in item)
        if hasattr(item, "_fields"):
          return f"{source(type(item))}({items})"
        return f"[{items}]" if isinstance(item, list) else f"({items})"
      name = f"c{next(numbers)}"
      scope[name] = tensor(item) if isinstance(item, np.ndarray) else item
      return name

    # Backwards, to drop unused steps, and to free each tensor after its last use.
    lines, live = [f"return {source(self.result)}"], set(_values(self.result))
    for index, step in reversed(list(enumerate(self.steps, self.inputs))):
      if index in live:
        function, args, kwargs = step
        used = set(_values([args, kwargs]))
        lines += [f"del v{x}" for x in used - live]
        live |= used
        words = [*map(source, args), *[f"**{source(kwargs)}"] * bool(kwargs)]
        called = source(function if callable(function) else find(function))
        lines.append(f"v{index} = {called}({', '.join(words)})")
    parameters = ", ".join(f"v{i}" for i in range(self.inputs))
    exec("\n  ".join([f"def formula({parameters}):", *lines[::-1]]), scope)
    function_: Callable[..., Any] = scope["formula"]
    return function_
