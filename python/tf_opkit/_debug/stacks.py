"""Turns what crash.c, faulthandler and the sanitizers wrote into one traceback."""

import linecache
import os
import pathlib
import re
import signal
from collections.abc import Iterator, Sequence

from tf_opkit._binary import diagnose, elf, symbolizer
from tf_opkit._errors import OpLibraryError
from tf_opkit._load import debugging

_MAX_FRAMES = 30
_FRAMEWORK_PYTHON = re.compile(
  r"/(tensorflow|keras|_pytest|pytest|pluggy|absl|unittest)/"
  r"|/tf_opkit/_(debug|runtime)/|-packages/(jax|torch)/"
  r"|/(runpy|threading)\.py$|^<"
)
_FRAMEWORK_LIBRARY = re.compile(
  r"/tensorflow/|/(lib)?python[\d.]*(\.so|$)|/lib-dynload/"
)

_Frame = tuple[str, int, str]  # A library, an offset in it, and any symbol.


def _entry(file: str, line: int, function: str) -> str:
  text = linecache.getline(file, line).strip()
  heading = f"  {symbolizer.shortened(file)}:{line}, in {function}\n"
  return f"{heading}    {text}\n" if text else heading


def _python(dump: str) -> list[str]:
  """Returns the user's frames in the thread that crashed, or that waited for it."""
  threads = re.split(r"(?m)^(?=Current thread|Thread )", dump)[1:]
  # A graph's kernels run on TensorFlow's own threads.
  threads.sort(
    key=lambda text: (
      not text.startswith("Current"),
      "/tensorflow/" not in "".join(text.splitlines()[1:2]),
    )
  )
  frames = re.findall(r'File "(.*)", line (\d+) in (.*)', "".join(threads[:1]))
  return [
    _entry(file.encode().decode("unicode_escape"), int(line), function)
    for file, line, function in reversed(frames)
    if not _FRAMEWORK_PYTHON.search(file)
  ]


def _is_users(library: str) -> bool:
  """Whether it is an op library, or has line numbers, as a user's own build does."""
  if _FRAMEWORK_LIBRARY.search(library) or re.search(
    r"lib\w*san|clang_rt", library
  ):
    return False
  try:
    file = elf.Elf(library)
  except OpLibraryError:
    return False
  return bool({".debug_line", ".tf_opkit"} & file.sections.keys()) or any(
    "tensorflow" in name for name in file.needed
  )


def _native(frames: Sequence[_Frame]) -> Iterator[str]:
  """Yields, innermost first, the frames that are the op author's."""
  found = {
    library: symbolizer.look_up(
      library, [x[1] for x in frames if x[0] == library]
    )
    for library in {frame[0] for frame in frames}
    if _is_users(library)
  }
  for library, offset, _ in frames:
    for function, (file, line) in found.get(library, {}).get(offset, ()):
      name = symbolizer.plain(function)
      if line and not symbolizer.is_others_file(file):
        yield _entry(file, line, name)
      elif not line and not symbolizer.is_others_function(name):
        where = f"{os.path.basename(library)}+{offset:#x}"
        yield f"  {where}, in {name} (build it with -g for the line)\n"


def _traceback(title: str, entries: Sequence[str]) -> str:
  hidden = len(entries) - _MAX_FRAMES
  more = f"  ({hidden} more)\n" if hidden > 0 else ""
  return f"{title}\n{more}{''.join(entries[-_MAX_FRAMES:])}" if entries else ""


def _sanitizer(log: str) -> str:
  """Returns what a sanitizer found, and where the memory came from."""
  found = re.findall(
    r"AddressSanitizer: \S+(?= )|(?:READ|WRITE) of size \d+|runtime error: .*"
    r"|(?<=is )located \d+ bytes .*?(?= \[| defined|$)",
    log.partition("SUMMARY")[0],
    re.MULTILINE,
  )
  text = f"{', '.join(found)}\n" if found else ""
  for title, stack in re.findall(
    r"(freed|allocated) by .*\n((?: +#.*\n)+)", log
  ):
    frames = re.findall(r"\((.*)\+0x(\w+)\)", stack)
    entries = list(_native([(file, int(at, 16), "") for file, at in frames]))
    text += _traceback(f"The memory was {title} at:", entries[::-1])
  return text


def _crash(text: str, folder: pathlib.Path) -> str:
  process, number = map(int, text.split()[:2])
  frames = [
    (library, int(offset, 16), symbol)
    for offset, symbol, library in re.findall(
      r"(?m)^frame (\w+) (\S+) (.*)", text
    )
  ]
  title, entries = "Kernel", list(_native(frames))
  if not entries:
    title = (
      "No op library is on the stack, though one may be the cause. Native code"
    )
    entries = [
      f"  {os.path.basename(library)}, in "
      f"{symbolizer.plain(diagnose.demangle(symbol))}\n"
      for library, _, symbol in frames
      if symbol != "?"
    ][:10]
  log = folder / f"asan.{process}"
  cause = _sanitizer(os.fsdecode(log.read_bytes())) if log.exists() else ""
  return "".join(
    [
      f"\nopkit debug: process {process} crashed.\n",
      _traceback("Python (most recent call last):", _python(text)),
      _traceback(f"{title} (most recent call last):", entries[::-1]),
      cause or f"{signal.strsignal(number)}\n",
    ]
  )


def describe(folder: pathlib.Path) -> str:
  """Returns a report for each process that crashed."""
  text = os.fsdecode((folder / debugging.CRASHES).read_bytes())
  return "".join(_crash(x, folder) for x in re.split(r"(?m)^crash ", text)[1:])
