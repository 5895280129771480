"""Packs the wheel of `tf_custom_op_wheel`."""

import json
import pathlib
import tempfile

from packaging import version  # TensorFlow depends on it.

from tf_opkit import _text
from tf_opkit._binary import elf, record
from tf_opkit._errors import BuildError, OpLibraryError
from tf_opkit._ship import archive, manylinux, scrubbing
from tf_opkit._toolchain import target


def _are_portable(binaries: list[pathlib.Path]) -> bool:
  try:
    return bool(binaries) and all(elf.Elf(str(x)).is_portable for x in binaries)
  except OpLibraryError:  # A data file may be named like a library.
    return False


def main(request_file: str) -> None:
  """Writes the wheel that a request from wheel.bzl describes."""
  request = json.loads(pathlib.Path(request_file).read_bytes())
  try:
    version.Version(text := dict(request["headers"])["Version"])
  except version.InvalidVersion:
    raise BuildError(
      f"pip would refuse the version {text!r}. Use a version such as 1.0.0 or 1.0rc1."
    ) from None
  files = {name: pathlib.Path(path) for name, path in request["files"].items()}
  for name in [name for name, path in files.items() if path.is_dir()]:
    folder = files.pop(name)
    for file in filter(pathlib.Path.is_file, folder.rglob("*")):
      files[f"{name}/{file.relative_to(folder)}"] = file
  binaries = [x for x in files.values() if ".so" in x.suffixes]
  if request["manylinux"]:
    manylinux.verify([elf.Elf(str(x)) for x in binaries], request["manylinux"])
  # Declare them as extras. Otherwise pip would install `tensorflow` over
  # `tensorflow-cpu`.
  is_portable = _are_portable(binaries)
  wanted = f">={target.VERSIONS[0]}" if is_portable else f"=={request['pin']}"
  for extra in ("tensorflow", "tensorflow-cpu"):
    request["headers"] += [
      ("Provides-Extra", extra),
      ("Requires-Dist", f'{extra}{wanted}; extra == "{extra}"'),
    ]
  with tempfile.TemporaryDirectory() as scratch:
    for index, (name, file) in enumerate(files.items()):
      if file in binaries and file.read_bytes().startswith(b"\x7fELF"):
        manylinux.refuse_simulated(library := elf.Elf(str(file)))
        if record.is_untouched(library):
          files[name] = copy = pathlib.Path(scratch, str(index))
          copy.write_bytes(library.data)
          copy.chmod(0o755)
          scrubbing.scrub(copy, request["objcopy"])
    readme = _text.read(request["readme"]) if request["readme"] else ""
    archive.write(
      request["output"], request["headers"], files, description=readme
    )
