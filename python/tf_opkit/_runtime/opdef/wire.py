"""Reads and writes protocol buffers without the protobuf package."""

import collections
import ctypes
from collections.abc import Iterable

Value = int | ctypes.c_float | str | bytes


class Message:
  """The fields of one serialized message, by field number."""

  def __init__(self, data: bytes) -> None:
    """Splits `data` into fields. Raises ValueError if it is no message."""
    self.data = data
    self._numbers: dict[int, list[int]] = collections.defaultdict(list)
    self._blobs: dict[int, list[bytes]] = collections.defaultdict(list)
    at = 0
    while at < len(data):
      tag, at = _varint(data, at)
      field, kind = tag >> 3, tag & 7
      if kind == 0:
        value, at = _varint(data, at)
        self._numbers[field].append(value)
        continue
      if kind == 2:
        size, at = _varint(data, at)
      elif kind in (1, 5):
        size = 8 if kind == 1 else 4
      else:
        raise ValueError(f"unknown wire type {kind}")
      if at + size > len(data):
        raise ValueError("a field runs past the end")
      self._blobs[field].append(data[at : at + size])
      at += size

  def blobs(self, field: int) -> list[bytes]:
    """Returns the values of a repeated bytes, string or message field."""
    return self._blobs[field]

  def messages(self, field: int) -> list["Message"]:
    """Returns the values of a repeated message field."""
    return [Message(blob) for blob in self._blobs[field]]

  def message(self, field: int) -> "Message":
    """Returns a message field, which is empty if absent."""
    return Message(b"".join(self._blobs[field]))

  def text(self, field: int) -> str:
    """Returns a string field, or ""."""
    return b"".join(self._blobs[field][-1:]).decode(errors="replace")

  def numbers(self, field: int) -> list[int]:
    """Returns the values of a repeated integer field, packed or not."""
    values = list(self._numbers[field])
    for packed in self._blobs[field]:
      at = 0
      while at < len(packed):
        value, at = _varint(packed, at)
        values.append(value)
    return [value - (value >> 63 << 64) for value in values]

  def number(self, field: int) -> int:
    """Returns an integer, enum or bool field, or 0."""
    return (self.numbers(field) or [0])[-1]


def _varint(data: bytes, at: int) -> tuple[int, int]:
  value = shift = 0
  for byte in data[at : at + 10]:
    value |= (byte & 0x7F) << shift
    shift += 7
    if byte < 0x80:
      return value, at + shift // 7
  raise ValueError("a number runs past the end")


def bare(number: int | ctypes.c_float) -> bytes:
  """Returns a number as a packed field holds it."""
  if isinstance(number, ctypes.c_float):
    return bytes(number)
  number %= 1 << 64
  rest = number >> 7
  return bytes([number & 0x7F | 0x80]) + bare(rest) if rest else bytes([number])


def message(fields: Iterable[tuple[int, Value]]) -> bytes:
  """Returns the message with those values, each after its field's number."""
  parts = []
  for field, value in fields:
    if isinstance(value, str | bytes):
      data = value.encode() if isinstance(value, str) else value
      parts += [bare(field << 3 | 2), bare(len(data)), data]
    else:
      parts += [
        bare(field << 3 | (0 if isinstance(value, int) else 5)),
        bare(value),
      ]
  return b"".join(parts)
