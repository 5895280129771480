"""Random portable ops in random programs give what each host's own ops give.

With no flags it runs one fixed seed. To search others, and sum up what fails:

  python random_hosts_test.py --seed=100 --seconds=600

OPKIT_TEST_TORCH_BACKEND=inductor gives torch.compile its default, slower backend.
"""

import collections
import importlib
import importlib.util
import itertools
import json
import os
import pathlib
import re
import subprocess
import sys
import tempfile
import time
import traceback

import numpy as np
from absl import flags
from absl.testing import absltest, parameterized

from tests import support
from tests.portable.random_hosts import random_cases, random_ops

HOSTS = ["tensorflow", "jax", "torch"]
SEED = flags.DEFINE_integer("seed", 0, "Chooses the ops and the programs.")
CASES = flags.DEFINE_integer("cases", 30, "How many programs a seed has.")
CASE = flags.DEFINE_integer("case", None, "Runs only this program.")
HOST = flags.DEFINE_multi_enum("host", HOSTS, HOSTS, "Runs only these hosts.")
SECONDS = flags.DEFINE_float(
  "seconds", 0, "Goes on to later seeds for this long."
)


def lacks_gradient(case, op):
  # TensorFlow's forward mode differentiates the gradient.
  more = case.count("jvp") if case.host == "tensorflow" else 0
  return case.derivatives() + more > op.order


def has_func_grad_in_compile(case, _):
  names = " ".join(step.name for step in case.steps)
  return re.search("func_grad.* (compile|cond)", names)


# What the docs say is refused: when, and with what words beside the op's name.
REFUSALS = [
  (lacks_gradient, "gradient"),
  (lambda case, _: case.host != "tensorflow" and case.count("jvp", "dual"), "forward"),
  (has_func_grad_in_compile, "torch.func"),
  (lambda case, _: case.style == "weight_as_attr", r"\bk\b"),
  (lambda case, _: case.style == "string_as_list", r"\btags\b"),
  (lambda case, _: case.style == "list_as_input" and case.host != "tensorflow", r"\bx\b"),
]  # fmt: skip
# After a reload, a SavedModel that was loaded before may refuse to run.
EXPIRED = "again"


def is_acceptable(error, case, op, is_rebuilt):
  allowed = [words for applies, words in REFUSALS if applies(case, op)]
  if is_rebuilt and case.host == "tensorflow" and case.count("export"):
    allowed.append(EXPIRED)
  return op.name in str(error) and any(
    re.search(x, str(error), re.I) for x in allowed
  )


def kind_of(error):
  """Returns an error's cause, less what differs from case to case."""
  lines = [x.strip() for x in str(error).splitlines() if x.strip()] or [""]
  # TensorFlow puts a traceback first.
  causes = [x for x in lines[1:] if re.match(r"\w+Error: |.*Random[A-Z]", x)]
  is_wrapped = re.match("in user code|Graph execution error", lines[0])
  text = causes[-1] if is_wrapped and causes else lines[0]
  text = re.sub(r"Random[A-Z](Grad)*|random_[a-z](_grad)*\b", "OP", text)
  return f"{type(error).__name__}: " + re.sub(r"\w*\d\w*", "#", text)[:120]


class Comparison:
  """One case, whose program is kept for a run after the rebuild."""

  def __init__(self, host, case):
    self.host, self.case, self.program = host, case, None

  def run(self, op, module):
    """Returns "equal", "refused", "unsupported" or a kind of failure, and details."""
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
        function = getattr(module, f"random_{op.name[-1].lower()}")
        self.program = random_cases.program(host, op, case, function)
      found = host.run(self.program, case.arrays(), dtypes)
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


def run_cases(name, seed, indexes, log):
  """Runs in a new process. Logs each case as it starts, in case it crashes."""
  host = importlib.import_module(f"tests.portable.random_hosts.in_{name}")
  source = pathlib.Path(log).with_name("random_ops.cc")
  builds = random_ops.builds(seed)
  cases = {
    i: random_cases.random_case(seed, i, host, builds[0]) for i in indexes
  }
  waiting = {i: Comparison(host, case) for i, case in cases.items()}
  with open(log, "w", buffering=1) as file:
    for ops in builds:
      if not waiting:
        break
      source.write_text(
        random_ops.HEADER + "".join(map(random_ops.source, ops))
      )
      module = host.load(source)
      for i, comparison in list(waiting.items()):
        op = ops[cases[i].op]
        about = f"{random_ops.source(op)}\n{cases[i]}\n"
        print(json.dumps([i, "crash", about]), file=file)
        outcome, details = comparison.run(op, module)
        print(json.dumps([i, outcome, about + details]), file=file)
        if outcome != "equal" or not cases[i].rebuilds:
          del waiting[i]


def outcomes(host, seed):
  """Yields the outcome of each case of a seed, and a report of it."""
  left = list(range(CASES.value)) if CASE.value is None else [CASE.value]
  while left:
    with tempfile.TemporaryDirectory() as folder:
      log = pathlib.Path(folder, "log")
      log.touch()
      call = f"run_cases{host, seed, left, str(log)}"
      child = subprocess.run(
        [sys.executable, "-c", f"from tests.portable.random_hosts import random_hosts_test as test; test.{call}"],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPKIT_CACHE": support.CACHE},
        capture_output=True,
        text=True,
        errors="replace",
        timeout=600 + 20 * len(left),
        check=False,
      )  # fmt: skip
      lines = [json.loads(line) for line in log.read_text().splitlines()]
    crashed = lines and lines[-1][1] == "crash"
    if child.returncode and not crashed:
      yield "no library", f"Seed {seed} in {host}:\n{child.stderr}"
      return
    for i, (outcome, details) in {i: rest for i, *rest in lines}.items():
      left.remove(i)
      details += child.stderr[-3000:] * (outcome == "crash")
      command = f"python {os.path.relpath(__file__)} --seed={seed} --host={host} --case={i}"
      yield outcome, f"{details}\nTo repeat it: {command}"


class RandomHostsTest(parameterized.TestCase):
  @parameterized.parameters(HOSTS)
  def test_equal_or_refused_by_name(self, host):
    if host not in HOST.value:
      self.skipTest("--host leaves it out")
    if not importlib.util.find_spec(host):
      self.skipTest(f"this Python lacks {host}")
    hosts = [x for x in HOST.value if importlib.util.find_spec(x)]
    end = time.monotonic() + SECONDS.value / len(hosts)
    counts, examples = collections.Counter(), {}
    for seed in itertools.count(SEED.value):
      for outcome, report in outcomes(host, seed):
        counts[outcome] += 1
        examples.setdefault(outcome, report)
        if CASE.value is not None:
          print(report)
      if time.monotonic() >= end:
        break
    summary = "".join(f"\n{n:6} {x}" for x, n in counts.most_common())
    print(f"{host}, seeds {SEED.value} to {seed}:{summary}")
    failures = [
      f"---- {outcome}\n{report}"
      for outcome, report in examples.items()
      if outcome not in ("equal", "refused", "unsupported")
    ]
    if failures:
      self.fail("\n\n".join([summary, *failures]))
    if CASE.value is None:
      self.assertGreater(counts["equal"], counts.total() / 2, summary)


if __name__ == "__main__":
  absltest.main()
