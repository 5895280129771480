"""A pytest plugin. It imports TensorFlow only for its fixture or its options."""

import argparse
import collections
import contextlib
import importlib
import sys
import types
from collections.abc import Iterator
from typing import Any

import pytest

from tf_opkit._errors import OpLibraryError


def pytest_addoption(parser: pytest.Parser) -> None:
  """Adds our options."""
  parser.addoption(
    "--opkit-record-samples",
    metavar="FILE",
    help="Record the calls of custom ops, for `opkit check --samples FILE`.",
  )
  parser.addoption(
    "--opkit-simulate-gpu",
    action="store_true",
    help="Give the tests a simulated GPU, which runs and checks custom GPU kernels.",
  )


def _simulate_if_asked(options: argparse.Namespace) -> None:
  if options.opkit_simulate_gpu:
    try:
      importlib.import_module("tf_opkit.testing").simulate_gpu()
    except (ImportError, OpLibraryError, RuntimeError) as error:
      raise pytest.UsageError(str(error)) from None


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
  """Starts the simulated GPU before a conftest.py can load an op."""
  _simulate_if_asked(early_config.known_args_namespace)


class _GpuKernelReport:
  """Says which GPU kernels never ran, and fails a whole run in which none did."""

  def __init__(self) -> None:
    self._runs = collections.Counter[str]()
    self._summary = ""

  @pytest.hookimpl(optionalhook=True)
  def pytest_testnodedown(self, node: Any) -> None:
    """Adds the counts of one of pytest-xdist's workers."""
    self._runs.update(getattr(node, "workeroutput", {}).get("opkit_gpu", {}))

  def pytest_sessionfinish(self, session: pytest.Session) -> None:
    config, options = session.config, session.config.option
    # The tests may have called simulate_gpu() themselves.
    placement = sys.modules.get("tf_opkit._simulator.placement")
    if placement and placement.is_watching():
      self._runs.update(placement.kernel_runs())
    if hasattr(config, "workeroutput"):
      config.workeroutput["opkit_gpu"] = dict(self._runs)
    elif (self._runs or options.opkit_simulate_gpu) and not options.collectonly:
      placement = importlib.import_module("tf_opkit._simulator.placement")
      is_part = any("::" in x for x in config.args) or any(
        getattr(options, x, None) for x in ("keyword", "markexpr", "lf")
      )
      has_failed = (
        options.opkit_simulate_gpu
        and session.exitstatus == pytest.ExitCode.OK
        and not is_part
        and placement.fails(self._runs)
      )
      self._summary = placement.summary(self._runs, has_failed)
      if has_failed:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED

  def pytest_terminal_summary(self, terminalreporter: Any) -> None:
    for line in self._summary.splitlines():
      terminalreporter.write_line(line)


def pytest_configure(config: pytest.Config) -> None:
  """Reports on GPU kernels, and records for the whole run if asked to."""
  config.pluginmanager.register(_GpuKernelReport())
  # A conftest.py may have loaded this plugin.
  _simulate_if_asked(config.option)
  if path := config.getoption("--opkit-record-samples"):
    if config.getoption("numprocesses", None):
      raise pytest.UsageError(
        "--opkit-record-samples needs one process. Drop -n."
      )
    testing = importlib.import_module("tf_opkit.testing")
    config.add_cleanup((stack := contextlib.ExitStack()).close)
    try:
      stack.enter_context(testing.record_samples(path))
    except OSError as error:
      raise pytest.UsageError(str(error)) from None


@pytest.fixture
def opkit_faults() -> Iterator[types.ModuleType]:
  """The module `tf_opkit.fixtures.faults`, reset before and after the test."""
  faults = importlib.import_module("tf_opkit.fixtures.faults")
  faults.reset()
  yield faults
  faults.reset()
