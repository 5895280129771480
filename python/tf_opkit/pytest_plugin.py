"""A pytest plugin. It imports TensorFlow only for its fixture or its options."""

import argparse
import contextlib
import importlib
import types
from collections.abc import Iterator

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


def pytest_configure(config: pytest.Config) -> None:
  """Records for the whole run, if asked to."""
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
