"""Whether new ops and kernels still run the graphs that were saved with old ones.

For OpDefs this refuses all that TensorFlow's `OpDefCompatible` and
`OpDefAttrDefaultsUnchanged` do, and also inputs that change places.
"""

import itertools
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tf_opkit._opdef import contents
from tf_opkit._runtime.opdef import wire

# Field numbers in op_def.proto and attr_value.proto.
_NAME = 1
_INPUTS, _OUTPUTS, _ATTRS, _DEPRECATION, _IS_STATEFUL = 2, 3, 4, 8, 17
_TYPE, _TYPE_ATTR, _NUMBER_ATTR, _TYPE_LIST_ATTR, _IS_REF = 3, 4, 5, 6, 16
_KIND, _DEFAULT, _HAS_MINIMUM, _MINIMUM, _ALLOWED = 2, 3, 5, 6, 7
_LIST, _INT, _FLOAT, _DTYPE = 1, 3, 4, 6

_Attrs = Mapping[str, wire.Message]
_Given = Mapping[str, bytes]  # The AttrValues that a node sets.
_ANY = (0, 0)  # Stands for every value that no kernel names.


class Change(NamedTuple):
  """A difference. One that does not break a graph may still matter to callers."""

  op: str
  text: str
  breaks: bool = True


class _Arg(NamedTuple):
  name: str
  kind: str
  is_ref: bool


def _by_name(messages: Sequence[wire.Message]) -> dict[str, wire.Message]:
  return {message.text(_NAME): message for message in messages}


def _default(attr: wire.Message) -> bytes | None:
  return b"".join(attr.blobs(_DEFAULT)) if attr.blobs(_DEFAULT) else None


def _values(attr_value: bytes | None) -> frozenset[contents.Value]:
  value = wire.Message(attr_value or b"")
  return contents.values_in(value) | contents.values_in(value.message(_LIST))


def _allowed(attr: wire.Message) -> frozenset[contents.Value]:
  return _values(b"".join(attr.blobs(_ALLOWED)))


def _items(value: wire.Message) -> list[str]:
  """Spells out what an AttrValue or its list holds."""
  floats = struct.iter_unpack("<f", b"".join(value.blobs(_FLOAT)))
  return [
    *(contents.spelled((2, text)) for text in value.blobs(2)),
    *(contents.spelled((x, n)) for x in (3, 5, 6) for n in value.numbers(x)),
    *(f"{number:.9g}" for (number,) in floats),
    *("..." for field in (7, 8, 9, 10) for _ in value.blobs(field)),
  ]


def _spelled(attr_value: bytes) -> str:
  value = wire.Message(attr_value)
  listed = f"[{', '.join(_items(value.message(_LIST)))}]"
  return listed if value.blobs(_LIST) else "".join(_items(value))


def _size(attr_value: bytes) -> int:
  """Returns what a minimum applies to: an int's value, or a list's length."""
  value = wire.Message(attr_value)
  return value.number(_INT) + len(_items(value.message(_LIST)))


def _attr_breaks(
  name: str, was: wire.Message, now: wire.Message, given: _Given | None
) -> Iterator[str]:
  if was.text(_KIND) != now.text(_KIND):
    yield f"the attr {name} was {was.text(_KIND)}, and is {now.text(_KIND)}"
    return
  old, new = _default(was), _default(now)
  if old is not None and old != new and name not in (given or {}):
    text = "gone" if new is None else _spelled(new)
    yield f"the default of {name} was {_spelled(old)}, and is {text}"
  if given is None:
    used = _allowed(was) or {_ANY}
    least = was.number(_MINIMUM) if was.number(_HAS_MINIMUM) else None
  elif value := given.get(name, old):
    if wire.Message(value).blobs(9):  # A function's placeholder.
      return
    used, least = _values(value), _size(value)
  else:
    return
  if (allowed := _allowed(now)) and (lost := used - allowed):
    names = ", ".join(
      map(contents.spelled, sorted(allowed if _ANY in lost else lost))
    )
    how = "now allows only" if _ANY in lost else "no longer allows"
    yield f"the attr {name} {how} {names}"
  if now.number(_HAS_MINIMUM) and (
    least is None or least < now.number(_MINIMUM)
  ):
    yield f"the minimum of {name} rose to {now.number(_MINIMUM)}"


def _args(op: wire.Message, field: int, old_attrs: _Attrs) -> list[_Arg]:
  """Returns the inputs or outputs, as an old node has them: new attrs at default."""
  added = {
    name: attr.message(_DEFAULT)
    for name, attr in _by_name(op.messages(_ATTRS)).items()
    if name not in old_attrs
  }
  found = []
  for arg in op.messages(field):
    listing, count = arg.text(_TYPE_LIST_ATTR), arg.text(_NUMBER_ATTR)
    kind = arg.text(_TYPE_ATTR) or contents.spelled((_DTYPE, arg.number(_TYPE)))
    kind = "".join(_items(added[kind])) if kind in added else kind
    if listing:
      kinds = (
        _items(added[listing].message(_LIST)) if listing in added else [listing]
      )
    elif count in added:
      kinds = [kind] * added[count].number(_INT)
    else:
      kinds = [f"{count} * {kind}" if count else kind]
    found += [
      _Arg(arg.text(_NAME), x, bool(arg.number(_IS_REF))) for x in kinds
    ]
  return found


def _arg_changes(
  word: str, was: Sequence[_Arg], now: Sequence[_Arg]
) -> Iterator[tuple[str, bool]]:
  old, new = (", ".join(f"{a.name}: {a.kind}" for a in x) for x in (was, now))
  text = f"the {word}s were ({old}), and are ({new})"
  if [arg.kind for arg in was] != [arg.kind for arg in now]:
    yield text, True
    return
  renamed = [b.name for a, b in zip(was, now, strict=True) if a.name != b.name]
  if renamed:
    # Functions name the outputs that they read, and give inputs by position.
    yield text, word == "output" or any(arg.name in renamed for arg in was)
  for a, b in zip(was, now, strict=True):
    if a.is_ref != b.is_ref and b.is_ref == (word == "input"):
      yield (
        f"the {word} {b.name} is {'now' if b.is_ref else 'no longer'} a Ref",
        True,
      )


def of_op(
  old: wire.Message, new: wire.Message, given: _Given | None = None
) -> list[Change]:
  """Compares two OpDefs, for every node or for one that sets the attrs `given`."""
  was, now = (_by_name(op.messages(_ATTRS)) for op in (old, new))
  breaks = [f"the attr {name} is gone" for name in was if name not in now]
  for name, attr in now.items():
    if name in was:
      breaks += _attr_breaks(name, was[name], attr, given)
    elif _default(attr) is None:
      breaks.append(f"the new attr {name} has no default")
  if new.blobs(_DEPRECATION) and (
    not old.blobs(_DEPRECATION)
    or new.message(_DEPRECATION).number(1) < old.message(_DEPRECATION).number(1)
  ):
    breaks.append("it is now deprecated, so TensorFlow refuses graphs with it")
  found = [(text, True) for text in breaks]
  for word, field in (("input", _INPUTS), ("output", _OUTPUTS)):
    found += _arg_changes(word, _args(old, field, was), _args(new, field, was))
  if (stateful := new.number(_IS_STATEFUL)) != old.number(_IS_STATEFUL):
    found.append(
      (f"it is {'now' if stateful else 'no longer'} stateful", False)
    )
  return [Change(old.text(_NAME), *change) for change in found]


def _ops(libraries: Sequence[contents.Contents]) -> dict[str, wire.Message]:
  joined = b"".join(library.op_list for library in libraries)
  return _by_name(wire.Message(joined).messages(1))


def _kernels(
  libraries: Sequence[contents.Contents],
) -> dict[str, list[contents.Kernel]]:
  found: dict[str, list[contents.Kernel]] = {}
  for kernel in (kernel for library in libraries for kernel in library.kernels):
    found.setdefault(kernel.op, []).append(kernel)
  return found


def _attrs(op: wire.Message | None) -> _Attrs:
  return _by_name(op.messages(_ATTRS)) if op else {}


def _with(values: Mapping[str, Sequence[contents.Value]]) -> str:
  words = [
    f"{name}={contents.spelled(x)}" if x != _ANY else f"any {name}"
    for name, some in values.items()
    for x in some
  ]
  return f" with {', '.join(words)}" if words else ""


def _serves(
  kernel: contents.Kernel, values: Mapping[str, Sequence[contents.Value]]
) -> bool:
  return all(
    x.issuperset(values.get(name, [_ANY]))
    for name, x in kernel.constraints.items()
  )


def _lost_kernels(
  old: contents.Kernel, was: _Attrs, now: _Attrs, new: Sequence[contents.Kernel]
) -> Iterator[Change]:
  new = [
    x
    for x in new
    if x.label == old.label and x.device in (old.device, "DEFAULT")
  ]
  choices = {}
  for name in sorted({name for x in [old, *new] for name in x.constraints}):
    if name in now and name not in was:
      possible = _values(_default(now[name]))
    else:
      possible = _allowed(was[name]) if name in was else frozenset()
    if taken := old.constraints.get(name):
      choices[name] = sorted(taken & (possible or taken))
    else:
      choices[name] = sorted(possible) or [_ANY]
  for chosen in itertools.product(*choices.values()):
    values = {name: [x] for name, x in zip(choices, chosen, strict=True)}
    if not any(_serves(kernel, values) for kernel in new):
      label = f" labelled {old.label!r}" if old.label else ""
      yield Change(
        old.op, f"the {old.device} kernel{label}{_with(values)} is gone"
      )


def of_libraries(
  old: Sequence[contents.Contents], new: Sequence[contents.Contents]
) -> list[Change]:
  """Returns how `new` differs, for any graph that `old` could run."""
  was, now, kernels = _ops(old), _ops(new), _kernels(new)
  found = [Change(name, "the op is gone") for name in was if name not in now]
  for name in was.keys() & now.keys():
    found += of_op(was[name], now[name])
  for name, of_one_op in _kernels(old).items():
    if name in now or name not in was:
      attrs = _attrs(was.get(name)), _attrs(now.get(name))
      for kernel in of_one_op:
        found += _lost_kernels(kernel, *attrs, kernels.get(name, []))
  return found


def of_model(
  op_defs: Sequence[bytes],
  nodes: Sequence[bytes],
  new: Sequence[contents.Contents],
) -> list[Change]:
  """Returns how `new` differs, for the NodeDefs of a model with those OpDefs."""
  was = _by_name(list(map(wire.Message, op_defs)))
  now, kernels = _ops(new), _kernels(new)
  found = []
  for node in map(wire.Message, nodes):
    name = node.text(2)
    if name not in now:
      text = "the op is gone. If another library has it, give that one too"
      found.append(Change(name, text))
      continue
    given = {x.text(1): b"".join(x.blobs(2)) for x in node.messages(5)}
    found += of_op(was[name], now[name], given)
    label = wire.Message(given.get("_kernel", b"")).text(2)
    fitting = [x for x in kernels.get(name, []) if x.label == label]
    values = {
      attr: sorted(_values(given.get(attr) or _default(definition)))
      for attr, definition in _attrs(now[name]).items()
      if any(attr in kernel.constraints for kernel in fitting)
    }
    if not any(_serves(kernel, values) for kernel in fitting):
      found.append(Change(name, f"there is no kernel{_with(values)}"))
  return found
