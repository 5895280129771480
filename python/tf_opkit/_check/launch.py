"""Starts the checker, and presents its report."""

import json
import os
import pathlib
import pickle
import subprocess
import sys
import tempfile
import textwrap
from collections import Counter
from collections.abc import Sequence
from typing import Any

from tf_opkit._check import request
from tf_opkit._toolchain import compiler, errors


def _guard(folder: pathlib.Path) -> dict[str, str]:
  """Returns the environment that preloads guard.c, if it can be compiled."""
  source, output = (
    pathlib.Path(__file__).parent / "child/guard.c",
    folder / "guard.so",
  )
  try:
    program = compiler.find().path
  except errors.BuildError:
    return {}  # The report says that memory was not guarded.
  result = compiler.run(
    [program, "-xc", "-O2", "-shared", "-fPIC", str(source), "-o", str(output)]
  )
  return {} if result.returncode else {"LD_PRELOAD": str(output)}


def run(what: request.Request) -> dict[str, Any]:
  """Returns the report that `--json` prints. Progress goes to standard error.

  Raises:
    OpLibraryError: The library, an import, the samples or an op's name is bad.
  """
  with tempfile.TemporaryDirectory() as name:
    folder = pathlib.Path(name)
    (folder / "request").write_bytes(pickle.dumps(what))
    host = subprocess.run(
      [sys.executable, "-m", "tf_opkit._check.host", folder],
      env={
        **os.environ,
        **_guard(folder),
        "CUDA_VISIBLE_DEVICES": "-1",
        # Bazel's newer Python rules pass theirs to no child.
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
        "TF_CPP_MIN_LOG_LEVEL": "3",
        "TF_ENABLE_ONEDNN_OPTS": "0",  # Its allocator would bypass the guard.
      },
      stdin=subprocess.DEVNULL,
      stdout=2,
      check=False,
    )
    if host.returncode:
      raise errors.OpLibraryError(
        f"The checker itself ended with status {host.returncode}."
      )
    report: dict[str, Any] = json.loads((folder / "report").read_bytes())
  if "error" in report:
    raise errors.OpLibraryError(report["error"])
  return report


def has_errors(report: dict[str, Any]) -> bool:
  """Whether any finding is an error."""
  return any(finding["level"] == "error" for finding in report["findings"])


def as_text(report: dict[str, Any]) -> str:
  """Returns a report for people, with its errors last."""
  lines = [
    f"{op['op']}: {op['status']}: {op['reason']}"
    for op in report["ops"]
    if op["reason"]
  ]
  for finding in sorted(
    report["findings"], key=lambda f: f["level"] == "error"
  ):
    lines.append("{op}: {level}: {message} [{check}]".format(**finding))
    if code := finding["reproduce"] or finding["input"]:
      lines.append(f"\n{textwrap.indent(code, '    ')}\n")
  if not report["memory_guarded"]:
    lines.append(
      "Memory was NOT checked for stray or missing writes: that needs a C compiler."
    )
  counts = Counter(op["status"] for op in report["ops"])
  lines.append(
    "Ops: "
    + (", ".join(f"{n} {status}" for status, n in counts.items()) or "none")
  )
  return "\n".join(lines)


def check_call(
  library: str | os.PathLike[str],
  op: str,
  arguments: dict[str, Any],
  *,
  imports: Sequence[str] = (),
) -> None:
  """Runs the checks of `opkit check` on one call, in a guarded child process.

  Each finding comes with such a call, which makes a regression test as it stands.

  Args:
    library: The op library.
    op: The op's name.
    arguments: Its inputs, as NumPy arrays, and its attrs, by name.
    imports: Modules to import first, such as one that registers gradients.

  Raises:
    AssertionError: The call shows an error. Refusing it cleanly is none.
  """
  path = os.path.abspath(library) if library else ""
  report = run(request.Request(path, [op], imports, only_call=arguments))
  if failures := [f for f in report["findings"] if f["level"] == "error"]:
    raise AssertionError(
      "\n".join("{op}: {message} [{check}]".format(**f) for f in failures)
    )
