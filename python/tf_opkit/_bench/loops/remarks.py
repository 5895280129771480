"""Compiles a library's sources again, for line numbers and the vectorizer's remarks."""

import collections
import os
import pathlib
import re
from collections.abc import Iterator
from typing import NamedTuple

from tf_opkit import _text
from tf_opkit._build import builder, threads
from tf_opkit._build.steps import Steps
from tf_opkit._errors import BuildError
from tf_opkit._toolchain import commands, compiler, flags, target
from tf_opkit._toolchain.options import BuildOptions
from tf_opkit._toolchain.plan import Plan

_TIMED_OUT = 124  # The status of `timeout`.


class Remark(NamedTuple):
  """What the compiler said of a loop. `file` has no folder."""

  file: str
  line: int
  text: str


def _of_gcc(text: str) -> Iterator[tuple[str, Remark]]:
  parts = iter(re.split(r"(?m)^;; Function .* \((\S+), funcdef_no.*", text)[1:])
  for function, body in zip(parts, parts, strict=True):
    for file, line, words in re.findall(
      r"(?m)^(.+):(\d+):\d+: \w+: +((?:not|loop) vectorized.*)", body
    ):
      yield function, Remark(os.path.basename(file), int(line), words)


def _of_clang(text: str) -> Iterator[tuple[str, Remark]]:
  for file, line, function, body in re.findall(
    r"(?s)File: +'?(.*?)'?,\s+Line: (\d+).*?Function: +'?([^\s']+)(.*?)\n\.\.\.",
    text,
  ):
    words = "".join(re.findall(r"(?m)String: +'?(.*?)'?$", body))
    if words != "loop not vectorized" and "interleaving" not in words:
      yield function, Remark(os.path.basename(file), int(line), words)


def rebuild(
  options: BuildOptions, output: pathlib.Path, seconds: float
) -> dict[str, list[Remark]]:
  """Writes a library with the same CPU code, and returns the remarks by symbol.

  Raises:
    BuildError: It failed, or a source took more than `seconds`.
  """
  options = builder.surveyed(options).with_our_headers()
  tensorflow = target.PORTABLE if options.portable else target.installed()
  plan = Plan(tensorflow, compiler.find(), options)
  found = collections.defaultdict[str, list[Remark]](list)

  def run(command: list[str]) -> None:
    limit = ["timeout", str(seconds)]
    status, said = commands.run([*limit, *command], options.root or None)
    if status:
      too_long = f"it takes over {seconds:.0f} s. Allow more seconds."
      raise BuildError(too_long if status == _TIMED_OUT else said[-300:])

  def compile_one(numbered: tuple[int, str]) -> str:
    stem = f"{output}{numbered[0]}"
    asking = [f"-fdump-tree-vect-missed-optimized={stem}.txt"]
    if not plan.host.is_gcc:
      asking = [f"-foptimization-record-file={stem}.txt"]
      asking.append("-foptimization-record-passes=loop-vectorize")
    command = steps.compile_command(plan, numbered[1])
    run([*command, *flags.LINE_NUMBERS, *asking, "-w", "-o", f"{stem}.o"])
    text = _text.read(f"{stem}.txt") if os.path.exists(f"{stem}.txt") else ""
    for symbol, remark in (_of_gcc if plan.host.is_gcc else _of_clang)(text):
      found[symbol].append(remark)
    return f"{stem}.o"

  with (cache := builder.open_cache()).in_use():
    steps = Steps(cache, plan, may_precompile=True)
    sources = enumerate(options.host_srcs(with_cuda=False))
    objects = threads.for_each(compile_one, sources, threads.cores())
  run([*plan.host.command, "-shared", *objects, "-o", str(output)])
  return found
