"""Gives the op and the user's one reference to each host, as formulas."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import tensorflow as tf

from tf_opkit._bench import from_graph, from_numpy, hosts
from tf_opkit._bench.cases import Case
from tf_opkit._bench.formula import (
  Formula,
  PortableOp,
  UntranslatableError,
  Value,
)
from tf_opkit._check.compare.sample import Sample
from tf_opkit._check.core import derivatives

_Function = Callable[..., Any]
_Made = TypeVar("_Made")


def _or_why_not(make: Callable[[], _Made]) -> _Made | str:
  try:
    return make()
  except UntranslatableError as error:
    return str(error)


class Translation:
  """One case. Where there can be no formula, a method returns the reason."""

  def __init__(
    self,
    case: Case,
    own_references: Mapping[str, _Function],
    gradients: bool | None,
  ) -> None:
    self.case, self._own_references = case, own_references
    self._gradients = gradients

  def _sample(self, function: _Function) -> Sample:
    return Sample(function, self.case.index, self.case.arguments, None, None)

  def _calling(self, function: _Function) -> Formula:
    """Returns the formula that only calls a function with the case's arguments."""
    formula, sample = Formula(len(self.case.arrays)), self.case.sample
    inputs = list(map(Value, range(formula.inputs)))
    if self.case.is_plain:
      given = sample.arguments(inputs)
      formula.result = formula.add(function, *given.args, **given.kwargs)
    else:
      formula.result = formula.add(self._sample(function).call, inputs)
    return formula

  @functools.cached_property
  def _graph(self) -> Any:
    sample = self.case.sample
    return _or_why_not(lambda: from_graph.traced(sample.call, sample.tensors))

  @property
  def nodes(self) -> list[tf.Operation]:
    """The nodes of the op's graph, if it can be traced."""
    graph = self._graph
    return [] if isinstance(graph, str) else list(graph.graph.get_operations())

  @functools.cached_property
  def _op_elsewhere(self) -> Formula | str:
    if isinstance(self._graph, str):
      return self._graph
    found = _or_why_not(lambda: from_graph.formula_of(self._graph))
    steps = found.steps if isinstance(found, Formula) else None
    if steps is None or any(isinstance(x.function, PortableOp) for x in steps):
      return found
    return "it calls no portable op"

  @functools.cached_property
  def _reference_anywhere(self) -> Formula | str:
    case, reference = self.case, self.case.subject.reference
    assert reference
    if not case.reference_is_numpy:
      call, tensors = self._sample(reference).call, case.sample.tensors
      return _or_why_not(
        lambda: from_graph.formula_of(from_graph.traced(call, tensors))
      )
    if not case.is_plain:
      return "it takes a ragged or sparse tensor"
    function = self._calling(reference).compiled(str, lambda x: x)
    return _or_why_not(lambda: from_numpy.formula_of(function, case.arrays))

  def op(self, host: str) -> Formula | str:
    """Returns the op for a host."""
    if host == "tensorflow":
      return self._calling(self.case.subject.op)
    return self._op_elsewhere

  def reference(self, host: str) -> Formula | str:
    """Returns the reference for a host, or "" if there is none."""
    reference = self.case.subject.reference
    if host in self._own_references:
      return self._calling(self._own_references[host])
    if not reference:
      return ""
    if host == "tensorflow" and not self.case.reference_is_numpy:
      return self._calling(reference)
    return self._reference_anywhere

  def in_numpy(self) -> Callable[[], Any]:
    """Returns what calls the reference on the case's arrays."""
    assert self.case.subject.reference
    given = self.case.sample.arguments(x.copy() for x in self.case.arrays)
    return functools.partial(
      self.case.subject.reference, *given.args, **given.kwargs
    )

  @functools.cached_property
  def backward(self) -> hosts.Backward | str:
    """The gradient that the op has, or "" if it has nothing to differentiate."""
    found = "" if self._gradients is False else self._find_backward()
    if self._gradients and isinstance(found, str):
      raise AssertionError(
        f"gradients=True, but the op has no gradient. {found}".strip()
      )
    return found

  def _find_backward(self) -> hosts.Backward | str:
    tensors = self.case.sample.tensors
    floats = {i: x for i, x in enumerate(tensors) if x.dtype.is_floating}
    with tf.GradientTape(persistent=True) as tape:
      tape.watch(floats)
      outputs = self.case.sample.call(tensors)
    sources, weights = set(), {}
    for index, output in enumerate(outputs):
      if floats and output.dtype.is_floating:
        (weight,) = derivatives.weights_for([output], index)
        try:
          slopes = tape.gradient(output, floats, weight)
        except LookupError as error:
          return str(error)
        if reached := {i for i, x in slopes.items() if x is not None}:
          sources |= reached
          weights[index] = weight.numpy()
    return hosts.Backward(sorted(sources), weights) if sources else ""
