"""Runs `opkit diff` as a test: diff_test_main OLD NEW..."""

import pathlib
import sys

from tf_opkit._errors import OpLibraryError
from tf_opkit._inspect import diff

if __name__ == "__main__":
  old, *new = map(pathlib.Path, sys.argv[1:])
  try:
    found = diff.changes(old, new)
  except OpLibraryError as error:
    sys.exit(str(error))
  print(diff.as_text(found))
  sys.exit(any(change.breaks for change in found))
