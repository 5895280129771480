"""The checker's main process: `python -m tf_opkit._check.fuzz.parent DESCRIPTOR`.

It reads the request from that file, and writes the report there. It runs no op
itself, so that it can fork cheaply, which TensorFlow's threads would forbid.
"""

import gc
import os
import pathlib
import pickle
import signal
import sys
import tempfile

from tf_opkit._check.fuzz import report
from tf_opkit._check.fuzz.parent import processes
from tf_opkit._errors import OpLibraryError
from tf_opkit._toolchain import target


def _main(descriptor: int) -> None:
  with open(descriptor, "r+b") as channel:
    request, parent, unguarded = pickle.load(channel)
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
      signal.signal(number, lambda number, _: sys.exit(128 + number))
    processes.end_with(parent, signal.SIGTERM)
    # Not for the programs that we or an op may start.
    del os.environ["LD_PRELOAD"]
    os.chdir(request.folder)
    found: report.Report | str
    try:
      with (
        tempfile.TemporaryDirectory() as folder,
        processes.killing_descendants(),
      ):
        gc.disable()
        target.import_tensorflow(quietly=True)
        from tf_opkit._check.fuzz.parent import library
        from tf_opkit._simulator import startup

        # Otherwise a collection in each fork would copy most of TensorFlow's pages.
        gc.freeze()
        gc.enable()
        if request.simulator:
          startup.install(pathlib.Path(request.simulator), devices=2)
        found = library.check(request, folder, unguarded)
    except (OpLibraryError, OSError) as error:
      found = str(error)
    channel.seek(0)
    pickle.dump(found, channel)


if __name__ == "__main__":
  _main(int(sys.argv[1]))
  os._exit(0)  # TensorFlow would take half a second to tidy up.
