"""`opkit diff`, on files. compatibility_test has each kind of change."""

import json
import pathlib
import shutil
import zipfile

import tensorflow as tf
from absl.testing import parameterized

from tests import support


class DiffTest(tf.test.TestCase, parameterized.TestCase):
  def setUp(self):
    super().setUp()
    self.folder = pathlib.Path(self.create_tempdir())
    for name in ["whole", "op", "kernel", "double_kernel", "statics_1"]:
      shutil.copy(
        support.built(f"python/tests/testdata/{name}.so"), self.folder
      )

  def diff(self, arguments, status):
    return support.opkit(
      "diff", *arguments.split(), folder=self.folder, status=status
    )

  def wheel(self, name, *files):
    with zipfile.ZipFile(self.folder / name, "w") as wheel:
      for file in files:
        wheel.write(self.folder / file, f"package/{file}")

  def test_libraries(self):
    self.assertIn("NEW runs", self.diff("whole.so op.so kernel.so", 0))
    self.assertIn(
      "BREAKS   Number: the CPU kernel with T=float32 is gone",
      self.diff("whole.so op.so double_kernel.so", 1),
    )
    self.assertEqual(
      json.loads(self.diff("whole.so statics_1.so --json", 1)),
      [{"op": "Number", "text": "the op is gone", "breaks": True}],
    )

  def test_wheels_with_and_without_records(self):
    whole = (self.folder / "whole.so").read_bytes()
    (self.folder / "bare.so").write_bytes(
      whole.replace(b".tf_opkit\0", b".stranger\0")
    )
    self.wheel("old.whl", "bare.so", "statics_1.so")
    self.wheel("new.whl", "whole.so")
    self.diff("new.whl old.whl", 0)
    self.assertIn("Statics1: the op is gone", self.diff("old.whl new.whl", 1))

  def test_a_saved_model_and_a_graph(self):
    support.in_new_process(
      """
      import os, tf_opkit
      os.chdir(folder)
      number = tf_opkit.load_library("whole.so").number
      model = tf.Module()
      model.f = tf.function(lambda: number(), input_signature=[])
      tf.saved_model.save(model, "model")
      tf.saved_model.save(tf.Module(), "plain")
      tf.io.write_graph(model.f.get_concrete_function().graph, ".", "graph.pbtxt")
      """,
      folder=self.folder,
    )
    self.diff("model whole.so", 0)
    self.diff("model/saved_model.pb op.so kernel.so", 0)
    self.assertIn(
      "no kernel with T=float32", self.diff("model op.so double_kernel.so", 1)
    )
    self.assertIn("Number: the op is gone", self.diff("model statics_1.so", 1))
    self.assertIn("uses no custom op", self.diff("plain whole.so", 2))
    self.assertIn(
      "does not say how it was defined", self.diff("graph.pbtxt whole.so", 2)
    )

  @parameterized.parameters(
    ("text.so whole.so", "not an ELF"),
    ("text.whl whole.so", "not an op library or a wheel"),
    ("text.pb whole.so", "not an op library, a SavedModel"),
    ("model.keras whole.so", "model.export"),
    ("whole.so .", "not an op library or a wheel"),
    ("whole.so absent.so", "does not exist"),
  )
  def test_what_cannot_be_compared_is_no_verdict(self, arguments, message):
    for name in ["text.so", "text.whl", "text.pb"]:
      (self.folder / name).write_text("text")
    self.wheel("model.keras", "text.pb")
    self.assertIn(message, self.diff(arguments, 2))


if __name__ == "__main__":
  tf.test.main()
