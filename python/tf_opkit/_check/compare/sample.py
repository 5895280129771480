"""One call that `check_op` tries, and how its results are compared."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

_TOLERANCES = {
  "float16": 1e-2,
  "bfloat16": 4e-2,
  "float32": 1e-5,
  "complex64": 1e-5,
}


class Sample:
  """One tuple of arguments, with its tensors set apart from its constants."""

  def __init__(
    self,
    fn: Callable[..., Any],
    index: int,
    arguments: object,
    rtol: float | None,
    atol: float | None,
  ) -> None:
    if not isinstance(arguments, tuple):
      raise TypeError(
        f"Sample {index} is a {type(arguments).__name__}, but each sample must be a "
        "tuple of arguments, as in [(x,), (y,)]."
      )
    self._fn, self._index, self._rtol, self._atol = fn, index, rtol, atol
    constants_only = all(isinstance(a, int | float) for a in arguments)
    self._arguments = [self._convert(a, constants_only) for a in arguments]
    self.tensors = list(filter(tf.is_tensor, tf.nest.flatten(self._arguments)))
    self.expected: list[Any] = []

  @classmethod
  def _convert(cls, value: Any, even_numbers: bool) -> Any:
    if isinstance(value, list) and any(
      isinstance(v, np.ndarray) or tf.is_tensor(v) for v in value
    ):
      return [cls._convert(item, True) for item in value]
    if (
      even_numbers
      or isinstance(value, list | np.ndarray | np.generic)
      or tf.is_tensor(value)
    ):
      return tf.convert_to_tensor(
        np.array(value) if isinstance(value, np.ndarray) else value
      )
    return value

  def arguments(self, tensors: Iterable[Any]) -> list[Any]:
    """Returns the arguments, with others in place of their tensors."""
    others = iter(tensors)
    return list(
      tf.nest.map_structure(
        lambda v: next(others) if tf.is_tensor(v) else v, self._arguments
      )
    )

  def call(self, tensors: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    """Returns the function's outputs for other tensors."""
    return list(
      filter(tf.is_tensor, tf.nest.flatten(self._fn(*self.arguments(tensors))))
    )

  def traced(
    self,
    shape_of: Callable[[tf.Tensor], Any] = lambda t: t.shape,
    **options: Any,
  ) -> Any:
    """Returns `call` as a `tf.function` that knows only so much of the shapes."""
    signature = [[tf.TensorSpec(shape_of(t), t.dtype) for t in self.tensors]]
    return tf.function(self.call, input_signature=signature, **options)

  @contextlib.contextmanager
  def check(self, name: str) -> Iterator[None]:
    """Names the check and the sample in any failure."""
    try:
      yield
    except Exception as error:
      shown = [
        f"{v.dtype.name}{list(v.shape)}" if tf.is_tensor(v) else repr(v)
        for v in tf.nest.flatten(self._arguments)
      ]
      raise AssertionError(
        f"The {name} check failed on sample {self._index} ({', '.join(shown)}): {error}"
      ) from error

  def compare(self, found: Sequence[Any], expected: Sequence[Any]) -> None:
    """Raises AssertionError unless two lists of outputs agree."""
    if len(found) != len(expected):
      raise AssertionError(
        f"there are {len(found)} outputs, not {len(expected)}"
      )
    for index, (tensor, wanted) in enumerate(zip(found, expected, strict=True)):
      value, wanted = np.asarray(tensor), np.asarray(wanted)
      if value.shape != wanted.shape:
        raise AssertionError(
          f"output {index} has shape {value.shape}, not {wanted.shape}"
        )
      if tensor.dtype.is_floating or tensor.dtype.is_complex:
        usual = _TOLERANCES.get(tensor.dtype.name, 1e-10)
        wide = complex if tensor.dtype.is_complex else float
        value, wanted = value.astype(wide), wanted.astype(wide)
        scale = min(1, np.abs(wanted[np.isfinite(wanted)]).max(initial=0) or 1)
        # TensorFlow's CPU kernels take subnormal numbers for zero, and a GPU's do not.
        is_double = tensor.dtype.real_dtype == tf.float64
        flushed = float(np.finfo(np.float64 if is_double else np.float32).tiny)
        np.testing.assert_allclose(
          value,
          wanted,
          rtol=usual if self._rtol is None else self._rtol,
          atol=max(usual * scale, flushed)
          if self._atol is None
          else self._atol,
          err_msg=f"output {index}",
        )
      else:
        if tensor.dtype == tf.string:
          value, wanted = (
            np.asarray(tf.constant(x, tf.string), object)
            for x in (value, wanted)
          )
        np.testing.assert_array_equal(value, wanted, err_msg=f"output {index}")
