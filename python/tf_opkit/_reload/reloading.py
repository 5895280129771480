"""Loads a library that was built from sources, over any earlier build of them."""

import dataclasses
import functools
import os
import sys
import threading
import time
import types
from collections.abc import Collection, Iterable, Mapping, Sequence

import tensorflow as tf
from tensorflow.core.framework import op_def_pb2

from tf_opkit import _forks, _tensorflow
from tf_opkit._binary import dynamic_linker, elf, record, registry
from tf_opkit._load import (
  clashes,
  loaded,
  loader,
  pickling,
  tensorflow,
)
from tf_opkit._load.registry import clear_kernel_cache
from tf_opkit._opdef import contents
from tf_opkit._reload import (
  constants,
  gradients,
  holders,
  private_api,
  safety,
  saving,
  tracking,
  versions,
)
from tf_opkit._reload.slots import Build, Slot, is_reloadable
from tf_opkit._runtime.opdef import signatures, wrappers

_RESTARTED = (
  " In functions that call it, kernels and seeded random ops start afresh, as in a "
  "new process."
)

_modules: list[types.ModuleType] = []
_loading = threading.RLock()


def _unlock_in_child() -> None:
  global _loading
  _loading = threading.RLock()


os.register_at_fork(after_in_child=_unlock_in_child)


def load(
  path: str,
  origin: object,
  source_keys: frozenset[str],
  load_time: int | None = None,
) -> types.ModuleType:
  """Returns a library's module. `versions.Loaded` explains the arguments."""
  library = elf.Elf(os.path.realpath(path))
  built, digest = record.read(library), loaded.digest(library.data)
  registered, source = built and built.contents, max(source_keys)
  source_keys |= {digest.hex()}
  with _loading:
    earlier = _earlier(registered, source_keys) if registered else {}
    owners = [version.owner for version in earlier.values() if version.owner]
    if load_time and (later := [x for x in owners if x.load_time > load_time]):
      return later[0].module
    is_whole = not any(version.is_retired for version in earlier.values())
    if owners and is_whole and all(owner.digest == digest for owner in owners):
      loaded.check_dependencies(dynamic_linker.dependencies(library))
      return owners[0].module
    source_keys = source_keys.union(*(x.source_keys for x in owners))
    load_time = load_time or time.time_ns()
    new = functools.partial(
      versions.Loaded, origin, source_keys, digest, load_time
    )
    name = pickling.module_name(library.path, digest, source, str(load_time))
    dropped = [
      version
      for version in versions.known
      if not version.is_retired
      and version not in earlier.values()
      and _is_superseded(version.owner, origin, owners)
    ]
    if not (earlier or dropped):
      return _load_first(library, name, new)
    if built and earlier:
      safety.check(library, built, earlier.values())
    ops = {x.name: x.op for x in (*earlier.values(), *dropped)}
    foreign = {
      x.name: x.op for x in (*earlier.values(), *dropped) if x.signature is None
    }
    if foreign:
      tracking.include_older_graphs()
      tracking.include_older_datasets()
    found = safety.survey(library, ops)
    shapes = found.shapes()
    if registered and earlier:
      with loader.registry_lock():
        module = _replace(library, registered, earlier, name, new)
    else:
      module = _load_first(library, name, new)
    gone = _retire(dropped, earlier.values())
    own = [
      x.op for x in (*earlier.values(), *dropped) if x.signature is not None
    ]
    _forward_pickles(own, module.__name__)
    if foreign:
      holders.mark_older_on_use(foreign, gone)
    if (
      threading.active_count() > 1
    ):  # Other threads may have made more holders.
      found = holders.Holders(ops)
    is_in_graphs = found.mark(gone, shapes)
    saving.guard()
    _print_for(earlier, "reloaded {}." + (_RESTARTED if is_in_graphs else ""))
    return module


def _is_superseded(
  owner: versions.Loaded | None,
  origin: object,
  replaced: Sequence[versions.Loaded],
) -> bool:
  """Whether `owner` is an earlier build of the sources that are being loaded.

  Two strings with different names count as different sources.
  """
  if owner is None or owner.origin == origin:
    return owner is not None
  is_named = isinstance(origin, str) and isinstance(owner.origin, str)
  return owner in replaced and not is_named


def _earlier(
  registered: contents.Contents, source_keys: frozenset[str]
) -> dict[str, versions.Version]:
  """Returns, by op, the current versions that a library would replace."""
  found, ops, kernels = {}, set(registered.ops), registered.kernels
  for version in versions.known:
    if version.signature is not None:
      is_taken = version.op in ops
    else:
      is_taken = any(
        own.clashes_with(kernel)
        for own in version.kernels
        for kernel in kernels
      )
    if is_taken and version.owner and version.owner.source_keys & source_keys:
      found[version.op] = version
  return found


def _slots(code: Build) -> dict[str, list[Slot]]:
  found: dict[str, list[Slot]] = {}
  for slot in code.slots:
    found.setdefault(slot.kernel.op, []).append(slot)
  return found


def _load_first(
  library: elf.Elf, name: str, new: "functools.partial[versions.Loaded]"
) -> types.ModuleType:
  digest = loaded.digest(library.data)
  is_new = not any(digest == x.digest for x in loaded.libraries.values())
  module = tensorflow.load_library(library.path)
  if not (is_new and is_reloadable(library)):
    return module
  tracking.start()
  owner = new(Build(library.path, library), module)
  registered, seen = loader.contents_of(module), owner.build.slots
  # A TensorFlow that renamed what we intercept would leave some kernels unseen.
  if len(registered.kernel_defs) <= len(seen) or owner.build.is_portable:
    op_defs = {
      x.name: x for x in op_def_pb2.OpList.FromString(registered.op_list).op
    }
    slots = _slots(owner.build)
    for op in {*op_defs, *slots}:
      version = versions.Version(op, op, None)
      if op in op_defs:
        version.signature = versions.signature(op_defs[op])
        version.op_def = versions.without_docs(op_defs[op])
        versions.functions[op] = vars(module).get(signatures.function_name(op))
      version.start(owner, slots.get(op, ()))
    owner.module = _module(registered, name, {})
    # The new module's functions need the portable host's setup too.
    tensorflow.serve(library, library.path, owner.module)
  return owner.module


def _module(
  registered: contents.Contents, name: str, renamed: Mapping[str, str]
) -> types.ModuleType:
  module = wrappers.module_of(
    registered.op_list, name, renamed, versions.functions, constants.around_call
  )
  _modules.append(module)
  return module


def _forward_pickles(ops: Collection[str], name: str) -> None:
  """Renames earlier modules and functions, so that their pickles load the new build."""
  names = set(map(signatures.function_name, ops))
  for module in _modules:
    if not names.isdisjoint(module.__all__):
      module.__name__ = name
  for function in filter(None, map(versions.functions.get, ops)):
    function.__module__ = function._raw.__module__ = name


def _version_for(
  op_def: op_def_pb2.OpDef, is_replaced: bool
) -> versions.Version:
  op, signature = op_def.name, versions.signature(op_def)
  same = [x for x in versions.of(op) if x.signature == signature]
  name = versions.free_name(op) if is_replaced else op
  return same[0] if same else versions.Version(op, name, signature)


def _replace(
  library: elf.Elf,
  registered: contents.Contents,
  earlier: Mapping[str, versions.Version],
  name: str,
  new: "functools.partial[versions.Loaded]",
) -> types.ModuleType:
  loader.require_utf8(library.path, registered)
  op_list = op_def_pb2.OpList.FromString(registered.op_list)
  added = contents.Contents(
    op_def_pb2.OpList(
      op=[op for op in op_list.op if op.name not in earlier]
    ).SerializeToString(),
    [
      x
      for x in registered.kernel_defs
      if contents.Kernel.parse(x).op not in earlier
    ],
  )
  clashes.check({f"The new {os.path.basename(library.path)}": added})
  chosen = {op.name: _version_for(op, op.name in earlier) for op in op_list.op}
  names = {op: version.name for op, version in chosen.items()}
  op_defs = {op.name: versions.without_docs(op) for op in op_list.op}
  redefined = [op for op in names if chosen[op].op_def != op_defs[op]]
  for op in op_list.op:
    op.name = names[op.name]
  renamed = dataclasses.replace(registered, op_list=op_list.SerializeToString())
  needed = dynamic_linker.dependencies(library)
  loaded.check_dependencies(needed)
  brought_in = {
    n: f for n, f in needed.items() if not dynamic_linker.loaded_path(n)
  }

  data = library.data
  # XLA ends the process if an op's kernel is registered twice. Our REGISTER_XLA_OP
  # works without XLA's registrar.
  if safety.with_xla_kernels(library, earlier.values()):
    data = registry.without_xla_registrar(data)
  with _forks.held_off:
    code = Build.load_later(library, data, names, redefined)
  # Nothing can fail from here on.
  loaded.remember_dependencies(brought_in)
  owner, slots = new(code, types.ModuleType(name)), _slots(code)
  for op in slots.keys() - chosen.keys():
    present = versions.present_name(op)
    chosen[op] = earlier.get(op) or versions.Version(op, present, None)
  changes_placement = any(
    _changes_placement(version, slots.get(op, ()))
    for op, version in chosen.items()
  )
  for op, version in chosen.items():
    version.op_def = op_defs.get(op)
    version.take_over(owner, slots.get(op, ()))
    private_api.forget_op_def(version.name)
    _forget_constants(version)
  for op in names:
    if op in earlier and chosen[op] is not earlier[op]:
      gradients.inherit(earlier[op].name, names[op])
  owner.module = _module(registered, name, names)
  for op, last in tensorflow.serve(
    library, code.path, owner.module, names
  ).items():
    gradients.expire_users(last, names[op], op)
  loaded.libraries[code.path] = loaded.Library(b"", renamed, owner.module, -1)
  if changes_placement:
    clear_kernel_cache("this build has kernels for other devices or ops")
  return owner.module


def _forget_constants(version: versions.Version) -> None:
  op_def = _tensorflow.op_def(version.name)
  if op_def and wrappers.may_be_constant(op_def):
    constants.forget(version.name)


def _changes_placement(
  version: versions.Version, slots: Sequence[Slot]
) -> bool:
  """Whether a call that has run must now go to another device or another library."""
  differing = version.slots.keys() ^ {slot.kernel_def for slot in slots}
  devices = {contents.Kernel.parse(x).device for x in differing}
  if version.signature is None:
    return any(not x.startswith("XLA_") for x in devices)
  return bool(version.owner) and "GPU" in devices


def _retire(
  dropped: Iterable[versions.Version], earlier: Iterable[versions.Version]
) -> dict[str, str]:
  """Makes the versions that no source declares fail. Returns the causes, by name."""
  gone = {}
  for version in dropped:
    what = version.op
    if version.signature is None:
      what = f"the kernels for {what}"
    gone[version.name] = cause = f"a reload removed {what}"
    message = f"This cannot run, as {cause}. Put that back, or restart Python."
    version.retire(message)
    _forget_constants(version)
    if version.signature is not None and versions.functions.get(version.op):
      error = functools.partial(tf.errors.NotFoundError, None, None, message)
      wrappers.disable(versions.functions[version.op], error)
  for version in earlier:
    present = versions.present_name(op := version.op)
    if version.signature is not None and present != version.name:
      gone[version.name] = cause = f"a reload changed the signature of {op}"
      version.retire(f"This was made before {cause}. Make it again.")
      _print_for(
        [op] if op != present else [],
        f"the signature of {{}} changed, and TensorFlow knows it as {present}. "
        "Restart Python before you save or load a SavedModel that holds it.",
      )
  return gone


def _print_for(ops: Iterable[str], text: str) -> None:
  if listed := ", ".join(sorted(ops)):
    print(f"tf_opkit: {text.format(listed)}", file=sys.stderr)
