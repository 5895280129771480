"""Loads a library in a child process, since a bad load cannot be undone."""

import contextlib
import dataclasses
import json
import os
import pathlib
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from typing import Any

from tf_opkit._library import contents, dynamic_linker, elf, registry
from tf_opkit._toolchain import errors, target

_SECONDS = 120


def run(
  path: str,
  tensorflow: target.Target,
  *,
  name: str = "",
  preload: Sequence[str] = (),
) -> dict[str, contents.Contents]:
  """Finds out what loading a library would register.

  Args:
    path: The library's absolute path.
    tensorflow: The wheel to load it into.
    name: What errors call the library, if not `path`.
    preload: Files to load first, whose registrations are left out.

  Returns:
    The contents of each dependency that registers something, in an order in
    which they can be loaded, and last those of `path`.

  Raises:
    OpLibraryError: It does not load, or it crashes or hangs.
  """
  name = name or path
  with tempfile.NamedTemporaryFile() as reply:
    request = {
      "path": path,
      "tensorflow": dataclasses.asdict(tensorflow),
      "preload": preload,
      "reply": reply.name,
    }
    main = pathlib.Path(__file__).parents[1] / "_toolchain/__main__.py"
    try:
      child = subprocess.run(
        [sys.executable, "-ISB", main, "probe", json.dumps(request)],
        env={**os.environ, "TF_CPP_MIN_LOG_LEVEL": "2", **_sanitizer(path)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=_SECONDS,
        check=False,
      )
    except subprocess.TimeoutExpired:
      raise errors.OpLibraryError(
        f"{name} was still loading after {_SECONDS} s. Look for a static "
        "initializer that blocks."
      ) from None
    answer = reply.read()
  if child.returncode or not answer:
    code = child.returncode
    how = signal.strsignal(-code) if code < 0 else f"exit status {code}"
    raise errors.OpLibraryError(
      f"{name} crashed a trial process that loaded it ({how}). It is damaged "
      "or built for another TensorFlow, or a static initializer fails. Fix "
      f"or rebuild it.\n{os.fsdecode(child.stderr[-2000:])}".rstrip()
    )
  fields = json.loads(answer)
  if "error" in fields:
    raise errors.OpLibraryError(f"{name} {fields['error']}")
  files = {
    file: contents.Contents.from_json(found) for file, found in fields.items()
  }
  if repeated := files[path].repeated_kernel():
    raise errors.OpLibraryError(
      f"{name} registers the {repeated} twice, so TensorFlow could use "
      "neither. Remove one, or give it another Priority()."
    )
  return files


def _sanitizer(path: str) -> dict[str, str]:
  """The environment for a library built with AddressSanitizer, which goes first."""
  runtimes = [
    name for name in elf.Elf(path).needed if name.startswith("libasan.")
  ]
  return (
    {"LD_PRELOAD": runtimes[0], "ASAN_OPTIONS": "detect_leaks=0"}
    if runtimes
    else {}
  )


def serve(request: dict[str, Any]) -> None:
  """The child's side of `run`."""
  path, tensorflow = request["path"], target.Target(**request["tensorflow"])
  runtime = registry.Registry(tensorflow)
  for file in request["preload"]:
    if not dynamic_linker.loaded_path(file):
      with contextlib.suppress(errors.OpLibraryError):
        runtime.load(file)
  answer: dict[str, Any] = {}
  try:
    if not all(map(dynamic_linker.loaded_path, elf.Elf(path).needed)):
      for file in dynamic_linker.unloaded_dependencies(path):
        # One that cannot load alone will come in with `path`, and count as its.
        with contextlib.suppress(errors.OpLibraryError):
          found = runtime.load(file)
          if found.op_list or found.kernel_defs:
            answer[file] = found.to_json()
    answer[path] = runtime.load(path).to_json()
  except errors.OpLibraryError as error:
    answer = {"error": dynamic_linker.explain(path, tensorflow, str(error))}
  pathlib.Path(request["reply"]).write_text(
    json.dumps(answer), encoding="utf-8"
  )
  os._exit(0)  # TensorFlow's destructors are slow.
