"""Learns from the compiler whether sources are portable, and which need nvcc."""

import itertools
from typing import Any

from tf_opkit import _layout
from tf_opkit._build import threads
from tf_opkit._build.cache import dependencies, store
from tf_opkit._build.cache.dependencies import Dependencies
from tf_opkit._build.steps import Steps
from tf_opkit._toolchain import compiler, target
from tf_opkit._toolchain.options import BuildOptions
from tf_opkit._toolchain.plan import Plan

_OWN_CODE = (
  "_build/steps.py",
  "_build/survey.py",
  "_toolchain/options.py",
  "_toolchain/plan.py",
  "_toolchain/preprocessor.py",
)


def run(
  options: BuildOptions, cache: store.Cache
) -> tuple[dict[str, Any], Dependencies]:
  """Returns the fields of `options` that the sources decide, and their dependencies."""
  plan = Plan(target.PORTABLE, compiler.find(), options.with_our_headers())
  steps = Steps(cache, plan, may_precompile=False)
  sources = list(dict.fromkeys(options.srcs + options.gpu_srcs))
  # Preprocess both with and without CUDA's macros, so that whether a library is
  # portable does not depend on the machine.
  questions = list(itertools.product(sources, (True, False)))
  answers = threads.for_each(
    lambda x: steps.survey(plan, *x),
    questions,
    threads.cores(),
    steps.tools.stop,
  )

  def having(fact: str) -> list[str]:
    pairs = zip(questions, answers, strict=True)
    return list(dict.fromkeys(x for (x, _), facts in pairs if facts[fact]))

  with_op_h, classic = having("op_h"), having("tensorflow")
  fields = {
    "gpu_srcs": list(dict.fromkeys([*options.gpu_srcs, *having("gpu")])),
    "portable": bool(with_op_h) and not (classic or options.tensorflow_cc),
    "with_op_h": with_op_h,
    "without_tensorflow": [x for x in sources if x not in classic],
  }
  own_code = [f"{dependencies.READ}{_layout.PACKAGE / x}" for x in _OWN_CODE]
  observed = {name: cache.observer.observe(name) for name in own_code}
  return fields, dependencies.merge(
    [*steps.depends_on, cache.observer.given, observed]
  )
