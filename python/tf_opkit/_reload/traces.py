"""Keeps what TensorFlow traced before a reload from giving an old result.

A function that holds a reloaded op is *outdated*: TensorFlow may have computed the
op ahead of time, so the function is instantiated again, under a new name. It is
*expired* if the trace itself is no longer true. Then a tf.function is traced again,
and anything else raises an error.
"""

import dataclasses
import functools
import itertools
import threading
from collections.abc import Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.eager.polymorphic_function import atomic_function

from tf_opkit import _patches
from tf_opkit._patches import Target

_ADVICE = (
  "Get the concrete function, load the SavedModel or build the graph again. A "
  "tf.function does so by itself, at its next call."
)
_ticks = itertools.count(1)
_now = 0  # When the last mark was made.
_lock = threading.Lock()


@dataclasses.dataclass
class _Marks:
  """What is known of a graph.

  Attributes:
    outdated: When one of its ops was last reloaded.
    expired: Why it is expired, or "".
    merged: When the marks of the functions that it calls were last merged into these.
    copies: For each of its functions, by name, the current copy and the value of
      `outdated` when that copy was made.
  """

  outdated: int = 0
  expired: str = ""
  merged: int = 0
  copies: dict[bytes, tuple[Any, int]] = dataclasses.field(default_factory=dict)


def _own_marks(graph: Any) -> _Marks:
  # A graph has no __dict__ that Python can see.
  if not hasattr(graph, "_opkit_marks"):
    with _lock:
      graph._opkit_marks = getattr(graph, "_opkit_marks", None) or _Marks()
  marks: _Marks = graph._opkit_marks
  return marks


def functions_of(graph: Any) -> list[Any]:
  """Returns the AtomicFunctions that a graph calls, at any depth."""
  return list((getattr(graph, "_functions", None) or {}).values())


def called_by(graph: Any) -> Iterator[Any]:
  """Yields the graphs of the functions that a graph calls, at any depth."""
  for function in functions_of(graph):
    if (called := getattr(function, "_cached_graph", None)) is not None:
      yield called


def _marks(graph: Any) -> _Marks:
  """Returns a graph's marks, merged with those of the functions that it calls.

  They are merged on demand, as another thread may be tracing during a reload.
  """
  marks, now = _own_marks(graph), _now
  if marks.merged != now:
    for other in map(_own_marks, called_by(graph)):
      marks.outdated = max(marks.outdated, other.outdated)
      marks.expired = marks.expired or other.expired
    marks.merged = now
  return marks


def now() -> int:
  """Returns a time for `is_outdated`."""
  return _now


def is_outdated(graph: Any, since: int) -> bool:
  """Whether `outdate` was called, after that time, on it or on what it calls."""
  return _marks(graph).outdated > since


def expiry(graph: Any) -> str:
  """Says why a graph is expired, or returns ""."""
  return _marks(graph).expired


def outdate(graph: Any) -> None:
  """Marks a graph that holds a reloaded op."""
  global _now
  enforce_marks()
  _own_marks(graph).outdated = tick = next(_ticks)
  _now = tick


def expire(graph: Any, cause: str) -> None:
  """Marks a graph whose trace is no longer true, as `cause` says."""
  global _now
  enforce_marks()
  marks = _own_marks(graph)
  marks.expired = marks.expired or cause
  _now = next(_ticks)


def error(message: str) -> Exception:
  """Returns the error for the use of something that must be made again."""
  found: Exception = tf.errors.FailedPreconditionError(None, None, message)
  return found


def require_current(graph: Any) -> None:
  """Raises if a graph is expired."""
  if cause := expiry(graph):
    raise error(f"This graph was traced before {cause}. {_ADVICE}")


def _copy(function: Any, marks: _Marks) -> Any:
  """Returns a renamed copy of an outdated function, for TensorFlow to optimize anew."""
  with _lock:
    copy, made = marks.copies.get(function.name, (None, 0))
    if made != (outdated := marks.outdated):
      definition = function.definition
      definition.signature.name += f"_reloaded_{next(_ticks)}"
      copy = atomic_function.from_function_def(
        definition, function.function_type
      )
      marks.copies[function.name] = copy, outdated
    return copy


def _on_call(call: Any, function: Any, *arguments: Any) -> Any:
  if (graph := function._cached_graph) is not None:
    if (marks := _marks(graph)).expired:
      require_current(graph)
    if marks.outdated and tf.executing_eagerly():
      function = _copy(function, marks)
  return call(function, *arguments)


def _on_look_up(
  look_up: Any, cache: Any, function_type: Any, context: Any = None
) -> Any:
  while (found := look_up(cache, function_type, context)) is not None:
    if not (hasattr(found, "graph") and expiry(found.graph)):
      break
    if not cache.delete(found.function_type, context):
      return None
  return found


def _on_init_session(
  init: Any, session: Any, *others: Any, **keywords: Any
) -> None:
  init(session, *others, **keywords)
  require_current(session.graph)


@functools.cache
def enforce_marks() -> None:
  """From now on, calls, tf.function's cache and new Sessions obey the marks."""
  _patches.wrap(Target.CALL_FUNCTION, _on_call)
  _patches.wrap(Target.LOOK_UP_TRACE, _on_look_up)
  _patches.wrap(Target.INIT_SESSION, _on_init_session)
