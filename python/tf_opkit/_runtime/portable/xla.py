"""Gives an op to the adapter for XLA, tf_ops/portable/xla."""

import ctypes

from .portable_op import Op


def serve(adapter: ctypes.CDLL, name: str, op: Op) -> None:
  """Has custom calls that give `name` run an op, even those compiled already."""
  if op.entry:
    (table, address), attrs = op.entry, op.signature.attrs
    values = {name: x.default[0] for name, x in attrs.items() if x.default}
    defaults = op.signature.node_def(values)
    adapter.opkit_xla_serve(
      name.encode(),
      ctypes.byref(table),
      ctypes.c_void_p(address),
      defaults,
      ctypes.c_size_t(len(defaults)),
    )
  else:
    adapter.opkit_xla_serve_format2(
      name.encode(), op.code.opkit_call_1, op.name.encode()
    )
