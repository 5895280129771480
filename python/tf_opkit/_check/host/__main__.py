"""The checker's main process: `python -m tf_opkit._check.host DESCRIPTOR`.

It reads the request from that file, and writes the report there. It runs no op
itself, so that it can fork cheaply, which TensorFlow's threads would forbid.
"""

import os
import pathlib
import pickle
import signal
import sys
import tempfile

from tf_opkit._check import report
from tf_opkit._check.host import processes
from tf_opkit._simulator import starting
from tf_opkit._toolchain import errors, quiet, target


def _main(descriptor: int) -> None:
  with open(descriptor, "r+b") as mail:
    what, parent, unguarded = pickle.load(mail)
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
      signal.signal(number, lambda number, _: sys.exit(128 + number))
    processes.end_with(parent, signal.SIGTERM)
    del os.environ[
      "LD_PRELOAD"
    ]  # Not for the programs that we or an op may start.
    os.chdir(what.folder)
    found: report.Report | str
    try:
      with tempfile.TemporaryDirectory() as folder, processes.none_left():
        quiet.import_tensorflow()
        target.installed()
        from tf_opkit._check.host import library

        if what.simulator:
          starting.install(pathlib.Path(what.simulator))
        found = library.check(what, folder, unguarded)
    except (errors.OpLibraryError, OSError) as error:
      found = str(error)
    mail.seek(0)
    pickle.dump(found, mail)


if __name__ == "__main__":
  _main(int(sys.argv[1]))
  os._exit(0)  # TensorFlow would take half a second to tidy up.
