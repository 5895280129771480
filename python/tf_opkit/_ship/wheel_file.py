"""Writes a wheel that holds binaries, without fetching a build backend."""

import base64
import csv
import hashlib
import io
import os
import pathlib
import re
import zipfile
from collections.abc import Mapping, Sequence

from tf_opkit._toolchain import errors

# Those of PEP 440 that need no dash.
_VERSION = re.compile(
  r"\d+(\.\d+)*(\.?(a|b|c|rc|alpha|beta|pre|preview)\.?\d*)?(\.?(post|rev|r)\.?\d*)?"
  r"(\.?dev\.?\d*)?(\+[a-z\d]+(\.[a-z\d]+)*)?",
  re.IGNORECASE,
)


def write(
  output: str,
  headers: Sequence[Sequence[str]],
  files: Mapping[str, pathlib.Path],
  *,
  description: str = "",
  entry_points: str = "",
) -> None:
  """Writes a wheel. The same inputs give the same bytes.

  Args:
    output: Its path, whose name gives the distribution, version and tags.
    headers: The names and values of METADATA's fields.
    files: The file to put at each path.
    description: The text after those fields.
    entry_points: The text of entry_points.txt.
  """
  distribution, version, tag = pathlib.Path(output).stem.split("-", 2)
  if not _VERSION.fullmatch(version):
    raise errors.BuildError(
      f"pip would refuse the version {version!r}. Write one such as 1.0.0 or 1.0rc1."
    )
  info = f"{distribution}-{version}.dist-info"
  fields = "".join(
    f"{name}: {' '.join(value.split())}\n" for name, value in headers
  )
  texts = {
    "METADATA": f"Metadata-Version: 2.1\n{fields}\n{description}",
    "WHEEL": f"Wheel-Version: 1.0\nGenerator: tf-opkit\n"
    f"Root-Is-Purelib: false\nTag: {tag}\n",
    "entry_points.txt": entry_points,
  }
  listing = io.StringIO()
  rows = csv.writer(listing, lineterminator="\n")
  with zipfile.ZipFile(output, "w") as archive:

    def add(name: str, data: bytes, executable: bool = False) -> None:
      member = zipfile.ZipInfo(name)
      member.external_attr = (0o100755 if executable else 0o100644) << 16
      archive.writestr(member, data, zipfile.ZIP_DEFLATED)
      digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest())
      rows.writerow([name, f"sha256={digest.rstrip(b'=').decode()}", len(data)])

    for name, path in sorted(files.items()):
      add(name, path.read_bytes(), os.access(path, os.X_OK))
    for name, text in texts.items():
      if text:
        add(f"{info}/{name}", text.encode())
    add(f"{info}/RECORD", f"{listing.getvalue()}{info}/RECORD,,\n".encode())
