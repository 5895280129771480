"""The last step of every build: load the library once, and record the result."""

import os
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tf_opkit._binary import elf, gpu_handles, probe, record, remarks, statics
from tf_opkit._errors import BuildError, OpLibraryError
from tf_opkit._opdef import contents
from tf_opkit._runtime.opdef import signatures
from tf_opkit._toolchain import commands

# opkit/op.h leaves it where GPU kernels are declared to another compiler.
_WITHOUT_NVCC = re.compile(rb"opkit: without nvcc: ([^\0]*)")


def _losses(
  binary: elf.Elf, if_without_nvcc: str, is_ours: bool
) -> Iterator[str]:
  """Describes what the build has left out, which nothing else would show."""
  if if_without_nvcc and (found := _WITHOUT_NVCC.search(binary.data)):
    yield (
      f"{os.fsdecode(found[1])} declares GPU kernels, but nvcc does not compile it, "
      f"so they would be left out. {if_without_nvcc}"
    )
  if is_ours and binary.is_portable and ".debug_info" not in binary.sections:
    yield (
      "its link drops the debug information, by which the names of kernels' "
      "parameters are checked. Remove the flag that does so. To strip the library, "
      "give -s as a link option of its own."
    )


class Examined(NamedTuple):
  """A library that has passed the build's checks."""

  binary: elf.Elf
  record: record.Record
  findings: probe.Findings


def examine(
  linked: str,
  prober: probe.Probe,
  *,
  name: str,
  rebuild: str,
  if_without_nvcc: str = "",
  is_ours: bool = True,
) -> Examined:
  """Does the checks of `library`, which describes the arguments."""
  try:
    found = prober.examine(os.path.abspath(linked), name)
  except OpLibraryError as error:
    raise BuildError(str(error)) from None
  *dependencies, own = found.files.values()
  unclear = signatures.ambiguities(signatures.ops_in(own.op_list)).values()
  binary = elf.Elf(linked)
  if faults := [
    *_losses(binary, if_without_nvcc, is_ours),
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
    own.ops,
  )
  return Examined(binary, built, found)


def library(
  linked: str,
  output: str,
  prober: probe.Probe,
  *,
  name: str,
  rebuild: str,
  objcopy: str,
  strip: Sequence[str] = (),
  if_without_nvcc: str = "",
  is_ours: bool = True,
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
    strip: Its flags that strip the library, once that is checked.
    if_without_nvcc: The advice for a source whose GPU kernels nvcc did not compile,
      or "" if the build is meant to lack them.
    is_ours: Whether it was compiled with the plan's flags.

  Returns:
    What the library itself registers.
  """
  binary, built, found = examine(
    linked,
    prober,
    name=name,
    rebuild=rebuild,
    if_without_nvcc=if_without_nvcc,
    is_ours=is_ours,
  )
  gpu_handles.check(binary, name)
  sys.stderr.write(remarks.on(binary, name))
  with tempfile.NamedTemporaryFile() as private:
    private.write(statics.made_private(binary, found.shared_statics))
    private.flush()
    if (
      strip
      and (done := commands.run([objcopy, *strip, private.name])).returncode
    ):
      raise BuildError(f"Cannot strip {name}: {done.stdout}")
    record.write(built, private.name, output, objcopy)
  return [*found.files.values()][-1]
