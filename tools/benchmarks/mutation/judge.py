"""Builds many variants of some ops as one library, and has both checkers judge each."""

import collections
import dataclasses
import importlib
import multiprocessing
import pathlib
import re
import sys
import tempfile
import warnings
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import Any

from tf_opkit._check.fuzz import launch
from tf_opkit._check.fuzz.request import Request
from tf_opkit._toolchain.options import BuildOptions

_MODULE = """\
from typing import Any
import tensorflow as tf
import tf_opkit
library = tf_opkit.load_sources({source!r}, **{options!r})
"""


@dataclasses.dataclass(frozen=True)
class Variant:
  """An op, mutated or not.

  Attributes:
    op: Its name. Those of its helpers start with that.
    kernel: Its C++ source, which may stand in any namespace.
    gradient: The source of its gradient function or "". It can use `library`.
    sample: Arguments for `check_op`.
    reference: What computes their result.
  """

  op: str
  kernel: str
  gradient: str
  sample: tuple[Any, ...]
  reference: Callable[..., Any]


def snake_case(op: str) -> str:
  """Returns the name of an op's Python function."""
  return re.sub("(?<=.)(?=[A-Z])", "_", op).lower()


def _renamed(text: str, op: str, index: int) -> str:
  text = re.sub(rf"\b{op}(?=(Grad)?\b)", f"M{index}x{op}", text)
  name = snake_case(op)
  return text.replace(f"library.{name}", f"library.m{index}x_{name}")


def _write(
  variants: Sequence[Variant],
  source: pathlib.Path,
  head: str,
  options: dict[str, Any],
) -> None:
  kernels, module = (
    [head],
    [_MODULE.format(source=str(source), options=options)],
  )
  for index, variant in enumerate(variants):
    body = _renamed(variant.kernel, variant.op, index)
    kernels.append(f"namespace m{index} {{\nusing namespace SCOPE;\n{body}}}")
    if variant.gradient:
      module.append(f'@tf.RegisterGradient("M{index}x{variant.op}")')
      module.append(_renamed(variant.gradient, variant.op, index))
  source.write_text("\n".join(kernels), encoding="utf-8")
  source.with_name("variants.py").write_text(
    "\n".join(module), encoding="utf-8"
  )


def _start(folder: str, has_gpu: bool) -> None:
  from tf_opkit import testing

  if has_gpu:
    testing.simulate_gpu()
  sys.path.insert(0, folder)
  warnings.simplefilter("ignore")
  importlib.import_module("variants")


def _check_op(variant: Variant, index: int) -> str:
  from tf_opkit import testing

  library = sys.modules["variants"].library
  function = getattr(library, f"m{index}x_{snake_case(variant.op)}")
  try:
    testing.check_op(
      function,
      [variant.sample],
      variant.reference,
      gradients=bool(variant.gradient),
    )
  except AssertionError as error:
    return f"check_op: {str(error).partition(' on sample')[0]}"
  return ""


def verdicts(
  variants: Sequence[Variant],
  head: str,
  has_gpu: bool,
  seed: int,
  **options: Any,
) -> list[str]:
  """Returns what was found in each variant, or "".

  Args:
    variants: What to judge.
    head: The includes, and SCOPE defined as a namespace for all to use.
    has_gpu: Whether the kernels are CUDA.
    seed: That of `opkit check`, which gets no samples.
    **options: Those of `load_sources`.
  """
  with tempfile.TemporaryDirectory() as folder:
    source = pathlib.Path(
      folder, "variants.cu.cc" if has_gpu else "variants.cc"
    )
    _write(variants, source, head, options)
    build = BuildOptions.parse(source, **options)
    sys.path.insert(0, folder)
    report = launch.run(Request("", (), ["variants"], seed=seed, options=build))
    sys.path.remove(folder)
    errors = collections.defaultdict(list)
    for finding in report.errors:
      errors[int(finding.op[1:].partition("x")[0])].append(finding.check)
    found, pool = [], None
    for index, variant in enumerate(variants):
      if errors[index]:
        found.append(f"opkit check: {errors[index][0]}")
        continue
      pool = pool or futures.ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), _start, (folder, has_gpu)
      )
      pool.submit(int).result()  # If it cannot start, no op is to blame.
      try:
        found.append(pool.submit(_check_op, variant, index).result())
      except futures.BrokenExecutor:
        found.append("check_op: crash")
        pool = None
    if pool:
      pool.shutdown()
  return found
