"""The last step of every build: load the library once, and record the result."""

import os

from tf_opkit._library import contents, probe, record
from tf_opkit._toolchain import errors, target


def library(
  linked: str,
  output: str,
  tensorflow: target.Target,
  *,
  name: str,
  rebuild: str,
  objcopy: str,
) -> contents.Contents:
  """Checks that `linked` loads, and writes it with its record to `output`.

  We link to an empty stand-in for TensorFlow, which saves seconds but checks no
  symbol. This load is that check.

  Args:
    linked: The linker's output.
    output: The finished library.
    tensorflow: The wheel that it was built against.
    name: What errors call the library.
    rebuild: The command to suggest when it meets another TensorFlow.
    objcopy: The path of that program.

  Returns:
    What the library itself registers.
  """
  try:
    files = probe.run(os.path.abspath(linked), tensorflow, name=name)
  except errors.OpLibraryError as error:
    raise errors.BuildError(str(error)) from None
  *dependencies, own = files.values()
  facts = record.Record(
    tensorflow.version, rebuild, None if dependencies else own
  )
  record.write(facts, linked, output, objcopy)
  return own
