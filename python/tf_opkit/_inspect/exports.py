"""Whether new portable libraries still run what was exported for other hosts.

The libraries are asked in a child process, which runs this module.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from tf_opkit import _layout
from tf_opkit._binary import elf, record
from tf_opkit._load import other_hosts
from tf_opkit._opdef.compatibility import Change
from tf_opkit._runtime.hosts import torch_schema
from tf_opkit._runtime.portable import batches, identity, table

_Ops = dict[str, dict[str, Any]]


def _described(file: str) -> _Ops:
  library = elf.Elf(file)
  ops = table.ops_of(other_hosts.load(library, library.data))
  old_name = identity.name_in_old_exports("jax", ops)
  return {
    name: {
      "parameters": torch_schema.parameters(op),
      "defaults": len(torch_schema.defaults(op)),
      "results": torch_schema.results(op),
      "constants": op.constants,
      "is_elementwise": op.is_elementwise,
      "batched": batches.text(op),
      "JAX": op.obstacle(),
      "PyTorch": op.obstacle(allows_dynamic=True),
      "is_for_onnx": bool(op.signature.outputs) and not op.entry.obstacle,
      "old_name": old_name,
      "is_old": op.entry.is_named_by_hash,
    }
    for name, op in ops.items()
  }


def ask(module: str, files: Sequence[str]) -> Any:
  """Runs a module in a child process, and returns the JSON that it prints last."""
  path = os.pathsep.join([str(_layout.PACKAGE.parent), *sys.path])
  child = subprocess.run(
    [sys.executable, "-m", module, *files],
    env=os.environ | {"PYTHONPATH": path},
    capture_output=True,
    text=True,
    errors="replace",
    check=False,
  )
  if child.returncode:
    raise OSError(child.stderr.strip().rpartition("\n")[2])
  return json.loads(child.stdout.splitlines()[-1])


def _breaks(was: dict[str, Any], now: dict[str, Any]) -> Iterator[str]:
  for host in "JAX", "PyTorch":
    if now[host] and not was[host]:
      yield f"{host} can no longer run it, as {now[host]}"
  if was["PyTorch"] or now["PyTorch"]:
    return
  old, new = was["parameters"], now["parameters"]
  if was["constants"] != now["constants"]:
    yield "its constant inputs changed, which breaks exports from JAX and PyTorch"
  elif (
    new[: len(old)] != old
    or len(new) - len(old) > now["defaults"]
    or was["results"] != now["results"]
  ):
    before, after = (
      f"({', '.join(x['parameters'])}) -> ({', '.join(x['results'])})"
      for x in (was, now)
    )
    yield (
      f"exports from PyTorch call it as {before}, and it is now {after}. Keep the "
      "names and the order. Add an attr last, with a default that is a number, a bool "
      "or a word"
    )
  if was["is_elementwise"] and not now["is_elementwise"]:
    yield "it is no longer Elementwise, and an export of a vmap gives it a whole batch"
  if (
    was["batched"]
    and was["batched"] != now["batched"]
    and not now["is_elementwise"]
  ):
    yield "it is no longer Batched() alike, and an export may give it a whole batch"


def changes(old: Sequence[str], new: Sequence[str]) -> list[Change]:
  """Compares portable libraries, apart from what their OpDefs tell."""
  if any(map(record.of_other_platform, [*old, *new])):
    text = (
      "their exports were not compared, as a library for another platform cannot be "
      "loaded. Compare the builds for this machine too"
    )
    return [Change("JAX and PyTorch", text, breaks=False)]
  try:
    was, now = ask(__name__, old), ask(__name__, new)
  except OSError as error:
    text = (
      f"their exports were not compared, as a library does not load: {error}"
    )
    return [Change("JAX and PyTorch", text, breaks=False)]
  runnable = {name: op for name, op in was.items() if not op["PyTorch"]}
  found = [
    Change(name, text)
    for name in was.keys() & now.keys()
    for text in _breaks(was[name], now[name])
  ]
  if gone := sorted(runnable.keys() - now.keys()):
    found.append(
      Change("JAX and PyTorch", f"they no longer have {', '.join(gone)}")
    )
  if gone := sorted(
    k for k in was.keys() - now.keys() if was[k]["is_for_onnx"]
  ):
    found.append(Change("ONNX Runtime", f"it no longer has {', '.join(gone)}"))
  if any(
    op["is_old"] and op["old_name"] != now.get(name, op)["old_name"]
    for name, op in runnable.items()
  ):
    text = (
      "exports that OLD's release of tf-opkit wrote run only while no op is added or "
      "declared otherwise. Export them again with this release"
    )
    found.append(Change("JAX and PyTorch", text))
  return found


if __name__ == "__main__":
  every = {k: v for file in sys.argv[1:] for k, v in _described(file).items()}
  print(f"\n{json.dumps(every)}")
