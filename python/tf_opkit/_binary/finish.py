"""The last step of every build: load the library once, and record the result."""

import os
import sys
import tempfile

from tf_opkit._binary import elf, gpu_handles, probe, record, remarks, statics
from tf_opkit._errors import BuildError, OpLibraryError
from tf_opkit._opdef import contents
from tf_opkit._standalone import signatures


def library(
  linked: str,
  output: str,
  prober: probe.Probe,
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
    prober: An unused probe, of the TensorFlow that it was built against.
    name: What errors call the library.
    rebuild: The command to suggest when it meets another TensorFlow.
    objcopy: The path of that program.

  Returns:
    What the library itself registers.
  """
  try:
    found = prober.examine(os.path.abspath(linked), name)
  except OpLibraryError as error:
    raise BuildError(str(error)) from None
  *dependencies, own = found.files.values()
  unclear = signatures.ambiguities(signatures.ops_in(own.op_list)).values()
  if faults := [
    *found.mistakes,
    *(f"{x}. Rename one." for x in sorted({*unclear})),
  ]:
    raise BuildError("\n  ".join([f"{name} has a faulty op:", *faults]))
  built = record.Record(
    prober.tensorflow.version,
    rebuild,
    None if dependencies else own,
    prober.tensorflow.abi,
    found.self_contained,
  )
  binary = elf.Elf(linked)
  gpu_handles.check(binary, name)
  sys.stderr.write(remarks.on(binary, name))
  with tempfile.NamedTemporaryFile() as private:
    private.write(statics.made_private(binary, found.shared_statics))
    private.flush()
    record.write(built, private.name, output, objcopy)
  return own
