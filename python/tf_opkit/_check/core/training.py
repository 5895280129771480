"""Takes a gradient in each way that training does. All must agree with eager mode."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_opkit._check.core import derivatives, shapes, tolerances

_Tensors = Sequence[tf.Tensor]
# Makes a loss of the outputs and their weights.
_Loss = Callable[[_Tensors, _Tensors], tf.Tensor]


def _weighted(outputs: _Tensors, weights: _Tensors) -> tf.Tensor:
  pairs = zip(outputs, weights, strict=True)
  return tf.add_n([tf.cast(tf.reduce_sum(y * w), tf.float64) for y, w in pairs])


def _gathered(outputs: _Tensors, weights: _Tensors) -> tf.Tensor:
  """The same sum, but what arrives at each output is an IndexedSlices."""

  def rows(tensor: tf.Tensor, rank: int) -> tf.Tensor:
    return (
      tf.gather(tensor, tf.range(tf.shape(tensor)[0])[::-1]) if rank else tensor
    )

  ranks = [w.shape.rank for w in weights]
  return _weighted(
    list(map(rows, outputs, ranks)), list(map(rows, weights, ranks))
  )


def _only(index: int, outputs: _Tensors, weights: _Tensors) -> tf.Tensor:
  return _weighted([outputs[index]], [weights[index]])


def _traced(function: Any, partial: str, *lists: _Tensors) -> Any:
  specs = [shapes.specs(tensors, partial) for tensors in lists]
  traced = tf.function(lambda given: function(*given), [specs])
  # A plain call would make TensorFlow warn of retracing.
  return traced.get_concrete_function()(list(map(list, lists)))


@contextlib.contextmanager
def _failing_as(name: str) -> Iterator[None]:
  try:
    yield
  except Exception as error:  # It is the user's code.
    verb = "is wrong" if isinstance(error, AssertionError) else "fails"
    raise AssertionError(
      f"{name}, the gradient {verb}: {error}".strip()
    ) from error


class _Training:
  def __init__(self, function: derivatives.Function, inputs: _Tensors) -> None:
    self._function, self._inputs = derivatives.in_real_parts(function, inputs)
    self._watched = [
      i for i, x in enumerate(self._inputs) if x.dtype.is_floating
    ]
    self._weights = derivatives.weights_for(
      outputs := self._outputs(self._inputs)
    )
    types = [x.dtype for x in (*outputs, *self._inputs) if x.dtype.is_floating]
    self._tolerance = max(tolerances.RELATIVE[x].gradient for x in types)
    self._expected = self._gradients(self._inputs, self._weights)

  def _outputs(self, inputs: _Tensors) -> list[tf.Tensor]:
    return [y for y in self._function(inputs) if y.dtype.is_floating]

  def _differentiate(
    self, loss: Callable[[], tf.Tensor], inputs: _Tensors
  ) -> list[Any]:
    sources = [inputs[i] for i in self._watched]
    with tf.GradientTape() as tape:
      tape.watch(sources)
      total = loss()
    found = tape.gradient(total, sources)
    return [x if x is None else tf.convert_to_tensor(x) for x in found]

  def _gradients(
    self, inputs: _Tensors, weights: _Tensors, loss: _Loss = _weighted
  ) -> list[Any]:
    return self._differentiate(
      lambda: loss(self._outputs(inputs), weights), inputs
    )

  def _compare(self, *parts: Sequence[Any], times: int = 1) -> None:
    """Compares the sum of some gradients, divided by `times`, with the eager one."""
    for which, wanted, *terms in zip(
      self._watched, self._expected, *parts, strict=True
    ):
      zeros = np.zeros(self._inputs[which].shape)
      wanted, *arrays = (
        zeros if x is None else np.asarray(x, float) for x in (wanted, *terms)
      )
      if others := {x.shape for x in arrays} - {zeros.shape}:
        raise AssertionError(
          f"for tensor {which}, of shape {zeros.shape}, it has {others.pop()}"
        )
      scale = max(
        np.abs(x[np.isfinite(x)]).max(initial=0) for x in (wanted, *arrays)
      )
      found, finite = sum(arrays, zeros) / times, np.isfinite(wanted)
      is_wrong = ~np.isclose(found, wanted, 0, self._tolerance * scale) & finite
      if finite.all() and is_wrong.any():
        at = np.flatnonzero(is_wrong)[0]
        raise AssertionError(
          f"element {at} of tensor {which} gets {found.flat[at]:.6g}, and "
          f"{wanted.flat[at]:.6g} in eager mode"
        )

  def in_functions(self) -> None:
    for partial in shapes.PARTIAL:
      is_known = partial == shapes.KNOWN
      with _failing_as("In a tf.function" if is_known else f"With {partial}"):
        try:
          self._compare(
            _traced(self._gradients, partial, self._inputs, self._weights)
          )
        except Exception:
          if (
            _result_or_none(_traced, self._outputs, partial, self._inputs)
            is not None
          ):
            raise  # The op itself traces, so its gradient is at fault.

  def in_a_loop(self) -> None:
    def gradients(inputs: _Tensors, weights: _Tensors) -> list[Any]:
      def step(turn: tf.Tensor, total: tf.Tensor) -> Any:
        return turn + 1, total + turn * _weighted(
          self._outputs(inputs), weights
        )

      start = tf.constant(1, tf.float64), tf.constant(0, tf.float64)
      loop = functools.partial(
        tf.while_loop, lambda turn, _: turn < 3, step, start
      )
      return self._differentiate(lambda: loop()[1], inputs)

    with _failing_as("In a tf.while_loop"):
      found = _traced(gradients, shapes.KNOWN, self._inputs, self._weights)
      self._compare(found, times=1 + 2)

  def _with(self, losses: Sequence[_Loss]) -> None:
    def gradients(inputs: _Tensors, weights: _Tensors) -> list[Any]:
      return [self._gradients(inputs, weights, loss) for loss in losses]

    self._compare(*gradients(self._inputs, self._weights))
    self._compare(
      *_traced(gradients, shapes.KNOWN, self._inputs, self._weights)
    )

  def from_each_output(self) -> None:
    if (count := len(self._weights)) > 1:
      with _failing_as("Where only one output is used"):
        self._with([functools.partial(_only, index) for index in range(count)])

  def from_sparse_gradients(self) -> None:
    with _failing_as(
      "Where an IndexedSlices arrives, as from tf.gather, and does not go through "
      "tf.convert_to_tensor"
    ):
      self._with([_gathered])

  def in_forward_mode(self) -> None:
    pairs = zip(self._watched, self._expected, strict=True)
    known = {i: gradient for i, gradient in pairs if gradient is not None}
    primals = [self._inputs[i] for i in known]
    tangents = derivatives.weights_for(primals, seed=1)

    def derivative() -> Any:
      with tf.autodiff.ForwardAccumulator(primals, tangents) as mode:
        return mode.jvp(_weighted(self._outputs(self._inputs), self._weights))

    terms = [
      np.ravel(g * t).astype(float)
      for g, t in zip(known.values(), tangents, strict=True)
    ]
    wanted, scale = sum(map(np.sum, terms)), sum(np.abs(x).sum() for x in terms)
    found = (
      _result_or_none(derivative) if known and np.isfinite(wanted) else None
    )
    if (
      found is not None and abs(float(found) - wanted) > self._tolerance * scale
    ):
      raise AssertionError(
        f"In forward mode, a derivative is {float(found):.6g}, but the gradient gives "
        f"{wanted:.6g}. Forward mode differentiates the gradient function itself"
      )

  def to_the_second_order(self) -> None:
    count = len(self._inputs)

    def gradients(both: _Tensors) -> list[tf.Tensor]:
      return [
        x for x in self._gradients(both[:count], both[count:]) if x is not None
      ]

    try:
      derivatives.check(
        gradients, [*self._inputs, *self._weights], is_lenient=True
      )
    except derivatives.FlatError:
      pass
    except AssertionError as error:
      raise AssertionError(
        f"The second derivative is wrong, as the gradient's own gradient is: {error}. "
        f"Tensors from {count} on are the gradients that arrive"
      ) from None
    except Exception:  # An error is acceptable, unlike a wrong result.
      pass


def _result_or_none(function: Callable[..., Any], *arguments: Any) -> Any:
  try:
    return function(*arguments)
  except Exception:  # It is the user's code.
    return None


def check(function: derivatives.Function, inputs: _Tensors) -> None:
  """Raises AssertionError if a gradient that is right in eager mode fails elsewhere."""
  training = _Training(function, inputs)
  training.in_functions()
  training.in_a_loop()
  training.from_each_output()
  training.to_the_second_order()
  training.in_forward_mode()
  training.from_sparse_gradients()
