"""Makes an op's own tests use the TensorFlow 1 API, if they were written for it."""

import re

from tf_opkit._port.python import names
from tf_opkit._port.python.module import Module

_HAS_TESTS = re.compile(r"TestCase\b|\bdef test")
_NEEDS_GRAPH = re.compile(
  r"\.eval\(|\.run\(|Session\(|\.placeholder\(|\.gradients\(|compute_gradient_error"
)
_KNOWS_EAGER = re.compile(
  r"\.numpy\(|eager|GradientTape|compat\.v1|_v2_behavior|run_deprecated_v1|run_v1_only"
)


def is_test(module: Module, imported: set[str]) -> bool:
  """Whether a file is a test that no other file imports."""
  stem = module.path.stem
  return stem not in imported and (
    stem.endswith(("_test", "_tests"))
    or (stem.startswith("test") and bool(_HAS_TESTS.search(module.code)))
  )


def fix(module: Module) -> bool:
  """Ports a test. Returns whether it now imports `tensorflow.compat.v1`."""
  source = module.source
  needs_graph = bool(
    module.uses
    and _NEEDS_GRAPH.search(module.code)
    and not _KNOWS_EAGER.search(module.code)
  )
  if not (needs_graph or any(names.is_only_v1(x.dotted) for x in module.uses)):
    return False
  plain = [
    (each, each.names[0].alias)
    for each in module.imports
    if [x.dotted for x in each.names] == ["tensorflow"]
    and each.names[0].alias
    and module.indent(each.start) == ""
  ]
  for each, alias in plain:
    new = f"import tensorflow.compat.v1 as {alias}"
    advice = "This test is written for TensorFlow 1's names."
    source.replace(each.start, each.end, new, advice)
  if needs_graph:
    first_use = module.uses[0].start
    v1 = module.tensorflow(first_use) + ("" if plain else ".compat.v1")
    module.define(f"\n{v1}.disable_v2_behavior()", first_use)
    source.report_fixed(
      first_use, "This test needs graphs, so it turns eager mode off."
    )
  return bool(plain)
