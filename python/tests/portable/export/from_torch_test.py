"""Exports from PyTorch to ONNX."""

import importlib.util
from unittest import mock

import numpy as np
from absl.testing import absltest

from tests.portable.export import exported
from tests.portable.export.exported import LARGER, X

if importlib.util.find_spec("torch"):
  import torch

  import tf_opkit.torch

ANY = [["rows", "columns"]]


def module_of(function):
  class Module(torch.nn.Module):
    def forward(self, x):
      return function(x)

  return Module()


class TorchTest(exported.TestCase):
  needs = ("torch", "onnxscript")

  def setUp(self):
    super().setUp()
    self.awkward, self.ops = map(tf_opkit.torch.load_library, exported.paths())

  def every_kind(self, x, shape=None):
    found = exported.every_kind(self.awkward, self.ops, x, shape or x.shape)
    return tuple(found[name] for name in sorted(found))

  def test_every_kind_of_attr_input_and_output(self):
    run = self.export(module_of(self.every_kind), X, shapes=ANY)
    self.assert_every_kind(run(x=LARGER), LARGER)

  def own_export(self, function, **options):
    model, example = module_of(function).eval(), (torch.tensor(X),)
    torch.onnx.export(model, example, self.file, verbose=False, **options)
    return self.runner()

  def test_pytorchs_own_function(self):
    sizes = [{0: "rows", 1: "columns"}]
    run = self.own_export(self.every_kind, dynamo=True, dynamic_shapes=sizes)
    self.assert_every_kind(run(LARGER), LARGER)

  def test_the_exporter_that_is_based_on_torchscript(self):
    # It cannot trace a list of strings.
    text = self.awkward.names(torch.tensor(X), ["", "c d"])
    self.enter_context(
      mock.patch.object(self.awkward, "names", lambda *_: text.clone())
    )
    options = {
      "dynamo": False,
      "input_names": ["x"],
      "dynamic_axes": {"x": {0: "rows", 1: "columns"}},
    }
    run = self.own_export(lambda x: self.every_kind(x, LARGER.shape), **options)
    self.assert_every_kind(run(LARGER), LARGER)
    with self.assertRaisesRegex(ValueError, "would fix the value of size"):
      self.own_export(self.every_kind, **options)

  def test_a_branch_and_a_size_that_depends_on_data(self):
    cube, shrink = self.ops.cube, self.awkward.shrink

    def model(x):
      y = torch.cond(x.sum() > 0, lambda x: -cube(x), lambda x: shrink(x), [x])
      return self.ops.positive(y.flatten()) + 1

    run = self.export(module_of(model), X[:1], shapes=[[None, 4]])
    self.assert_close(run(X)["output"], [9, 344])
    self.assert_close(run(-X)["output"], [2, 4.5])

  def test_weights_and_the_training_mode(self):
    layers = [
      torch.nn.Linear(4, 3),
      torch.nn.Dropout(),
      module_of(self.ops.cube),
    ]
    model = torch.nn.Sequential(*layers)
    layers[0].eval()
    found = self.export(model, torch.tensor(X))(X)["output"]
    self.assertEqual([x.training for x in layers], [False, True, True])
    self.assert_close(found, layers[0](torch.tensor(X)).detach().numpy() ** 3)

  def test_a_size_that_the_exporter_fixed_is_found(self):
    def model(x):
      rows = 2 if torch.compiler.is_exporting() else len(x)
      return self.ops.cube(x) * rows

    message = r"On x of shape \(4, 8\), output differs"
    self.assert_refused(RuntimeError, message, module_of(model), X, shapes=ANY)

  def test_16_bit_floats(self):
    x = X.astype(np.float16)
    run = self.export(module_of(lambda x: self.ops.cube(x + 1)), x)
    self.assert_close(run(x)["output"], (x + 1) ** 3)


if __name__ == "__main__":
  absltest.main()
