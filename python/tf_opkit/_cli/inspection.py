"""`opkit inspect`."""

import pathlib
import re
import runpy
from typing import Any

from tf_opkit import _layout
from tf_opkit._binary import elf, record
from tf_opkit._inspect import libraries, onnx_checks
from tf_opkit._toolchain import target

# Other projects' ops: a pattern for their names, and the import that provides them.
_IMPORTS = {
  "Addons>.*": "import tensorflow_addons",
  "IO>.*": "import tensorflow_io",
  "TFText>.*": "import tensorflow_text",
  "Horovod.*": "import horovod.tensorflow",
}


def provider(op: str) -> str | None:
  """Returns the import that provides an op, if we know it."""
  ours = runpy.run_path(str(_layout.WORKSPACE / "tf_ops/libraries.bzl"))
  imports = {
    pattern: "from {0} import {2}".format(*module.rpartition("."))
    for module, pattern in ours["LIBRARIES"].values()
  } | _IMPORTS
  return next(
    (line for name, line in imports.items() if re.fullmatch(name, op)), None
  )


def describe(path: pathlib.Path) -> dict[str, Any]:
  """Returns what `--json` prints."""
  if onnx_checks.is_model(path):
    used = {node.type for node, _ in onnx_checks.uses_in(path)}
    return {"kind": "onnx", "ops": sorted(used)}
  return _library(path) if libraries.is_library(path) else _graph(path)


def _library(path: pathlib.Path) -> dict[str, Any]:
  version, registered = libraries.read(path)
  is_foreign = record.of_other_platform(str(path))
  runtime = "" if is_foreign else elf.Elf(str(path)).adapter
  return {
    "kind": "library",
    **({"runtime": runtime} if runtime else {}),
    "tensorflow": version,
    "ops": registered.ops,
    "kernels": [
      {
        "op": kernel.op,
        "device": kernel.device,
        "label": kernel.label,
        "priority": kernel.priority,
        "constraints": kernel.readable_constraints(),
      }
      for kernel in registered.kernels
    ],
  }


def _graph(path: pathlib.Path) -> dict[str, Any]:
  target.import_tensorflow(quietly=True)
  from tf_opkit._inspect import graphs  # A library needs no TensorFlow.

  used = {node.op for node in graphs.custom_ops(path).nodes}
  return {
    "kind": "graph",
    "tensorflow": target.installed().version,
    "missing_ops": [{"op": op, "import": provider(op)} for op in sorted(used)],
  }


def as_text(found: dict[str, Any]) -> str:
  """Formats the result of `describe` as readable text."""
  if found["kind"] == "onnx":
    if not found["ops"]:
      return "It has no portable op."
    first = "Portable ops, whose library `opkit build --onnxruntime` makes:"
    return "\n  ".join([first, *found["ops"]])
  if found["kind"] == "graph":
    if not found["missing_ops"]:
      return f"TensorFlow {found['tensorflow']} has all of its ops."
    lines = [f"Ops that TensorFlow {found['tensorflow']} lacks:"]
    for missing in found["missing_ops"]:
      way = missing["import"] or "load its library with tf_opkit.load_library()"
      lines.append(f"  {missing['op']}: {way}")
    return "\n".join(lines)
  version = (
    found["tensorflow"]
    or "unknown, as it has no build record; it loads in the installed version"
  )
  if version == target.PORTABLE.version:
    version = "any, as it is portable"
  lines = [
    f"Built for {found.get('runtime') or f'TensorFlow: {version}'}",
    "Ops:",
    *(f"  {op}" for op in found["ops"]),
    "Kernels:",
  ]
  for kernel in found["kernels"]:
    details = [
      f"{attr}={'|'.join(values)}"
      for attr, values in kernel["constraints"].items()
    ]
    details += [
      f"{key}={kernel[key]}" for key in ("label", "priority") if kernel[key]
    ]
    lines.append(
      " ".join([f"  {kernel['op']} on {kernel['device']}", *details])
    )
  return "\n".join(lines)
