"""Random portable ops in random programs give what each host's own ops give.

With no flags it runs one fixed seed. To search others, and sum up what fails:

  python random_hosts_test.py --seed=1000 --cases=100 --seconds=600

OPKIT_TEST_TORCH_BACKEND=inductor gives torch.compile its default, slower backend.
"""

import collections
import importlib
import importlib.util
import itertools
import json
import os
import pathlib
import subprocess
import sys
import tempfile
import time

from absl import flags
from absl.testing import absltest, parameterized

from tests import support
from tests.portable.random_hosts import comparing

HOSTS = ["tensorflow", "jax", "torch"]
# A framework with its exporter stands for ONNX Runtime.
SLOW_HOSTS = ["jax+jax2onnx", "torch+onnxscript"]
HOSTS += ["tensorflow+tf2onnx", *SLOW_HOSTS]
# Each seed runs in a new process, which bounds memory and contains a crash.
WORKER = [sys.executable, "-m", "tests.portable.random_hosts.comparing"]
ENVIRONMENT = {
  "OPKIT_CACHE": support.CACHE,
  "PYTHONFAULTHANDLER": "1",
  "PYTHONPATH": os.pathsep.join(sys.path),
}

SEED = flags.DEFINE_integer("seed", 156, "Chooses the ops and the programs.")
CASES = flags.DEFINE_integer("cases", 20, "How many programs a seed has.")
CASE = flags.DEFINE_integer("case", None, "Runs only this program.")
HOST = flags.DEFINE_multi_enum("host", HOSTS, HOSTS, "Runs only these hosts.")
SECONDS = flags.DEFINE_float(
  "seconds", 0, "Goes on to later seeds for this long."
)


def lacking(host):
  """Returns the modules that a host needs and this Python lacks."""
  needed = host.split("+") + ["onnxruntime"] * ("+" in host)
  return [x for x in needed if not importlib.util.find_spec(x)]


def outcomes(host, seed):
  """Yields the outcome of each case of a seed, and a report of it."""
  left = list(range(CASES.value)) if CASE.value is None else [CASE.value]
  while left:
    with tempfile.TemporaryDirectory() as folder:
      log = pathlib.Path(folder, "log")
      log.touch()
      child = subprocess.run(
        [*WORKER, *map(str, [host, seed, log, *left])],
        env=os.environ | ENVIRONMENT,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
      )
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
    if host in SLOW_HOSTS and not (
      os.environ.get("OPKIT_TEST_ALL") or flags.FLAGS["host"].present
    ):
      self.skipTest("it is slow, so only `.ci/run --all` and --host run it")
    if missing := lacking(host):
      self.skipTest(f"this Python lacks {missing[0]}")
    hosts = [x for x in HOST.value if not lacking(x)]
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
      if outcome not in comparing.ACCEPTED
    ]
    if failures:
      self.fail("\n\n".join([summary, *failures]))
    if CASE.value is None:
      share = 1 / 4 if "+" in host else 1 / 2  # Exporters have many limits.
      self.assertGreater(counts["equal"], counts.total() * share, summary)


if __name__ == "__main__":
  absltest.main()
