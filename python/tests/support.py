"""Runs code and commands in new processes, and finds what Bazel built."""

import atexit
import functools
import importlib.util
import json
import os
import pathlib
import subprocess
import sys
import tempfile
import textwrap
import unittest

# The root of the runfiles, or of the checkout.
ROOT = pathlib.Path(os.path.abspath(__file__)).parents[2]

# New processes leave the user's cache alone. .ci/run gives all tests one, so that
# they share a precompiled header.
_SCRATCH = tempfile.TemporaryDirectory(dir=os.environ.get("TEST_TMPDIR"))
atexit.register(_SCRATCH.cleanup)
CACHE = os.environ.get("OPKIT_TEST_CACHE") or _SCRATCH.name

only_before_a_release = unittest.skipUnless(
  os.environ.get("OPKIT_TEST_ALL"),
  "it is slow, so only `.ci/run --all` runs it",
)


@functools.cache
def _fork_server():
  server = subprocess.Popen(
    [sys.executable, ROOT / "python/tests/fork_server.py"],
    stdin=subprocess.PIPE,
    stdout=subprocess.PIPE,
    text=True,
  )
  atexit.register(server.communicate)
  return server


def in_new_process(code, *, env=None, status=0, **variables):
  """Runs `code` where TensorFlow is imported as `tf` and has done nothing yet.

  It sees no real GPU.
  Returns what it printed. Fails unless it exits with `status` within ten minutes.
  """
  request = {
    "code": textwrap.dedent(code),
    "env": {
      "CUDA_VISIBLE_DEVICES": "-1",
      "OPKIT_CACHE": CACHE,
      **(env or {}),
    },
    "variables": variables,
  }
  server = _fork_server()
  print(json.dumps(request, default=str), file=server.stdin, flush=True)
  found, output, errors = json.loads(server.stdout.readline())
  if found != status:
    raise AssertionError(f"The process ended with {found}:\n{output}\n{errors}")
  return output + errors if status else output


def opkit(*arguments, folder=".", env=None, status=0):
  """Runs the `opkit` command in `folder`, and returns what it printed."""
  if not importlib.util.find_spec("click"):
    raise unittest.SkipTest("this Python lacks click")
  output = in_new_process(
    "import os, sys; os.chdir(folder); sys.argv[1:] = arguments; from tf_opkit.__main__ import main; main()",
    env=env,
    status=status,
    folder=folder,
    arguments=arguments,
  )
  assert "Traceback" not in output, output
  return output


def built(path):
  """Returns a file that only Bazel builds. Without Bazel, skips the test."""
  if (ROOT / "WORKSPACE").exists():
    raise unittest.SkipTest(
      f"{path} needs Bazel: use tools/bazel run //python:pytest"
    )
  return ROOT / path
