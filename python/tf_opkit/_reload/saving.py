"""Refuses to save a model that would load as something other than what ran."""

from typing import Any

from tf_opkit import _tensorflow
from tf_opkit._errors import OpLibraryError
from tf_opkit._reload import holders, traces, versions


def _check(graph: Any) -> None:
  expired = holders.Holders({}).expired_functions()
  for function in graph.library.function:
    if function.signature.name in expired:
      traces.require_current(expired[function.signature.name])
  ops = {node.op for node in _tensorflow.nodes_of(graph)}
  if found := sorted(ops & versions.unsavable()):
    raise OpLibraryError(
      f"This model holds {', '.join(found)}, whose signature changed in a reload, "
      "so no other process could load it. Save a checkpoint of its weights, restart "
      "Python, and save the model there."
    )


def guard() -> None:
  """Checks each SavedModel from now on, before it is written."""
  _tensorflow.before_saving(_check)
