"""`check_op`: holds an op against a reference, and against itself in each mode."""

import contextlib
import re
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_opkit._check import derivatives

_TOLERANCES = {
  "float16": 1e-2,
  "bfloat16": 4e-2,
  "float32": 1e-5,
  "complex64": 1e-5,
}
_NO_XLA = re.compile("unsupported operations|No registered .* XLA")
_NO_VECTORIZING = re.compile("No pfor vectorization|No converter defined")


class _Sample:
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
        np.testing.assert_allclose(
          value,
          wanted,
          rtol=usual if self._rtol is None else self._rtol,
          atol=usual * scale if self._atol is None else self._atol,
          err_msg=f"output {index}",
        )
      else:
        if tensor.dtype == tf.string:
          value, wanted = (
            np.asarray(tf.constant(x, tf.string), object)
            for x in (value, wanted)
          )
        np.testing.assert_array_equal(value, wanted, err_msg=f"output {index}")


def _check_values(
  sample: _Sample, reference: Callable[..., Any] | None
) -> None:
  before = [np.array(t) for t in sample.tensors]
  with sample.check("eager"), tf.device("CPU:0"):
    sample.expected = sample.call(sample.tensors)
    for tensor, was in zip(sample.tensors, before, strict=True):
      np.testing.assert_array_equal(
        np.array(tensor), was, err_msg="it changed an input"
      )
  if reference:
    with sample.check("reference"):
      wanted = reference(*sample.arguments(before))
      sample.compare(
        sample.expected,
        [wanted]
        if len(sample.expected) == 1 and not isinstance(wanted, tuple | dict)
        else tf.nest.flatten(wanted),
      )


def _check_functions(sample: _Sample) -> None:
  for name, shape_of in {
    "tf.function": lambda t: t.shape,
    "tf.function with unknown sizes": lambda t: [None] * t.shape.rank,
    "tf.function with unknown ranks": lambda t: None,
  }.items():
    with sample.check(name):
      function = sample.traced(shape_of)
      for static, actual in zip(
        function.get_concrete_function().structured_outputs,
        sample.expected,
        strict=True,
      ):
        if not static.shape.is_compatible_with(actual.shape):
          raise AssertionError(
            f"the shape function says {static.shape}, the kernel {actual.shape}"
          )
      sample.compare(function(sample.tensors), sample.expected)


def _check_xla(sample: _Sample) -> bool:
  with sample.check("XLA"):
    try:
      found = sample.traced(jit_compile=True)(sample.tensors)
    except tf.errors.OpError as error:
      if _NO_XLA.search(error.message):
        return False
      raise
    sample.compare(found, sample.expected)
  return True


def _check_vectorized(sample: _Sample) -> bool:
  if not sample.tensors:
    return False
  # Rows that differ, so that a rule which mixes them up is wrong.
  other = [
    t * 0.5 if t.dtype.is_floating else tf.constant(np.flip(t), t.dtype)
    for t in sample.tensors
  ]
  try:
    rows = [sample.expected, sample.call(other)]
    expected = [tf.stack(pair) for pair in zip(*rows, strict=True)]
  except tf.errors.OpError:
    other, expected = (
      sample.tensors,
      [tf.stack([y, y]) for y in sample.expected],
    )
  batch = [tf.stack(pair) for pair in zip(sample.tensors, other, strict=True)]
  with sample.check("vectorized_map"):
    try:
      found = tf.vectorized_map(
        sample.call, batch, fallback_to_while_loop=False
      )
    except ValueError as error:
      if _NO_VECTORIZING.search(str(error)):
        return False
      raise
    sample.compare(found, expected)
  return True


def _check_saved_model(samples: Sequence[_Sample]) -> None:
  module = tf.Module()
  module.functions = [sample.traced() for sample in samples]
  with tempfile.TemporaryDirectory() as folder, samples[0].check("SavedModel"):
    tf.saved_model.save(module, folder)
    loaded = tf.saved_model.load(folder)
  for sample, function in zip(samples, loaded.functions, strict=True):
    with sample.check("SavedModel"):
      sample.compare(function(sample.tensors), sample.expected)


def _check_gradient(sample: _Sample, required: bool) -> bool:
  with sample.check("gradient"):
    try:
      return derivatives.check(sample.call, sample.tensors)
    except LookupError as error:
      if required or type(error) is not LookupError:
        raise
      warnings.warn(
        f"Gradients were not checked: {error}. Pass gradients=False.",
        stacklevel=3,
      )
      return False


def check_op(
  fn: Callable[..., Any],
  samples: Iterable[tuple[Any, ...]],
  reference: Callable[..., Any] | None = None,
  *,
  rtol: float | None = None,
  atol: float | None = None,
  gradients: bool | None = None,
) -> set[str]:
  """Checks that an op without state behaves as TensorFlow's built-in ops do.

  Args:
    fn: Calls the op.
    samples: Tuples of arguments. Arrays, tensors and lists of numbers become
      tensors. Python numbers and strings stay as they are, as attrs need, unless a
      sample has only numbers.
    reference: Computes the right result from NumPy arrays.
    rtol: The relative tolerance of values. By default it depends on the type.
    atol: Their absolute tolerance, likewise.
    gradients: True requires a gradient, and False skips it. By default it is
      checked if there is one, with a warning if there is not.

  Returns:
    The checks that ran, out of "reference", "tf.function", "gradient",
    "SavedModel", "XLA", "vectorized_map" and "GPU".

  Raises:
    AssertionError: A check failed. The message names it and the sample.
  """
  cases = [
    _Sample(fn, i, arguments, rtol, atol) for i, arguments in enumerate(samples)
  ]
  if not cases:
    raise ValueError("check_op needs at least one sample.")
  if not tf.executing_eagerly():
    raise RuntimeError("Call check_op in eager mode. It makes its own graphs.")
  ran = {"tf.function", "SavedModel"} | ({"reference"} if reference else set())
  for sample in cases:
    _check_values(sample, reference)
    _check_functions(sample)
    if gradients is not False and _check_gradient(
      sample, required=bool(gradients)
    ):
      ran.add("gradient")
    if _check_xla(sample):
      ran.add("XLA")
    if _check_vectorized(sample):
      ran.add("vectorized_map")
    if tf.config.list_logical_devices("GPU"):
      with sample.check("GPU"), tf.device("GPU:0"):
        found = sample.call(sample.tensors)
        sample.compare(found, sample.expected)
      if any("GPU" in tensor.device for tensor in found):
        ran.add("GPU")
  _check_saved_model(cases)
  return ran
