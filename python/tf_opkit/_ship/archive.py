"""Writes a wheel's archive, for a Bazel action, which has no build backend."""

import base64
import csv
import hashlib
import io
import os
import pathlib
import zipfile
from collections.abc import Mapping, Sequence


def write(
  output: str,
  headers: Sequence[Sequence[str]],
  files: Mapping[str, pathlib.Path],
  *,
  description: str = "",
) -> None:
  """Writes a wheel. The same inputs give the same bytes.

  Args:
    output: Its path, whose name gives the distribution, version and tags.
    headers: The names and values of METADATA's fields.
    files: The file to put at each path.
    description: The text after those fields.
  """
  distribution, version, tag = pathlib.Path(output).stem.split("-", 2)
  info = f"{distribution}-{version}.dist-info"
  fields = "".join(
    f"{name}: {' '.join(value.split())}\n" for name, value in headers
  )
  texts = {
    "METADATA": f"Metadata-Version: 2.1\n{fields}\n{description}",
    "WHEEL": f"Wheel-Version: 1.0\nGenerator: tf-opkit\n"
    f"Root-Is-Purelib: false\nTag: {tag}\n",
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
      add(f"{info}/{name}", text.encode())
    add(f"{info}/RECORD", f"{listing.getvalue()}{info}/RECORD,,\n".encode())
