"""Edits a BUILD file through its syntax tree, and keeps its layout and comments."""

import ast
import re
import warnings
from collections.abc import Iterator

from tf_opkit._port.source import Source

Node = ast.expr | ast.keyword | ast.stmt

_COMMA = re.compile(r"(?:\s|#[^\r\n]*)*?,[ \t]*")
_REST_OF_LINE = re.compile(r"[ \t]*(?:#[^\r\n]*)?(?:\r\n|\r|\n|\Z)")


def quoted(text: str) -> str:
  """Returns a Starlark string. Bazel reads bytes, so only ASCII is escaped."""
  escaped = re.sub(r'["\\]', r"\\\g<0>", text)
  return (
    '"' + re.sub(r"[\0-\x1f]", lambda x: f"\\{ord(x[0]):03o}", escaped) + '"'
  )


def string(node: ast.AST | None) -> str:
  """Returns a string literal's value, or "". Non-ASCII characters become "?"."""
  if isinstance(node, ast.Constant) and isinstance(node.value, str):
    return node.value
  return ""


def calls(tree: ast.AST) -> list[ast.Call]:
  """Returns all calls, outermost first. `ast.walk` is three times slower."""
  nodes = [tree]
  for node in nodes:
    if isinstance(node, ast.Call):
      nodes += [*node.args, *(x.value for x in node.keywords)]
    elif isinstance(node, ast.List):
      nodes += node.elts
    elif not isinstance(node, ast.Constant):
      nodes += ast.iter_child_nodes(node)
  return [x for x in nodes if isinstance(x, ast.Call)]


def function(call: ast.Call) -> str:
  """Returns the name that is called."""
  return call.func.id if isinstance(call.func, ast.Name) else ""


def argument(call: ast.Call, name: str) -> ast.keyword | None:
  """Returns a call's argument of that name."""
  return next((x for x in call.keywords if x.arg == name), None)


def lists(
  node: ast.expr, is_conditional: bool = False
) -> Iterator[tuple[bool, ast.List]]:
  """Yields each list in a value, and whether it is conditional, as in a `select`."""
  if isinstance(node, ast.List):
    yield is_conditional, node
  elif isinstance(node, ast.BinOp):
    yield from lists(node.left, is_conditional)
    yield from lists(node.right, is_conditional)
  elif isinstance(node, ast.Call | ast.Dict):
    for child in node.args if isinstance(node, ast.Call) else node.values:
      yield from lists(child, True)


def items(call: ast.Call, name: str) -> list[ast.expr]:
  """Returns the items of all the lists in an argument."""
  given = argument(call, name)
  return (
    [x for _, each in lists(given.value) for x in each.elts] if given else []
  )


class BuildFile:
  """A parsed BUILD file. Starlark's syntax is a subset of Python's."""

  def __init__(self, source: Source) -> None:
    """Parses the source. Raises SyntaxError if it is not valid."""
    self.source = source
    self.removed: set[ast.AST] = set()
    # With one byte for each character, columns are offsets in the text.
    plain = source.text.encode("ascii", "replace").decode()
    with warnings.catch_warnings():
      warnings.simplefilter("ignore")
      self.tree = ast.parse(plain)

  def start(self, node: Node) -> int:
    """Returns where a node starts."""
    return self.source.line_starts[node.lineno - 1] + node.col_offset

  def end(self, node: Node) -> int:
    """Returns where a node ends."""
    assert node.end_lineno and node.end_col_offset is not None
    return self.source.line_starts[node.end_lineno - 1] + node.end_col_offset

  def text(self, node: Node) -> str:
    """Returns a node as it is written."""
    return self.source.text[self.start(node) : self.end(node)]

  def replace(self, node: Node, new: str, advice: str = "") -> None:
    """Replaces a node."""
    self.source.replace(self.start(node), self.end(node), new, advice)

  def report_unfixed(self, node: Node, advice: str) -> None:
    """Reports a node that the user must fix by hand."""
    self.source.report_unfixed(self.start(node), advice)

  def _indent(self, node: Node) -> str | None:
    start = self.start(node)
    before = self.source.text[start - node.col_offset : start]
    return None if before.strip() else before

  def remove(self, node: Node, advice: str = "") -> None:
    """Removes an item with its comma, and its lines if it is alone on them."""
    text, start, end = self.source.text, self.start(node), self.end(node)
    self.removed.update(ast.walk(node))
    if comma := _COMMA.match(text, end):
      end = comma.end()
    if self._indent(node) is not None and (
      rest := _REST_OF_LINE.match(text, end)
    ):
      start, end = start - node.col_offset, rest.end()
    self.source.replace(start, end, "", advice)

  def _is_empty(self, node: ast.expr) -> bool:
    if isinstance(node, ast.List):
      return self.removed.issuperset(node.elts)
    if isinstance(node, ast.BinOp):
      return self._is_empty(node.left) and self._is_empty(node.right)
    if isinstance(node, ast.Dict):
      return all(map(self._is_empty, node.values))
    if isinstance(node, ast.Call) and function(node).startswith(
      ("if_", "select")
    ):
      return not node.keywords and all(map(self._is_empty, node.args))
    return False

  def remove_if_emptied(self, given: ast.keyword) -> None:
    """Removes an argument, or its last term, if all items in it were removed."""
    value = given.value
    if given in self.removed or not any(
      x in self.removed for _, each in lists(value) for x in each.elts
    ):
      return
    if self._is_empty(value):
      self.remove(given)
    elif isinstance(value, ast.BinOp) and self._is_empty(value.right):
      start, end = self.end(value.left), self.end(value)
      if self.source.text[start : self.start(value.right)].strip() == "+":
        self.source.replace(start, end, "")
        self.removed.update(ast.walk(value.right))

  def add(
    self, call: ast.Call, name: str, value: str, advice: str = ""
  ) -> None:
    """Gives a call an argument, before the one that follows `name`."""
    node = call.keywords[min(1, len(call.keywords) - 1)]
    indent, start = self._indent(node), self.start(node)
    if indent is None:
      self.source.replace(start, start, f"{name} = {value}, ", advice)
    else:
      start -= len(indent)
      self.source.replace(start, start, f"{indent}{name} = {value},\n", advice)
