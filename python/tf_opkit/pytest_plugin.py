"""A pytest plugin. It imports TensorFlow only for a test that uses its fixture."""

import importlib
import types
from collections.abc import Iterator

import pytest


@pytest.fixture
def opkit_faults() -> Iterator[types.ModuleType]:
  """The module `tf_opkit.fixtures.faults`, reset before and after the test."""
  faults = importlib.import_module("tf_opkit.fixtures.faults")
  faults.reset()
  yield faults
  faults.reset()
