"""Runs the checker as a test: check_test_main LIBRARY SAMPLES_OR_DASH [IMPORT...]."""

import os
import sys

from tf_opkit._check import launch, request
from tf_opkit._toolchain import errors

if __name__ == "__main__":
  library, samples, *imports = sys.argv[1:]
  what = request.Request(
    os.path.abspath(library),
    imports=imports,
    samples="" if samples == "-" else os.path.abspath(samples),
  )
  try:
    report = launch.run(what)
  except errors.OpLibraryError as error:
    sys.exit(str(error))
  print(launch.as_text(report))
  if all(op["status"] == "not exercised" for op in report["ops"]):
    sys.exit("No op was exercised. Give this test `samples`.")
  sys.exit(launch.has_errors(report))
