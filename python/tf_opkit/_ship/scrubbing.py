"""Removes the build machine's paths and debug information from a wheel's binary."""

import hashlib
import os
import pathlib
import re

from tf_opkit._binary import elf, record
from tf_opkit._errors import BuildError
from tf_opkit._ship import manylinux
from tf_opkit._toolchain import commands

_NOTE_HEADER_BYTES = 16


def _without_folders(library: elf.Elf) -> bytes:
  """Returns a library's bytes, with only $ORIGIN entries in its rpath.

  Anyone who could write to another directory in it could run code on users' machines.
  """
  data = bytearray(library.data)
  for start, path in library.search_paths.items():
    old = os.fsencode(path)
    kept = [x for x in old.split(b":") if re.match(rb"\$\{?ORIGIN", x)]
    if (new := b":".join(kept)) == old:
      continue
    # The linker may share the end of this string with a symbol's or a library's name.
    names = [*library.needed, *(x.name for x in library.symbols)]
    shared = max(
      (len(x) for x in map(os.fsencode, names) if old.endswith(x)), default=0
    )
    at = library.sections[".dynstr"].start + start
    room = max(len(old) - shared, len(new) + 1)
    data[at : at + room] = new.ljust(room, b"\0")
  return bytes(data)


def forget_folders(file: pathlib.Path) -> None:
  """Removes the build machine's directories from a library's rpath, in place."""
  library = elf.Elf(str(file))
  file.write_bytes(_without_folders(library))
  if record.is_untouched(library):
    record.seal(str(file))


def scrub(file: pathlib.Path, objcopy: str = "objcopy") -> None:
  """Cleans an op library's rpath, and removes its debug information.

  The paths stay if auditwheel will need them, to find what it links to.
  """
  was_untouched = record.is_untouched(elf.Elf(str(file)))
  result = commands.run([objcopy, "--strip-debug", str(file)])
  if result.returncode:
    raise BuildError(f"Cannot strip {file.name}: {result.stdout}")
  library = elf.Elf(str(file))
  data = (
    library.data if manylinux.foreign(library) else _without_folders(library)
  )
  if note := library.sections.get(".note.gnu.build-id"):
    # The old build ID was a hash of the removed paths too.
    start, end = note.start + _NOTE_HEADER_BYTES, note.stop
    code = b"".join(map(library.section, (".text", ".rodata", ".data")))
    data = (
      data[:start] + hashlib.shake_128(code).digest(end - start) + data[end:]
    )
  file.write_bytes(data)
  if was_untouched:
    record.seal(str(file))


def refuse_folders(file: pathlib.Path, folders: list[str]) -> None:
  """Raises if a binary still holds the path of one of the builder's folders."""
  library = elf.Elf(str(file))
  data = b"".join(
    library.section(name) for name in library.sections if name != ".dynstr"
  )
  for folder in folders:
    path = re.escape(os.fsencode(os.path.join(folder, "")))
    if folder.strip("/") and (
      found := re.search(rb"(?<![\w./-])%s[ -~]*" % path, data)
    ):
      raise BuildError(
        f"{file.name} holds the path {os.fsdecode(found[0])}, which is this "
        "machine's, so the wheel would show it to your users. Compile with the "
        f"flags of `opkit config`, or add -ffile-prefix-map={folder}=."
      )
