"""Runs the checker as a test. The options are those of `opkit check`.

It avoids click, which may not be installed in TensorFlow's Python.
"""

import argparse
import os
import pathlib
import sys

from tf_opkit._check.fuzz import formats, launch, report
from tf_opkit._check.fuzz.request import Request
from tf_opkit._errors import OpLibraryError

if __name__ == "__main__":
  parser = argparse.ArgumentParser(argument_default=argparse.SUPPRESS)
  parser.add_argument("library", type=os.path.abspath)
  parser.add_argument("--samples", type=os.path.abspath)
  parser.add_argument("--budget", type=float)
  parser.add_argument("--seed", type=int)
  parser.add_argument("--import", action="append", dest="imports")
  parser.add_argument(
    "--ignore", action="append", choices=report.WARNINGS + report.ERRORS
  )
  parser.add_argument("--allow-unexercised", action="store_true", default=False)
  options = vars(parser.parse_args())
  allow_unexercised = options.pop("allow_unexercised")
  try:
    found = launch.run(Request(**options))
  except OpLibraryError as error:
    sys.exit(str(error))
  print(formats.as_text(found, unreached=True))
  if path := os.environ.get("XML_OUTPUT_FILE"):
    pathlib.Path(path).write_bytes(formats.as_junit(found))
  if (status := found.verdict(allow_unexercised)) == 2:
    print(
      "No op was exercised. Give this test `samples`, or `allow_unexercised = True`."
    )
  sys.exit(status)
