"""Puts a translated program into an object file."""

import dataclasses
import os
import pathlib
import re

from tf_opkit._errors import BuildError
from tf_opkit._toolchain import commands
from tf_opkit._toolchain.ptx import parser, resources, translator


def embed(
  ptx: pathlib.Path, report: str, output: str, run: commands.Run
) -> None:
  """Replaces an object file's GPU code with the translation of its PTX.

  `report` is what `nvcc --resource-usage` printed as it compiled that file.
  """
  try:
    module = parser.parse(os.fsdecode(ptx.read_bytes()))
  except parser.PtxError as error:
    raise BuildError(
      f"The simulated GPU cannot read the PTX of {ptx.stem}. {error}"
    ) from None
  # Strip the path of Bazel's sandbox, which differs in each run.
  files = {
    number: re.sub(".*/execroot/[^/]+/", "", os.path.normpath(path))
    for number, path in module.files.items()
  }
  program = ptx.with_name("program")
  program.write_bytes(
    translator.translate(
      dataclasses.replace(module, files=files), resources.parse(report)
    )
  )
  result = run(["objcopy", f"--update-section=.nv_fatbin={program}", output])
  if result.returncode:
    raise BuildError(f"Cannot write {output}: {result.stdout}")
