"""Reads what `ptxas` reports of each function's registers and memory."""

import re
from typing import NamedTuple

_FRAME = r" +(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill loads"
_FUNCTION = re.compile(
  rf"Function properties for (\S+)\n{_FRAME}.*(?:\nptxas info *: (Used .*))?"
)
_REPORT = re.compile(rf"^(?:ptxas info *:|{_FRAME}).*\n?", re.MULTILINE)


class Resources(NamedTuple):
  """What a function needs. Only a kernel has `shared_bytes` and `registers`."""

  shared_bytes: int = 0
  registers: int = 0
  stack_bytes: int = 0
  spill_store_bytes: int = 0
  spill_load_bytes: int = 0


def _number(unit: str, text: str) -> int:
  found = re.search(rf"(\d+) {unit}", text)
  return int(found[1]) if found else 0


def parse(output: str) -> dict[str, Resources]:
  """Returns each function in the output of `nvcc --resource-usage`."""
  return {
    name: Resources(
      _number("bytes smem", used),
      _number("registers", used),
      max(int(frame), _number("bytes cumulative stack size", used)),
      int(stores),
      int(loads),
    )
    for name, frame, stores, loads, used in _FUNCTION.findall(output)
  }


def without_report(output: str) -> str:
  """Returns nvcc's warnings and errors."""
  return _REPORT.sub("", output)
