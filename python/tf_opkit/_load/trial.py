"""Tries a library in a child process, where its record leaves doubt."""

import os
from collections.abc import Mapping

from tf_opkit._binary import dynamic_linker, elf, probe
from tf_opkit._errors import OpLibraryError
from tf_opkit._load import clashes, loaded, registry
from tf_opkit._opdef import contents
from tf_opkit._toolchain import target


def survey(
  library: elf.Elf, needed: Mapping[str, str]
) -> dict[str, contents.Contents]:
  """Returns what each file that `library` brings in would register, if harmless."""
  _check_sanitizers(library, needed)
  with probe.Probe(target.installed()) as prober:
    process = _this_process(needed)
    found = prober.examine(library.path, process=process)
  files = {
    os.path.realpath(file): registered
    for file, registered in found.files.items()
  }
  clashes.check(files)
  if found.fatal and not dynamic_linker.loaded_path(library.path):
    raise OpLibraryError(
      f"{library.path} would end this process, as it ended a trial one that had "
      f"the same libraries {found.fatal}\nIf it registers what one of those has, "
      "such as a variant type, a gradient or a protocol buffer, move that to one "
      "shared library. If it has an XLA kernel for another library's op, load "
      "that library first."
    )
  return files


def _this_process(needed: Mapping[str, str]) -> probe.ProcessState:
  """Describes this process, for a library with those dependencies."""
  me = os.path.realpath("/proc/self")
  others = [
    f"{me}/fd/{loaded.libraries[path].file}"
    if path in loaded.libraries and mapped != path
    else mapped
    for path, mapped in dynamic_linker.loaded_with(dynamic_linker.OP_REGISTRY)
  ]
  present = filter(None, map(dynamic_linker.mapped_file, needed))
  return probe.ProcessState(list(present), others, registry.has_run_an_op())


def _check_sanitizers(library: elf.Elf, needed: Mapping[str, str]) -> None:
  for name, file in dynamic_linker.sanitizers(needed).items():
    if dynamic_linker.loaded_path(name):
      continue
    raise OpLibraryError(
      f"{library.path} was built with a sanitizer, such as AddressSanitizer, "
      "whose runtime ends a process that did not load it first. Rebuild it "
      "without -fsanitize, or start Python with "
      f'LD_PRELOAD="{file or name} libstdc++.so.6" ASAN_OPTIONS=detect_leaks=0'
    )
