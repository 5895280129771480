"""Makes a wrapper find its library in the wheel that the port sets up."""

import os
import pathlib
import re
from collections.abc import Mapping

from tf_opkit._port.python.module import Module

_HELPER = '''\
def {name}(module, library_filename):
  """Imports the module that pyproject.toml builds, or else loads the file."""
  import importlib.util

  if importlib.util.find_spec(module):
    return importlib.import_module(module)
  import tensorflow

  return tensorflow.load_op_library(library_filename)
'''
_OPENING = re.compile(r"\s*\(")

# Maps a file name to the libraries of that name, and each library to its module.
Libraries = Mapping[str, Mapping[pathlib.Path, str]]


def _file_names(module: Module, start: int, end: int) -> set[str]:
  strings = module.strings(start, end)
  return {x.rpartition("/")[2] for x in strings if x.endswith(".so")}


def fix(module: Module, libraries: Libraries) -> None:
  """Fixes each call that loads one of `libraries`."""
  calls = [
    (use.start, opening.end())
    for use in module.uses
    if use.dotted.endswith(".load_op_library")
    and (opening := _OPENING.match(module.code, use.end))
  ]
  for start, end in calls:
    files = _file_names(module, end, module.call_end(start))
    if not files and len(calls) == 1:
      files = _file_names(module, 0, len(module.code))
    if len(files := files & libraries.keys()) != 1:
      module.source.report_unfixed(
        start,
        "Cannot tell which library of pyproject.toml this loads. In a wheel, import "
        "that library's module instead.",
      )
      continue
    modules = libraries[files.pop()]
    name = modules[
      max(modules, key=lambda x: len(os.path.commonpath([x, module.path])))
    ]
    helper = module.define_function("_load_op_library", _HELPER, start)
    space = "" if module.code[end : end + 1].isspace() else " "
    advice = f"In the wheel, this library is the module {name}."
    new = f'{helper}("{name}",{space}'
    module.source.replace(start, end, new, advice)
