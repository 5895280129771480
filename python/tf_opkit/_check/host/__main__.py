"""The checker's main process: `python -m tf_opkit._check.host FOLDER`.

It reads FOLDER/request and writes FOLDER/report. It runs no op itself, so that it
can fork cheaply, which TensorFlow's threads would forbid.
"""

import json
import pathlib
import pickle
import sys

from tf_opkit._check import request
from tf_opkit._toolchain import errors, target

if __name__ == "__main__":
  folder = pathlib.Path(sys.argv[1])
  what: request.Request = pickle.loads((folder / "request").read_bytes())
  try:
    target.installed()
    from tf_opkit._check.host import library

    report = library.check(what, folder)
  except errors.OpLibraryError as error:
    report = {"error": str(error)}
  except KeyboardInterrupt:
    sys.exit(130)
  (folder / "report").write_text(json.dumps(report), encoding="ascii")
