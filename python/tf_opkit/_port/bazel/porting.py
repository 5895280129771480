"""Moves the rules of a BUILD file to ours."""

import ast
import os
import pathlib
import re
from collections.abc import Collection

from tf_opkit._port import tree as trees
from tf_opkit._port.bazel import labels, syntax
from tf_opkit._port.source import Source

_LIBRARY = "tf_custom_op_library"
_PY_PROGRAMS = ("cuda_py_test", "py_binary", "tf_py_test")
_PY_RULES = (*_PY_PROGRAMS, "py_library", "tf_custom_op_py_library")
_BUILT_IN = ("cc_binary", "cc_library", "cc_test", "py_binary", "py_library")
_IMPLIED = {_LIBRARY: (labels.FRAMEWORK, labels.HEADERS, labels.CUDA_HEADERS)}
_RENAMED_ARGUMENTS = {"cuda_deps": "gpu_deps", "cuda_srcs": "gpu_srcs"}
_FLAG_LISTS = ("copts", "cxxopts", "linkopts")
_QUOTED_LABEL = re.compile(r"""["']((?:@\w+)?//[^"'\s]*)["']""")


class _Port:
  """Ports one file."""

  def __init__(
    self, source: Source, tree: trees.Tree, roots: Collection[pathlib.Path]
  ) -> None:
    self._file, self._tree = syntax.BuildFile(source), tree
    self._folder = source.path.parent
    self._roots = [x for x in self._folder.parents if x in roots]
    self._roots += [self._folder] * (self._folder in roots)
    self._calls = syntax.calls(self._file.tree)
    self._renamed = {"py_test": "tf_py_test"}
    self._loaded: set[str] = set()
    self._needed: set[str] = set()
    self._flag_names: set[str] = set()
    self._cuda_libraries: dict[str, ast.Call] = {}

  def _drop_old_symbols(self, load: ast.Call) -> None:
    file, label = self._file, syntax.string(load.args[0])
    symbols: dict[syntax.Node, tuple[str, str]] = {
      x: (syntax.string(x), syntax.string(x)) for x in load.args[1:]
    }
    symbols |= {x: (x.arg or "", syntax.string(x.value)) for x in load.keywords}
    is_old, dropped = _is_old(label, self._tree), []
    for node, (local, name) in symbols.items():
      if name in labels.MACROS and (is_old or name == "custom_op_library"):
        self._renamed[local] = labels.MACROS[name]
        dropped.append(node)
      elif is_old and name in labels.FLAG_NAMES:
        self._flag_names.add(local)
        dropped.append(node)
      else:
        self._loaded.add(local)
        if is_old:
          advice = labels.ADVICE.get(name, "Reimplement it, or remove it.")
          file.report_unfixed(
            node, f"TF OpKit's rules have no {name}. {advice}"
          )
    advice = f"What this loads from {label} is now in TF OpKit's rules."
    for node in [load] if dropped and len(dropped) == len(symbols) else dropped:
      file.remove(node, advice)

  def _rule(self, call: ast.Call) -> str:
    """Returns the name of the rule that replaces a call."""
    name = syntax.function(call)
    name = self._renamed.get(name, name)
    shared = syntax.argument(call, "linkshared")
    if (
      name == "cc_binary"
      and shared
      and self._file.text(shared.value) in ("1", "True")
    ):
      deps = {
        labels.moved(syntax.string(x)) for x in syntax.items(call, "deps")
      }
      if deps & {labels.FRAMEWORK, labels.HEADERS}:
        return _LIBRARY
    return name

  def _find_cuda_libraries(self) -> None:
    """Finds each cc_library of CUDA sources that only op libraries here use."""
    found = {}
    for call in self._calls:
      named = syntax.argument(call, "name")
      srcs = [syntax.string(x) for x in syntax.items(call, "srcs")]
      copts = [syntax.string(x) for x in syntax.items(call, "copts")]
      is_cuda = "-x cuda" in copts or any(
        x.endswith((".cu", ".cu.cc")) for x in srcs
      )
      if named and is_cuda and self._rule(call) == "cc_library":
        found[syntax.string(named.value)] = call
    users: dict[str, set[str]] = {name: set() for name in found}
    for call in self._calls if found else ():
      for node in syntax.items(call, "deps"):
        if (name := syntax.string(node).removeprefix(":")) in users:
          has_own = syntax.argument(call, "gpu_srcs")
          users[name].add("" if has_own else self._rule(call))
    for name, call in found.items():
      if users[name] == {_LIBRARY} and syntax.argument(call, "srcs"):
        self._cuda_libraries[name] = call
      else:
        self._file.report_unfixed(
          call,
          f"A cc_library cannot run nvcc. List these sources in a {_LIBRARY}'s "
          "gpu_srcs.",
        )

  def _fix_cuda_library(self, call: ast.Call) -> None:
    file = self._file
    file.replace(
      call.func, "filegroup", "CUDA sources are now listed in gpu_srcs."
    )
    for given in call.keywords:
      if given.arg not in ("name", "srcs", "tags", "visibility"):
        file.remove(given)
      else:
        self._fix_argument(given, "filegroup")
      if given.arg == "srcs" and (headers := syntax.argument(call, "hdrs")):
        end = file.end(given)
        file.source.replace(end, end, f" + {file.text(headers.value)}")
      if given.arg in ("defines", "includes", "local_defines"):
        file.report_unfixed(
          given, f"Also add this to the {_LIBRARY}: {file.text(given)}"
        )

  def _take_cuda_libraries(self, call: ast.Call) -> None:
    file, srcs, deps, options = self._file, [], [], []
    own_flags = set(map(syntax.string, syntax.items(call, "copts")))
    for node in syntax.items(call, "deps"):
      name = syntax.string(node).removeprefix(":")
      if not (library := self._cuda_libraries.get(name)):
        continue
      file.remove(node)
      srcs.append(file.text(node))
      for dep in syntax.items(library, "deps"):
        if (new := self._label(dep)) is None:
          deps.append(file.text(dep))
        elif new and new not in _IMPLIED[_LIBRARY]:
          deps.append(syntax.quoted(new))
      for node in syntax.items(library, "copts"):
        flag = syntax.string(node)
        if flag.startswith("-nvcc_options=") and "constexpr" not in flag:
          options.append(syntax.quoted(flag.replace("-nvcc_options=", "--")))
        elif flag.startswith(("-D", "-I")) and not (
          flag in own_flags or labels.OLD_FLAG.fullmatch(flag)
        ):
          file.report_unfixed(
            node, f"If nvcc needs {flag}, add it to the library's copts."
          )
    for name, items in {
      "gpu_srcs": srcs,
      "gpu_deps": deps,
      "nvcc_opts": options,
    }.items():
      if items:
        file.add(call, name, f"[{', '.join(dict.fromkeys(items))}]")

  def _label(self, node: ast.expr) -> str | None:
    """Returns a label's new text, "" to remove it, or None to keep it."""
    old = syntax.string(node)
    if "//" not in old:
      return None
    if package := _own_package(old, self._tree):
      top = self._tree.workspace or self._tree.root.parent
      path = package.relative_to(top).as_posix().removeprefix(".")
      new = f"//{path}" + "".join(old.partition(":")[1:])
      return None if new == old else new
    if (known := labels.moved(old)) is None and labels.is_old(old):
      self._file.report_unfixed(
        node, f"TF OpKit has no equivalent of {old}. Replace or remove it."
      )
    return known

  def _fix_labels(self, value: ast.expr, implied: Collection[str]) -> None:
    """Rewrites labels, and drops the resulting duplicates, which Bazel rejects."""
    file = self._file
    always = set(implied)
    for is_conditional, each in sorted(syntax.lists(value), key=lambda x: x[0]):
      seen = set(always) if is_conditional else always
      seen.update(map(syntax.string, each.elts))
      for node in each.elts:
        if (new := self._label(node)) is None:
          continue
        old = syntax.string(node)
        if new and new not in seen:
          file.replace(node, syntax.quoted(new), f"{old} is now {new}.")
          seen.add(new)
        else:
          file.remove(node, f"{old} is not needed.")

  def _fix_argument(self, given: ast.keyword, rule: str) -> None:
    file, name, value = self._file, given.arg, given.value
    if name in ("default_visibility", "visibility"):
      words = [syntax.string(x) for _, y in syntax.lists(value) for x in y.elts]
      if any(_is_old(x, self._tree) for x in words):
        advice = (
          "This workspace lacks TensorFlow's packages, so this is now public."
        )
        file.replace(value, '["//visibility:public"]', advice)
    elif name in ("python_version", "srcs_version"):
      if syntax.string(value) in ("PY2", "PY2ONLY"):
        file.remove(given, "Bazel no longer runs Python 2.")
    elif name in _FLAG_LISTS:
      for node in (x for _, each in syntax.lists(value) for x in each.elts):
        is_named = isinstance(node, ast.Name) and node.id in self._flag_names
        if is_named or labels.OLD_FLAG.fullmatch(syntax.string(node)):
          file.remove(
            node, f"The rules now set flags such as {file.text(node)}."
          )
    elif rule == _LIBRARY and name == "linkshared":
      file.remove(given)
    elif isinstance(value, ast.Constant):
      if new := self._label(value):
        file.replace(
          value, syntax.quoted(new), f"{value.value!s} is now {new}."
        )
    else:
      self._fix_labels(value, _IMPLIED.get(rule, ()))
    if rule == _LIBRARY and name in _RENAMED_ARGUMENTS:
      start = file.start(given)
      file.source.replace(start, start + len(name), _RENAMED_ARGUMENTS[name])

  def _fix_python_path(self, call: ast.Call, rule: str) -> None:
    file, workspace = self._file, self._tree.workspace
    roots = [x for x in self._roots if x != workspace]
    if roots and workspace and not syntax.argument(call, "imports"):
      paths = [syntax.quoted(os.path.relpath(x, self._folder)) for x in roots]
      advice = "The library is now imported without `tensorflow.` in front."
      file.add(call, "imports", f"[{', '.join(paths)}]", advice)
    if (
      rule in _PY_PROGRAMS
      and _shadows_tensorflow(self._folder, self._tree)
      and not syntax.argument(call, "legacy_create_init")
    ):
      advice = (
        "With the __init__.py that Bazel adds, the directory tensorflow/ would hide "
        "the installed TensorFlow."
      )
      file.add(call, "legacy_create_init", "0", advice)

  def _fix_call(self, call: ast.Call) -> None:
    file, name, rule = self._file, syntax.function(call), self._rule(call)
    if rule != name:
      file.replace(call.func, rule, f"This {name} is now {rule}.")
    if rule != name or name in self._renamed or name in _BUILT_IN:
      self._needed.add(rule)
    for given in call.keywords:
      self._fix_argument(given, rule)
    if rule == _LIBRARY:
      self._take_cuda_libraries(call)
    elif rule in _PY_RULES and call.keywords:
      self._fix_python_path(call, rule)
    elif rule == "select" and call.args and isinstance(call.args[0], ast.Dict):
      for key in call.args[0].keys:
        if key and (new := self._label(key)):
          file.replace(
            key, syntax.quoted(new), f"{file.text(key)} is now {new}."
          )
    for given in call.keywords:
      if given.arg in (*_FLAG_LISTS, *_RENAMED_ARGUMENTS, "data", "deps"):
        file.remove_if_emptied(given)

  def _add_loads(self) -> None:
    by_file: dict[str, list[str]] = {}
    for name in sorted(self._needed - self._loaded):
      label = labels.RULE_SETS.get(name.partition("_")[0], labels.RULES)
      by_file.setdefault(label, []).append(name)
    body = self._file.tree.body
    text = "".join(
      f"load({', '.join(map(syntax.quoted, [label, *names]))})\n"
      for label, names in sorted(by_file.items())
    )
    if text and self._file.source.edits():
      first = body[bool(body[1:] and ast.get_docstring(self._file.tree))]
      start = self._file.start(first)
      gap = "" if self._file.text(first).startswith("load") else "\n"
      self._file.source.replace(start, start, text + gap)

  def run(self) -> None:
    """Records the edits."""
    file = self._file
    loads = [x for x in self._calls if syntax.function(x) == "load" and x.args]
    for load in loads:
      self._drop_old_symbols(load)
    self._find_cuda_libraries()
    for call in self._cuda_libraries.values():
      self._fix_cuda_library(call)
    skipped = {*loads, *self._cuda_libraries.values()}
    for call in self._calls:
      if call not in skipped and call not in file.removed:
        self._fix_call(call)
    for statement in file.tree.body:
      if isinstance(statement, ast.Assign):
        self._fix_labels(statement.value, ())
    self._add_loads()


def _own_package(label: str, tree: trees.Tree) -> pathlib.Path | None:
  """Returns the folder of a label that looks like TensorFlow's but is the user's."""
  if not label.startswith(("//tensorflow/", "//third_party/")):
    return None
  parts = label[2:].partition(":")[0].split("/")
  may_be_own = (
    parts[1] not in ("cc", "compiler", "core", "python") or "user_ops" in parts
  )
  for name in trees.BUILD_NAMES if may_be_own else ():
    if tree.workspace and os.path.isfile(tree.workspace.joinpath(*parts, name)):
      return tree.workspace.joinpath(*parts)
    if path := tree.moved([*parts, name]):
      return path.parent
  return None


def _is_old(label: str, tree: trees.Tree) -> bool:
  return labels.is_old(label) and not _own_package(label, tree)


def _shadows_tensorflow(folder: pathlib.Path, tree: trees.Tree) -> bool:
  top = tree.workspace
  return bool(top and folder.is_relative_to(top / "tensorflow"))


def _is_old_file(source: Source, tree: trees.Tree) -> bool:
  return bool(re.search(r"""["']custom_op_library["']""", source.text)) or any(
    (labels.is_old(x) or labels.moved(x, False) is not None)
    and not (x.startswith("//third_party") and _own_package(x, tree))
    for x in _QUOTED_LABEL.findall(source.text)
  )


def port(tree: trees.Tree, roots: Collection[pathlib.Path]) -> None:
  """Ports each old BUILD file. The library's imports start at `roots`."""
  changed = []
  for source in tree.named(trees.BUILD_NAMES):
    if (offset := source.text.find("sysconfig.get_")) >= 0:
      source.report_unfixed(
        offset, f"This runs the compiler itself. Write a {_LIBRARY} instead."
      )
    if not (
      _is_old_file(source, tree)
      or _shadows_tensorflow(source.path, tree)
      or any(x != tree.workspace and x in roots for x in source.path.parents)
    ):
      continue
    try:
      _Port(source, tree, roots).run()
    except SyntaxError as error:
      line = min(error.lineno or 1, len(source.line_starts))
      advice = f"This is not Starlark: {error.msg}. Fix it, and port again."
      source.report_unfixed(source.line_starts[line - 1], advice)
    except (MemoryError, RecursionError):
      source.report_unfixed(
        0, "This is nested too deeply to read. Port it by hand."
      )
    if labels.RULES in source.text or source.edits():
      changed.append(source)
  for source in tree.with_suffix(".bzl"):
    for found in _QUOTED_LABEL.finditer(source.text):
      if _is_old(found[1], tree):
        advice = (
          f"This names {found[1]}. If it is still in use, port it by hand."
        )
        source.report_unfixed(found.start(), advice)
        break
  if changed:
    _report_workspace(tree, changed[0])


def _report_workspace(tree: trees.Tree, build_file: Source) -> None:
  top = tree.workspace
  paths = [top / x for x in trees.WORKSPACE_NAMES] if top else []
  if not any(x.is_file() and b"opkit" in x.read_bytes() for x in paths):
    source = next(
      (tree.sources[x] for x in paths if x in tree.sources), build_file
    )
    source.report_unfixed(
      0,
      "The workspace has no @opkit. Run `opkit new` elsewhere, and copy its "
      "WORKSPACE, MODULE.bazel, .bazelrc, .bazelversion and tools/ to the "
      "workspace's root.",
    )
