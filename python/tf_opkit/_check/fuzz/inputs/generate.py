"""Makes seeded calls from a signature."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_opkit._check.fuzz.inputs import calls, signature

Typing = Mapping[str, tf.DType]
Shape = tuple[int, ...]

RANKS = range(6)
_INT_STYLES = ("small", "zeros", "ones", "counting")
_WORDS = (b"a", b"key", b"1", b"two words", b"2.5")


def attr_choices(attr: Any) -> tuple[list[Any], list[Any]]:
  """Returns ordinary values of an attr, and values at its bounds."""
  kind = attr.type.removeprefix("list(").removesuffix(")")
  is_list = kind != attr.type
  least = attr.minimum if attr.has_minimum and not is_list else None
  usual: list[Any]
  extreme: list[Any] = []
  if allowed := list(attr.allowed_values.list.s):
    usual = allowed
  elif kind == "int":
    usual = [n + (least or 0) for n in (1, 2, 0, 3)]
    edges = (
      least or 0,
      -1,
      -2,
      4,
      7,
      64,
      1000,
      2**31 - 1,
      2**31,
      2**63 - 1,
      -(2**63),
    )
    extreme = [n for n in edges if least is None or n >= least]
  elif kind == "float":
    usual, extreme = [1.0, 0.5], [0.0, -1.0, 1e38, math.inf, math.nan]
  elif kind == "bool":
    usual = [False, True]
  elif kind == "string":
    usual, extreme = [b"a", b"1"], [b"", b"a" * 1000, b"%s%n"]
  elif kind == "shape":
    usual, extreme = [[3], [], [3, 3]], [[0], [None], [1] * 6]
  else:
    usual = ["dtype: DT_FLOAT tensor_shape {} float_val: 1"]
  if not is_list:
    return usual, extreme
  shortest = attr.minimum if attr.has_minimum else 0
  lengths = [n for n in (2, 1, 4, 3, 5) if n >= shortest] or [shortest]
  ordinary = [[usual[0]] * n for n in lengths] + [
    sorted(usual)[: lengths[0]] * max(1, shortest)
  ]
  return ordinary, [[usual[0]] * shortest] + [
    [v] * n for v in extreme + usual[1:] for n in lengths[:2]
  ]


class Generator:
  """Calls for one op."""

  def __init__(
    self,
    op: signature.Signature,
    ranks: Mapping[str, Sequence[int]],
    handles: Mapping[tf.DType, Sequence[calls.Arguments]],
    random: np.random.Generator,
  ) -> None:
    """`ranks` are those that the shape function allows for each input."""
    self.op, self._ranks = op, ranks
    self._handles, self._random = handles, random
    self.typings = op.typings()

  def pick(self, choices: Sequence[Any]) -> Any:
    """Returns one at random."""
    return choices[int(self._random.integers(len(choices)))]

  def values(
    self, dtype: tf.DType, shape: Shape, style: str = "small"
  ) -> calls.Array:
    """Returns an array. A large one repeats, so that it can be written down."""
    count = 61
    if dtype == tf.string:
      return calls.resized(
        np.array([self.pick(_WORDS) for _ in range(count)], object), shape
      )
    if dtype.is_floating or dtype.is_complex:
      values = self._random.normal(
        1.5 * (style != "small"), 0.5 + (style == "small"), count
      ).round(2)
    else:
      values = {
        "small": self._random.integers(0, 3, count),
        "zeros": np.zeros(count, int),
        "ones": np.ones(count, int),
        "counting": np.arange(count),
      }[style]
    return calls.resized(values.astype(dtype.as_numpy_dtype), shape)

  def _call(
    self, typing: Typing, shape_of: Any, style_of: Any, attr_of: Any, more: int
  ) -> calls.Arguments:
    arguments: calls.Arguments = {}
    for arg in self.op.inputs:
      dtype = typing.get(arg.type_attr or arg.type_list_attr) or tf.as_dtype(
        arg.type
      )
      length = self.op.attrs.get(arg.number_attr or arg.type_list_attr)
      made = [
        self.pick(self._handles[dtype])
        if dtype in calls.HANDLE_TYPES
        else self.values(dtype, shape_of(arg.name), style_of())
        for _ in range(max(1, length.minimum) + more if length else 1)
      ]
      arguments[arg.name] = made if length else made[0]
    arguments |= self._type_attrs(typing)
    for attr in self.op.given_attrs:
      if attr.name not in typing and (value := attr_of(attr)) is not None:
        arguments[attr.name] = value
    return arguments

  def _type_attrs(self, typing: Typing) -> calls.Arguments:
    """Returns the type attrs that no input implies."""
    return {
      attr.name: typing[attr.name].name
      if attr.type == "type"
      else [typing[attr.name].name] * max(1, attr.minimum)
      for attr in self.op.given_attrs
      if attr.name in typing
    }

  def regular(self, typing: Typing) -> Iterator[calls.Arguments]:
    """Yields calls whose inputs have one shape, as far as their ranks allow."""
    for rank, sizes, style in itertools.product(
      (1, 2, 0, 3, 4, 5),
      [(3,) * 5, (2, 3, 5, 1, 2), (1,) * 5, (0,) * 5],
      _INT_STYLES,
    ):
      if style == "small" or sizes[0] == 3:
        yield self._call(
          typing,
          lambda name, r=rank, s=sizes: s[
            : min(self._ranks[name], key=lambda n: abs(n - r))
          ],
          lambda s=style: s,
          lambda attr: (
            None if attr.HasField("default_value") else attr_choices(attr)[0][0]
          ),
          more=1,
        )

  def irregular(self, typing: Typing) -> calls.Arguments:
    """Returns a call with unrelated ranks, and sizes that may or may not agree."""
    sizes = self.pick([[1], [2], [2], [3], [3], [4], [1, 2], [2, 3], [2, 3, 4]])

    def shape_of(name: str) -> Shape:
      rank = min(
        self.pick(self._ranks[name]) for _ in range(self.pick([1, 2, 3]))
      )
      return tuple(self.pick(sizes) for _ in range(rank))

    # Lists of layer sizes or of kinds tend to be as long as each other.
    length = self.pick([0, 1, 1, 2, self.pick(sizes)])

    def attr_of(attr: Any) -> Any:
      if attr.type == "list(int)" and length >= max(1, attr.minimum):
        return [self.pick([0, 1, 1, 2, self.pick(sizes)])] * length
      keep_default = (
        attr.HasField("default_value") and self._random.random() < 0.7
      )
      return None if keep_default else self.pick(attr_choices(attr)[0])

    return self._call(
      typing,
      shape_of,
      lambda: self.pick(_INT_STYLES),
      attr_of,
      self.pick([0, 1, 2]),
    )

  def retyped(
    self, arguments: calls.Arguments, typing: Typing
  ) -> calls.Arguments:
    """Returns a call like `arguments`, with other types."""
    changed = dict(arguments)
    for arg in self.op.inputs:
      if dtype := typing.get(arg.type_attr or arg.type_list_attr):

        def convert(array: calls.Array, dtype: tf.DType = dtype) -> calls.Array:
          if array.dtype.kind == "i" and dtype.is_integer:  # Perhaps indices.
            return array.astype(dtype.as_numpy_dtype)
          return self.values(dtype, array.shape)

        changed |= calls.map_arrays(convert, {arg.name: arguments[arg.name]})
    return changed | self._type_attrs(typing)
