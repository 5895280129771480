"""A pytest plugin. It imports TensorFlow only for its fixture or its option."""

import contextlib
import importlib
import types
from collections.abc import Iterator

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
  """Adds our option."""
  parser.addoption(
    "--opkit-record-samples",
    metavar="FILE",
    help="Record the calls of custom ops, for `opkit check --samples FILE`.",
  )


def pytest_configure(config: pytest.Config) -> None:
  """Records for the whole run, if asked to."""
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
