"""A private name that TensorFlow drops fails only the feature that needs it."""

import contextlib
import ctypes
import importlib
import importlib.machinery
import importlib.util
import itertools
import os
import sys
import types
from unittest import mock

import tensorflow as tf
from absl.testing import parameterized
from tensorflow.python.eager import forwardprop
from tensorflow.python.framework import ops as framework
from tensorflow.python.ops.parallel_for import pfor

from tests.portable import library
from tf_opkit import _runtime
from tf_opkit._load import adapters

PATH = os.path.realpath(library.path("everywhere"))
X = tf.constant([1.0, 2.0])

# By module, private names that the runtime uses, and the features that fail without it.
# The key "" stands for the whole module.
NEEDED_BY = {
  "client.pywrap_tf_session": dict.fromkeys(
    ["", "TF_LoadLibrary", "TF_GetOpList", "TF_DeleteLibraryHandle"], ""
  ),
  "eager.context": {"_context": "", "context": "python_list"},
  "eager.core": dict.fromkeys(
    ["", "_FallbackException", "_NotOkStatusException", "_SymbolicException"],
    "",
  ),
  "eager.execute": {
    "": "python_list graph vectorized",
    "args_to_matching_eager": "python_list",
    "make_float": "python_list graph vectorized",
    "must_record_gradient": "graph vectorized",
    "execute": "",
    "make_str": "",
  },
  "eager.forwardprop": {"": "", "_SPECIAL_CASES": ""},
  "framework.op_def_library": dict.fromkeys(
    ["", "_apply_op_helper"], "graph vectorized"
  ),
  "framework.op_def_registry": {"": "", "get": ""},
  "framework.ops": dict.fromkeys(
    ["", "_gradient_registry", "convert_to_tensor", "raise_from_not_ok_status"],
    "",
  ),
  "ops.parallel_for.pfor": dict.fromkeys(
    [
      "",
      "_create_op",
      "_fallback_converter",
      "_pfor_converter_registry",
      "wrap",
    ],
    "",
  ),
  "pywrap_tfe": {"": "", "TFE_Py_FastPathExecute": ""},
  "util.dispatch": dict.fromkeys(
    [
      *("", "OpDispatcher", "TYPE_BASED_DISPATCH_ATTR", "dispatch"),
      *("add_fallback_dispatch_list", "add_type_based_api_dispatcher"),
    ],
    "dispatch",
  ),
  "util.tf_export": {"": "", "tf_export": ""},
}
_copies = itertools.count()


class Masked(tf.experimental.ExtensionType):
  values: tf.Tensor


def without(module, **replaced):
  """Returns a view of a module in which names are replaced, or gone if None.

  TensorFlow's own code keeps the real module, as it would after renaming them.
  """
  real, view = importlib.import_module(module), types.ModuleType(module)
  members = vars(real) | replaced
  vars(view).update(
    {k: x for k, x in members.items() if k not in replaced or x}
  )
  return view


@contextlib.contextmanager
def in_place_of(module, view):
  real, sys.modules[module] = importlib.import_module(module), view
  try:
    yield
  finally:
    sys.modules[module] = real


def load():
  """Loads the library as a wheel does, by a new copy of the runtime."""
  spec = importlib.machinery.ModuleSpec(name := f"copy{next(_copies)}", None)
  spec.submodule_search_locations = list(_runtime.__path__)
  sys.modules[name] = importlib.util.module_from_spec(spec)
  wrappers = importlib.import_module(f"{name}.opdef.wrappers")
  host = importlib.import_module(f"{name}.hosts.tensorflow_host")
  ops = wrappers.load_unchecked(PATH, f"{name}.ops")
  host.serve(ctypes.CDLL(PATH), ops, adapters.own)
  return ops, host


def gradient(function):
  with tf.GradientTape() as tape:
    tape.watch(X)
    y = function(X)
  return tape.gradient(y, X)


def dispatched(function):
  register = tf.experimental.dispatch_for_api(function, {"x": Masked})
  target = register(lambda x, k=1.0: x.values)
  result = function(Masked(X))
  tf.experimental.unregister_dispatch_for(target)
  return result


def traced(function):
  return tf.function(function, autograph=False)(X)


# What each does, and the result.
FEATURES = {
  "call": (lambda ops: ops.cube(X, k=2.0), [2, 16]),
  "python_list": (lambda ops: ops.cube([1.0, 2.0]), [1, 8]),
  "graph": (lambda ops: traced(ops.cube), [1, 8]),
  "gradient": (lambda ops: gradient(ops.cube), [3, 12]),
  "vectorized": (
    lambda ops: tf.vectorized_map(lambda x: ops.cube(x), X),
    [1, 8],
  ),
  "dispatch": (lambda ops: dispatched(ops.cube), [1, 2]),
}


class PrivateNamesTest(tf.test.TestCase, parameterized.TestCase):
  def setUp(self):
    super().setUp()
    self.enter_context(tf.device("CPU:0"))
    # These undo what each copy of the runtime registers.
    self.enter_context(mock.patch.dict(framework._gradient_registry._registry))
    self.enter_context(mock.patch.dict(forwardprop._SPECIAL_CASES))
    self.enter_context(mock.patch.dict(pfor._pfor_converter_registry))

  def load_without(self, module, **replaced):
    module = f"tensorflow.python.{module}"
    view = None if "" in replaced else without(module, **replaced)
    with in_place_of(module, view):
      return load()

  @parameterized.parameters(
    (module, name, failing.split())
    for module, names in NEEDED_BY.items()
    for name, failing in names.items()
  )
  def test_only_the_features_that_need_a_name_fail(self, module, name, failing):
    ops, _ = self.load_without(module, **{name: None})
    for feature, (use, expected) in FEATURES.items():
      if feature in failing:
        with self.assertRaisesRegex(NotImplementedError, f"{module}.{name}"):
          use(ops)
      else:
        self.assertAllClose(use(ops), expected, msg=feature)
    with self.assertRaisesRegex(tf.errors.InvalidArgumentError, "width"):
      ops.windows(X[None], width=0)

  def test_a_call_works_if_the_context_has_other_attributes(self):
    ops, _ = self.load_without("eager.context", _context=object())
    self.assertAllClose(ops.cube(X), [1, 8])

  @parameterized.parameters("", "_SPECIAL_CASES")
  def test_forward_mode_still_refuses_an_incomplete_gradient(self, name):
    ops, _ = self.load_without("eager.forwardprop", **{name: None})
    self.assertAllClose(gradient(lambda x: ops.windows(x[None])), [1, 1])
    with tf.autodiff.ForwardAccumulator(X, tf.ones_like(X)) as mode:
      self.assertAllClose(mode.jvp(ops.cube(X)), [3, 12])
      with self.assertRaisesRegex(LookupError, "WindowsGrad has no gradient"):
        ops.windows(X[None])

  def test_a_gradient_that_cannot_be_replaced_is_not_kept_in_silence(self):
    framework._gradient_registry._registry.pop("Cube", None)  # Another test's.
    ops, host = self.load_without("framework.ops", _gradient_registry=object())
    self.assertAllClose(gradient(ops.cube), [3, 12])
    host.serve(
      code := ctypes.CDLL(PATH), ops, adapters.own
    )  # Nothing has changed.
    with self.assertRaisesRegex(NotImplementedError, "_gradient_registry._reg"):
      host.serve(code, ops, adapters.own, {"Windows": "Cube", "Cube": "Unused"})

  def test_the_log_says_why_vectorized_map_runs_a_loop(self):
    with self.assertLogs(tf.get_logger(), "WARNING") as logs:
      self.load_without("ops.parallel_for.pfor", _pfor_converter_registry=None)
    self.assertRegex(logs.output[0], "loop.*pfor._pfor_converter_registry")


if __name__ == "__main__":
  tf.test.main()
