"""Writes the Python files of a library's package, for op_module.bzl."""

import pathlib

from tf_opkit._binary import elf
from tf_opkit._ship import op_module


def main(request: dict[str, str]) -> None:
  """Takes the paths of the library and of the package's directory."""
  library = elf.Elf(request["library"])
  op_module.add_loader(library, pathlib.Path(request["folder"]))
