"""Has auditwheel copy into a wheel the shared libraries that binaries link to."""

import os
import pathlib
import re
import sys
import sysconfig
import tempfile
import zipfile
from collections.abc import Mapping

from tf_opkit._binary import elf
from tf_opkit._errors import BuildError
from tf_opkit._ship import archive, manylinux
from tf_opkit._toolchain import commands, plan, target

REQUIREMENTS = ("auditwheel>=6.4", "patchelf>=0.14.5")


def _search_path(files: Mapping[str, pathlib.Path]) -> str:
  """Returns an LD_LIBRARY_PATH for auditwheel, which changes its working directory."""
  folders = [
    os.getcwd() + folder.removeprefix(plan.HERE)
    for file in files.values()
    for path in elf.Elf(str(file)).search_paths.values()
    for folder in path.split(":")
    if folder.startswith(plan.HERE)
  ]
  return ":".join(filter(None, [*folders, os.environ.get("LD_LIBRARY_PATH")]))


def repair(folder: pathlib.Path, distribution: str) -> int:
  """Adds the libraries to a wheel's unpacked files, and points its binaries at them.

  Returns:
    The N of the tag manylinux_2_N that auditwheel finds.
  """
  files = {str(x.relative_to(folder)): x for x in folder.rglob("*.so")}
  with tempfile.TemporaryDirectory() as scratch:
    wheel = (
      f"{scratch}/{distribution}-0-py3-none-linux_{os.uname().machine}.whl"
    )
    archive.write(wheel, [("Name", distribution), ("Version", "0")], files)
    command = [sys.executable, "-m", "auditwheel", "repair", wheel]
    command += ["--plat=auto", "--wheel-dir", f"{scratch}/repaired"]
    command += [
      f"--exclude={x}"
      for x in (target.FRAMEWORK, target.TENSORFLOW_CC, *manylinux.DRIVER)
    ]
    path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    result = commands.run(
      command, PATH=path, LD_LIBRARY_PATH=_search_path(files)
    )
    if result.returncode:
      last_lines = "\n  ".join(result.stdout.splitlines()[-3:])
      raise BuildError(
        f"Cannot add the shared libraries that the ops link to:\n  {last_lines}\n"
        f"That needs {' and '.join(REQUIREMENTS)}. Or link them statically."
      )
    (repaired,) = pathlib.Path(scratch, "repaired").iterdir()
    with zipfile.ZipFile(repaired) as unpacked:
      names = [x for x in unpacked.namelist() if ".dist-info/" not in x]
      unpacked.extractall(folder, names)
  return min(map(int, re.findall(r"manylinux_2_(\d+)", repaired.name)))
