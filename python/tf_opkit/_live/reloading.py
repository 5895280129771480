"""Loads a library that was built from sources, over any earlier build of them."""

import dataclasses
import functools
import os
import sys
import threading
import types
import warnings
from collections.abc import Iterable, Mapping, Sequence

import tensorflow as tf
from tensorflow.core.framework import op_def_pb2

from tf_opkit import _forks, _tensorflow
from tf_opkit._library import (
  contents,
  dynamic_linker,
  elf,
  record,
  registry,
  stubs,
)
from tf_opkit._live import build, gradients, safety, versions
from tf_opkit._runtime import clashes, loaded, loader

_loading = threading.RLock()


def _unlock_in_child() -> None:
  global _loading
  _loading = threading.RLock()


os.register_at_fork(after_in_child=_unlock_in_child)


def load(path: str, origin: object, kin: frozenset[str]) -> types.ModuleType:
  """Returns a library's module. `versions.Loaded` explains the arguments."""
  library = elf.Elf(os.path.realpath(path))
  facts, digest = record.read(library), loaded.digest(library.data)
  held = facts and facts.contents
  kin |= {digest.hex()}
  with _loading:
    earlier = _earlier(held, kin) if held else {}
    owners = [version.owner for version in earlier.values() if version.owner]
    if owners and all(owner.digest == digest for owner in owners):
      loaded.check_dependencies(dynamic_linker.dependencies(library))
      return owners[0].module
    before = {
      x.owner for x in versions.known if x.owner and x.owner.origin == origin
    }
    kin = kin.union(*(owner.kin for owner in owners))
    new = functools.partial(versions.Loaded, origin, kin, digest)
    if facts and held and earlier:
      safety.check(library, facts, earlier.values())
      with loader.alone():
        module = _replace(library, held, earlier, new)
    else:
      module = _load_first(library, digest, new)
    _tell_of_leftovers({*before, *owners}, digest)
    return module


def _earlier(
  held: contents.Contents, kin: frozenset[str]
) -> dict[str, versions.Version]:
  """Returns, by op, the present versions that a library would replace."""
  found, ops, kernels = {}, set(held.ops), held.kernels
  for version in versions.known:
    if version.signature is not None:
      is_taken = version.op in ops
    else:
      is_taken = any(
        slot.kernel.clashes_with(kernel)
        for slot in version.running
        for kernel in kernels
      )
    if is_taken and version.owner and version.owner.kin & kin:
      found[version.op] = version
  return found


def _slots(code: build.Build) -> dict[str, list[build.Slot]]:
  found: dict[str, list[build.Slot]] = {}
  for slot in code.slots:
    found.setdefault(slot.kernel.op, []).append(slot)
  return found


def _load_first(
  library: elf.Elf, digest: bytes, new: "functools.partial[versions.Loaded]"
) -> types.ModuleType:
  is_new = not any(digest == x.digest for x in loaded.libraries.values())
  module = loader.load_library(library.path)
  if not (is_new and build.is_reloadable(library)):
    return module
  owner = new(module, build.Build(library.path, library))
  held, seen = loader.contents_of(module), owner.build.slots
  # A TensorFlow that renamed what we intercept would leave some kernels unseen.
  if len(held.kernel_defs) <= len(seen) or owner.build.is_portable:
    op_list = op_def_pb2.OpList.FromString(held.op_list)
    signatures = {op.name: versions.signature(op) for op in op_list.op}
    slots = _slots(owner.build)
    for op in {*signatures, *slots}:
      versions.Version(op, op, signatures.get(op)).start(
        owner, slots.get(op, ())
      )
  return module


def _version_for(
  op_def: op_def_pb2.OpDef, is_replaced: bool
) -> versions.Version:
  op, signature = op_def.name, versions.signature(op_def)
  same = [x for x in versions.of(op) if x.signature == signature]
  name = versions.free_name(op) if is_replaced else op
  return same[0] if same else versions.Version(op, name, signature)


def _replace(
  library: elf.Elf,
  held: contents.Contents,
  earlier: Mapping[str, versions.Version],
  new: "functools.partial[versions.Loaded]",
) -> types.ModuleType:
  op_list = op_def_pb2.OpList.FromString(held.op_list)
  added = contents.Contents(
    op_def_pb2.OpList(
      op=[op for op in op_list.op if op.name not in earlier]
    ).SerializeToString(),
    [x for x in held.kernel_defs if contents.Kernel.parse(x).op not in earlier],
  )
  clashes.check({f"The new {os.path.basename(library.path)}": added})
  chosen = {op.name: _version_for(op, op.name in earlier) for op in op_list.op}
  names = {op: version.name for op, version in chosen.items()}
  for op in op_list.op:
    op.name = names[op.name]
  renamed = dataclasses.replace(held, op_list=op_list.SerializeToString())
  module = _with_old_names(loader.wrappers(library.path, renamed), names)
  needed = dynamic_linker.dependencies(library)
  loaded.check_dependencies(needed)
  brought_in = {
    n: f for n, f in needed.items() if not dynamic_linker.loaded_path(n)
  }

  data = library.data
  compiled = safety.with_xla_kernels(library, earlier.values())
  if (
    compiled
  ):  # XLA would end the process. Our REGISTER_XLA_OP does without it.
    data = registry.without_xla_registrar(data)
  with _forks.held_off:
    owner = new(module, build.Build.load_later(library, data, names))
  # Nothing fails from here on.
  loaded.remember_dependencies(brought_in)
  loaded.libraries[owner.build.path] = loaded.Library(b"", renamed, module, -1)
  slots = _slots(owner.build)
  for op in slots.keys() - chosen.keys():
    name = versions.present_name(op)
    chosen[op] = earlier.get(op) or versions.Version(op, name, None)
  used = [x for x in chosen.values() if any(s.was_used() for s in x.running)]
  for op, version in chosen.items():
    version.take_over(owner, slots.get(op, ()))
    _tensorflow.forget_op_def(version.name)
  loader.serve_in_xla(library, owner.build.path, names)
  changed = [
    op for op in names if op in earlier and chosen[op] is not earlier[op]
  ]
  for op in changed:
    gradients.inherit(earlier[op].name, names[op])
  _tensorflow.clear_kernel_cache()
  _tell(list(earlier), {op: names[op] for op in changed}, used, compiled)
  return module


def _with_old_names(
  module: types.ModuleType, names: Mapping[str, str]
) -> types.ModuleType:
  """Gives renamed ops' functions the names that they have in a new process."""
  for op, name in names.items():
    if op != name and stubs.has_function(op):
      function = getattr(module, stubs.function_name(name))
      function.__name__ = stubs.function_name(op)
      setattr(module, function.__name__, function)
      raw = getattr(module, name.replace(">", "_"))
      setattr(module, op.replace(">", "_"), raw)
  return module


def _say(ops: Iterable[str], text: str) -> None:
  if listed := ", ".join(sorted(ops)):
    print(f"tf_opkit: {text.format(listed)}", file=sys.stderr)


def _tell(
  ops: Sequence[str],
  changed: Mapping[str, str],
  used: Sequence[versions.Version],
  compiled: Sequence[str],
) -> None:
  """Says what was reloaded, and all that still runs old code."""
  _say(
    ops,
    "reloaded {}. Random ops that have a seed start their sequences again; a "
    "tf.random.Generator does not.",
  )
  for op, name in changed.items():
    _tensorflow.before_saving(_warn_of_unsavable)
    advice = (
      f" TensorFlow knows the new one as {name}, so restart Python before you "
      "save or load a SavedModel that holds it."
    )
    _say(
      [op],
      "the signature of {} changed. Wrappers and traced functions from before "
      f"keep the old op and its kernel.{advice * (op != name)}",
    )
  for version in used:
    version.replaced = [slot for slot in version.replaced if slot.alive()]
  _say(
    [version.op for version in used if version.replaced],
    "a tf.data iterator, a Session or a running call from before still holds the "
    "old kernel of {}. Make the iterator or the Session again.",
  )
  _say(
    [
      version.op
      for version in used
      for output in _tensorflow.op_def(version.name).output_arg
      if output.type == tf.variant.as_datatype_enum
    ],
    "datasets and other variants that {} made before keep the old code. Make "
    "them again.",
  )
  _say(
    compiled,
    "functions that XLA has already compiled keep the old {}. Wrap them in a new "
    "tf.function.",
  )


def _tell_of_leftovers(
  earlier: Iterable[versions.Loaded | None], digest: bytes
) -> None:
  _say(
    {
      x.op
      for x in versions.known
      if x.owner in earlier and x.owner and x.owner.digest != digest
      if x.signature is None or x is versions.of(x.op)[-1]
    },
    "this build lacks {}, so whatever calls it keeps the old kernel.",
  )


def _warn_of_unsavable(ops: set[str]) -> None:
  if found := sorted(ops & versions.unsavable()):
    warnings.warn(
      f"This model holds {', '.join(found)}, whose signature changed in a reload, "
      "so no other process can load it. Save a checkpoint of its weights, restart "
      "Python, and save the model there.",
      RuntimeWarning,
      stacklevel=1,
    )
