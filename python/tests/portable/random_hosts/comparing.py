"""Compares the cases of one seed in one host, as a program: HOST SEED LOG CASE..."""

import faulthandler
import importlib
import json
import pathlib
import re
import sys
import traceback

import numpy as np

from tests.portable.random_hosts import in_onnxruntime, random_cases, random_ops


def lacks_gradient(case, op):
  # TensorFlow's forward mode differentiates the gradient.
  more = case.count("jvp") if case.host == "tensorflow" else 0
  return case.derivatives() + more > op.order


def is_in_tensorflows_loop(case, op):
  is_elementwise = (
    op.has_one_shape() and op.layouts() == {"same"} and not op.fixes_rank
  )
  return case.host == "tensorflow" and case.count("vmap") and not is_elementwise


# What the docs say is refused: when, and with what words beside the op's name.
REFUSALS = [
  (lacks_gradient, "has no gradient|No gradient defined|gradient registry has no"),
  (lambda case, _: case.host != "tensorflow" and case.count("jvp", "dual"), "no forward mode"),
  (lambda case, _: case.style == "weight_as_attr", "k is an attr"),
  (lambda case, _: case.style == "string_as_list", "tags is 'abc'"),
  (lambda _, op: "complex" in op.dtype + op.other_dtype, "which ONNX Runtime lacks"),
  (lambda case, op: case.host == "tensorflow" and "bfloat16" in (op.dtype, op.other_dtype), "tf2onnx would make float16"),
]  # fmt: skip
ACCEPTED = ("equal", "refused", "unsupported")
# After a reload, TensorFlow may refuse a SavedModel that was loaded before.
EXPIRED = "load the SavedModel or build the graph again"


# The hosts' own errors, which name no op. docs/hosts.md has these limits.
HOSTS_LIMITS = [
  (lambda case, _: case.host == "jax" and case.count("jvp"), "forward-mode autodiff|'custom_lin'"),
  (is_in_tensorflows_loop, "TensorList|[Tt]ensor ?[Ll]ist|empty list|DT_VARIANT|unsupported operations|running Concat node"),
  (lambda case, _: case.host == "tensorflow" and case.count("cond") and case.derivatives(), "dynamic dimension|compile-time constant"),
]  # fmt: skip


def is_acceptable(error, case, op, is_rebuilt):
  for applies, words in HOSTS_LIMITS:
    if applies(case, op) and re.search(words, str(error)):
      return True
  allowed = [words for applies, words in REFUSALS if applies(case, op)]
  if is_rebuilt and case.host == "tensorflow" and case.count("export"):
    allowed.append(EXPIRED)
  if (
    is_rebuilt
    and case.host == "torch"
    and case.count("export", "fx", "make_fx")
  ):
    allowed.append("Trace the model again")
  return op.name in str(error) and any(
    re.search(x, str(error)) for x in allowed
  )


def kind_of(error):
  """Returns an error's cause, less what differs from case to case."""
  lines = [x.strip() for x in str(error).splitlines() if x.strip()] or [""]
  # TensorFlow puts a traceback first.
  causes = [x for x in lines[1:] if not re.match(r"File |\[", x)]
  is_wrapped = re.search("in user code|Graph execution error", lines[0])
  text = causes[-1] if is_wrapped and causes else lines[0]
  # torch.compile quotes the error that it met.
  text = next(iter(re.findall(r": got (\w+Error.*)", str(error))), text)
  text = re.sub(r"Random[A-Z](Grad)*|random_[a-z](_grad)*\b", "OP", text)
  return f"{type(error).__name__}: " + re.sub(r"\w*\d\w*", "#", text)[:120]


class Comparison:
  """One case, whose program is kept for a run after the rebuild."""

  def __init__(self, host, runner, case):
    """`host` writes the programs and runs the formula's. `runner` runs the op's."""
    self.host, self.runner, self.case, self.program = host, runner, case, None

  def run(self, op, module):
    """Returns "equal", "refused", "unsupported" or a kind of failure, and details."""
    outcome, details = self._run(op, module)
    if self.runner is not self.host and outcome not in ACCEPTED:
      # An exporter may fail on the program's other ops, or translate one wrongly.
      alone = Comparison(self.host, self.runner, self.case)
      if alone._run(op, None)[0] != "equal":
        return "unsupported", details
    return outcome, details

  def _run(self, op, module):
    host, case, is_rebuilt = self.host, self.case, self.program is not None
    dtypes = {x for arg in op.inputs + op.outputs for x in op.dtypes(arg)}
    try:
      wanted = host.run(
        random_cases.program(host, op, case), case.arrays(), dtypes
      )
      for array in wanted:
        np.asarray_chkfinite(array)
    except Exception:
      return "unsupported", traceback.format_exc()
    try:
      if not is_rebuilt:
        function = module and getattr(module, f"random_{op.name[-1].lower()}")
        self.program = random_cases.program(host, op, case, function)
      found = self.runner.run(self.program, case.arrays(), dtypes)
    except Exception as error:
      is_fine = is_acceptable(error, case, op, is_rebuilt)
      return "refused" if is_fine else kind_of(error), traceback.format_exc()
    details = f"found {found}\nwanted {wanted}"
    if [x.shape for x in found] != [x.shape for x in wanted]:
      return "wrong shape", details
    is_coarse = dtypes & {"float16", "bfloat16"} or case.count("autocast")
    for a, b in zip(found, wanted, strict=True):
      bound = (0.04 if is_coarse else 1e-4) * np.abs(b).max(initial=0.01)
      if not (np.abs(a - b) <= bound).all():
        return "wrong value" + " after a rebuild" * is_rebuilt, details
    return "equal", details


def run_cases(name, seed, log, *indexes):
  """Logs each case as a crash, and then again with its outcome."""
  seed, indexes = int(seed), map(int, indexes)
  name, _, exporter = name.partition("+")
  host = importlib.import_module(f"tests.portable.random_hosts.in_{name}")
  runner = in_onnxruntime.Exporting(host) if exporter else host
  source = pathlib.Path(log).with_name("random_ops.cc")
  builds = random_ops.builds(seed)
  cases = {
    i: random_cases.random_case(seed, i, runner, builds[0]) for i in indexes
  }
  waiting = {i: Comparison(host, runner, case) for i, case in cases.items()}
  with open(log, "w", buffering=1) as file:
    for ops in builds:
      if not waiting:
        break
      source.write_text(
        random_ops.HEADER + "".join(map(random_ops.source, ops))
      )
      module = runner.load(source)
      for i, comparison in list(waiting.items()):
        op = ops[cases[i].op]
        about = f"{random_ops.HEADER}{random_ops.source(op)}\n{cases[i]}\n"
        print(json.dumps([i, "crash", about]), file=file)
        faulthandler.dump_traceback_later(300, exit=True)
        outcome, details = comparison.run(op, module)
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps([i, outcome, about + details]), file=file)
        if outcome != "equal" or not cases[i].rebuilds:
          del waiting[i]


if __name__ == "__main__":
  run_cases(*sys.argv[1:])
