"""Orders a function's blocks so that a warp's lanes reconverge after a branch.

The simulator always runs the lanes with the lowest program counter. So each block must
come after all its predecessors, and a loop's only back edge must be at its end.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple


class Latch(NamedTuple):
  """A new block at the end of a loop, which only branches to its `header`."""

  header: Hashable


Graph = Mapping[Hashable, Sequence[Hashable]]


def _search(
  graph: Graph, entry: Hashable
) -> tuple[list[Hashable], list[tuple[Hashable, Hashable]]]:
  """Returns the blocks in reverse postorder, and the back edges."""
  finished, back_edges = [], []
  is_open = {entry: True}
  stack = [(entry, reversed(graph[entry]))]
  while stack:
    block, successors = stack[-1]
    for successor in successors:
      if successor not in is_open:
        is_open[successor] = True
        stack.append((successor, reversed(graph[successor])))
        break
      if is_open[successor]:
        back_edges.append((block, successor))
    else:
      is_open[block] = False
      finished.append(block)
      stack.pop()
  return finished[::-1], back_edges


def order(
  graph: Graph, entry: Hashable
) -> tuple[list[Hashable], set[tuple[Hashable, Hashable]]]:
  """Orders the blocks that `entry` reaches.

  Returns:
    The blocks, with a `Latch` for each loop, and the edges that must now lead to
    their target's latch.
  """
  reached, back_edges = _search(graph, entry)
  back = set(back_edges)
  forward = {
    block: [Latch(to) if (block, to) in back else to for to in graph[block]]
    for block in reached
  }
  latches = list(dict.fromkeys(Latch(header) for _, header in back_edges))
  forward |= {latch: [] for latch in latches}
  predecessors: dict[Hashable, list[Hashable]] = {x: [] for x in forward}
  for block, successors in forward.items():
    for successor in successors:
      predecessors[successor].append(block)
  for latch in latches:
    predecessors[latch.header].append(latch)
  exits: dict[Hashable, list[Hashable]] = {}
  for latch in latches:
    body, waiting = {latch.header: None}, list[Hashable]([latch])
    while waiting:
      if (block := waiting.pop()) not in body:
        body[block] = None
        waiting += predecessors[block]
    exits[latch] = [to for x in body for to in forward[x] if to not in body]
  # Treat each loop's exits as leaving from its latch, so that they are ordered after
  # it.
  return _search({**forward, **exits}, entry)[0], back
