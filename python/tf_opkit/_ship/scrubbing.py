"""Removes from a binary for a wheel what tells of the machine that built it."""

import hashlib
import os
import pathlib
import re

from tf_opkit._binary import elf, record
from tf_opkit._errors import BuildError
from tf_opkit._ship import manylinux
from tf_opkit._toolchain import commands

_NOTE_HEAD = 16  # Bytes.


def _without_folders(library: elf.Elf) -> bytes:
  """Returns it with only $ORIGIN in its library path.

  Whoever could write to another folder there would run code on users' machines.
  """
  data = bytearray(library.data)
  for start, path in library.search_paths.items():
    old = os.fsencode(path)
    kept = [x for x in old.split(b":") if re.match(rb"\$\{?ORIGIN", x)]
    if (new := b":".join(kept)) == old:
      continue
    # The linker may have made a name out of the end of this string.
    names = [*library.needed, *(x.name for x in library.symbols)]
    shared = max(
      (len(x) for x in map(os.fsencode, names) if old.endswith(x)), default=0
    )
    at = library.sections[".dynstr"].start + start
    room = max(len(old) - shared, len(new) + 1)
    data[at : at + room] = new.ljust(room, b"\0")
  return bytes(data)


def forget_folders(file: pathlib.Path) -> None:
  """Removes its builder's library paths from a library, in place."""
  library = elf.Elf(str(file))
  file.write_bytes(_without_folders(library))
  if record.is_untouched(library):
    record.seal(str(file))


def scrub(file: pathlib.Path, objcopy: str = "objcopy") -> None:
  """Does the same for an op library, and removes its debug information.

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
    # It covered what is now gone.
    start, end = note.start + _NOTE_HEAD, note.stop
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
