"""Names a library's module so that `tf_opkit._ops` can load it again, from a pickle."""

import os
import urllib.parse

_DIGITS = 16


def module_name(path: str, digest: bytes, *history: str) -> str:
  """Names a library's module.

  Args:
    path: The library's file.
    digest: The hash of its bytes.
    *history: If it can be reloaded, one of its sources and the time of its load.
  """
  return _name(digest.hex()[:_DIGITS], path, *history)


def host_module_name(host: str, path: str) -> str:
  """Names the module for "jax" or "torch" of whichever build is at a path."""
  return _name(host, path)


def _name(*fields: str) -> str:
  quoted = (urllib.parse.quote(os.fsencode(field)) for field in fields)
  return f"tf_opkit._ops.{':'.join(quoted).replace('.', '%2E')}"


def fields_of(name: str) -> list[str]:
  """Returns the host or the digest's start, the path and any history in a name."""
  quoted = name.rpartition(".")[2].split(":")
  return [os.fsdecode(urllib.parse.unquote_to_bytes(x)) for x in quoted]
