"""One call that `check_op` tries, and how its results are compared."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_opkit._check.core import comparison, shapes, tolerances


class Arguments:
  """A sample of `check_op` that has keyword arguments, as in `Arguments(x, k=2)`."""

  def __init__(self, /, *args: Any, **kwargs: Any) -> None:
    self.args, self.kwargs = args, kwargs


def has_gpu() -> bool:
  """Whether TensorFlow has a GPU, real or simulated."""
  return bool(tf.config.list_logical_devices("GPU"))


def fail_on(problem: str) -> None:
  """Raises AssertionError, unless `problem` is empty."""
  if problem:
    raise AssertionError(problem)


def _as_array(value: Any) -> comparison.Array:
  """Converts a tensor or what a reference gave. Text becomes bytes, as in a tensor."""
  if isinstance(value, tf.Tensor):
    return comparison.as_array(value)
  array = np.asarray(value)
  if array.size and isinstance(array.flat[0], str | bytes):
    return comparison.as_array(tf.constant(array, tf.string))
  return array


def _is_composite(value: object) -> bool:
  return isinstance(value, tf.__internal__.CompositeTensor) and not isinstance(
    value, tf.Variable
  )


def _has_tensor(value: Any) -> bool:
  return any(
    isinstance(x, np.ndarray) or tf.is_tensor(x) or _is_composite(x)
    for x in tf.nest.flatten(value)
  )


def _converted(value: Any, even_numbers: bool) -> Any:
  if isinstance(value, Mapping):
    items = {key: _converted(item, False) for key, item in value.items()}
    return tf.__internal__.nest.sequence_like(
      value, [items[k] for k in sorted(items)]
    )
  if isinstance(value, list | tuple) and _has_tensor(value):
    items = [_converted(item, isinstance(value, list)) for item in value]  # type: ignore[assignment]
    return tf.__internal__.nest.sequence_like(value, items)
  if _is_composite(value):
    return value
  if (
    even_numbers
    or isinstance(value, list | np.ndarray | np.generic)
    or tf.is_tensor(value)
  ):
    return tf.convert_to_tensor(
      np.array(value) if isinstance(value, np.ndarray) else value
    )
  return value


def _values_of(argument: Any) -> list[tf.Tensor]:
  """Returns the tensors that may be changed. Splits and indices must stay."""
  if isinstance(argument, tf.RaggedTensor):
    return [argument.flat_values]
  if isinstance(argument, tf.SparseTensor):
    return [argument.values]
  parts = filter(
    tf.is_tensor, tf.nest.flatten(argument, expand_composites=True)
  )
  return [x for x in parts if x is argument or x.dtype.is_floating]


def _with_values(argument: Any, others: Iterator[Any]) -> Any:
  own = _values_of(argument)
  if not _is_composite(argument):
    return next(others) if own else argument
  return tf.nest.map_structure(
    lambda x: (
      tf.convert_to_tensor(next(others)) if any(x is y for y in own) else x
    ),
    argument,
    expand_composites=True,
  )


def _tensors_in(result: Any) -> list[tf.Tensor]:
  plain = tf.nest.map_structure(
    lambda x: tf.convert_to_tensor(x) if isinstance(x, tf.Variable) else x,
    result,
  )
  return list(
    filter(tf.is_tensor, tf.nest.flatten(plain, expand_composites=True))
  )


class Sample:
  """One call's arguments, with its tensors set apart from its constants."""

  def __init__(
    self,
    fn: Callable[..., Any],
    index: int,
    arguments: object,
    rtol: float | None,
    atol: float | None,
  ) -> None:
    if isinstance(arguments, tuple):
      arguments = Arguments(*arguments)
    elif isinstance(arguments, dict):
      arguments = Arguments(**arguments)
    elif not isinstance(arguments, Arguments):
      raise TypeError(
        f"Sample {index} is a {type(arguments).__name__}, but each sample must be a "
        "tuple of arguments, as in [(x,), (y,)], a dict of keyword arguments, or "
        "testing.Arguments(x, k=2)."
      )
    self._fn, self._index, self._rtol, self._atol = fn, index, rtol, atol
    args, kwargs = arguments.args, arguments.kwargs
    # Keyword arguments are attrs, unless there are no others.
    numbers = all(isinstance(a, int | float) for a in args or kwargs.values())
    self._arguments = (
      [_converted(value, numbers) for value in args],
      {
        key: _converted(value, numbers and not args)
        for key, value in kwargs.items()
      },
    )
    self._leaves = tf.nest.flatten(self._arguments)
    self.tensors = [x for leaf in self._leaves for x in _values_of(leaf)]
    self.expected: list[Any] = []

  @property
  def kind(self) -> object:
    """A key that is equal for samples that differ only in sizes and values."""
    return tuple(
      (x.dtype, x.shape.rank, 0 in x.shape) if tf.is_tensor(x) else repr(x)
      for x in self._leaves
    )

  def arguments(self, tensors: Iterable[Any]) -> Arguments:
    """Returns the arguments, with `tensors` in place of their own."""
    others = iter(tensors)
    leaves = [_with_values(leaf, others) for leaf in self._leaves]
    args, kwargs = tf.nest.pack_sequence_as(self._arguments, leaves)
    return Arguments(*args, **kwargs)

  def _result(self, tensors: Sequence[tf.Tensor]) -> Any:
    given = self.arguments(tensors)
    return self._fn(*given.args, **given.kwargs)

  def call(self, tensors: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    """Returns the function's outputs for other tensors."""
    return _tensors_in(self._result(tensors))

  def paired_with(self, wanted: Any) -> tuple[list[Any], list[Any]]:
    """Returns the outputs and a reference's result, as two lists to compare."""
    with tf.device("CPU:0"):
      result = self._result(self.tensors)
    if not any(map(_is_composite, tf.nest.flatten(result))):
      is_one = len(self.expected) == 1 and not isinstance(wanted, tuple | dict)
      return self.expected, [wanted] if is_one else tf.nest.flatten(wanted)
    found, references = list[Any](), list[Any]()
    shallow = tf.__internal__.nest.flatten_up_to(
      result, wanted, check_types=False
    )
    for own, other in zip(tf.nest.flatten(result), shallow, strict=True):
      if isinstance(own, tf.SparseTensor):  # Its entries may be in any order.
        own, other = (
          tf.sparse.to_dense(tf.sparse.reorder(x)) if _is_composite(x) else x
          for x in (own, other)
        )
      elif isinstance(own, tf.RaggedTensor) and not _is_composite(other):
        other = tf.ragged.constant(other, own.dtype, own.ragged_rank)
      found += _tensors_in(own)
      references += _tensors_in(other) if _is_composite(other) else [other]
    return found, references

  def traced(self, partial: str = shapes.KNOWN, **options: Any) -> Any:
    """Returns `call` as a `tf.function`. `partial` is a key of shapes.PARTIAL."""
    signature = [shapes.specs(self.tensors, partial)]
    return tf.function(self.call, input_signature=signature, **options)

  @contextlib.contextmanager
  def check(self, name: str) -> Iterator[None]:
    """Names the check and the sample in any failure."""
    try:
      yield
    except Exception as error:
      shown = [
        f"{v.dtype.name}{list(v.shape)}" if tf.is_tensor(v) else repr(v)
        for v in self._leaves
      ]
      raise AssertionError(
        f"The {name} check failed on sample {self._index} ({', '.join(shown)}): {error}"
      ) from error

  def tolerance(self, on_cpu: bool) -> tolerances.Tolerance:
    """Unless `on_cpu`, TensorFlow may have placed the call on a GPU, if it has one."""
    default: tolerances.Tolerance = tolerances.same_device
    if not on_cpu and has_gpu():
      default = tolerances.across_devices(self.tensors)

    def overridden(dtype: tf.DType, scale: float) -> tuple[float, float]:
      rtol, atol = default(dtype, scale)
      return (
        rtol if self._rtol is None else self._rtol,
        atol if self._atol is None else self._atol,
      )

    return overridden

  def compare(
    self,
    found: Sequence[tf.Tensor],
    expected: Sequence[Any],
    where: str = "in eager mode",
    on_cpu: bool = False,
  ) -> None:
    """Raises AssertionError unless two lists of outputs agree."""
    a, b = (list(map(_as_array, outputs)) for outputs in (found, expected))
    fail_on(comparison.difference(a, b, self.tolerance(on_cpu), where))
