"""Gives each request a new process, without the seconds of importing TensorFlow."""

import gc
import json
import os
import signal
import sys
import tempfile

gc.disable()
import tensorflow as tf  # noqa: E402

# Or each child would spend a second copying pages, in collections and at its exit.
gc.freeze()
gc.enable()

for line in sys.stdin:
  request = json.loads(line)
  with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
    child = os.fork()
    if not child:
      signal.alarm(600)
      os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
      os.dup2(output.fileno(), 1)
      os.dup2(errors.fileno(), 2)
      os.environ.update(request["env"])
      exec(
        request["code"],
        {"tf": tf, "__name__": "__main__", **request["variables"]},
      )
      sys.exit()
    reply = [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])]
    for file in (output, errors):
      file.seek(0)
      reply.append(file.read().decode(errors="replace"))
  print(json.dumps(reply), flush=True)
