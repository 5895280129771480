"""`record_samples`, and its option of pytest's."""

import pathlib
import runpy

import tensorflow as tf
from absl.testing import absltest

import tf_opkit
from tests import support
from tf_opkit import testing
from tf_opkit._check.fuzz import launch
from tf_opkit._check.fuzz.request import Request


class RecordingTest(absltest.TestCase):
  def setUp(self):
    super().setUp()
    self.library = support.built("python/tests/testdata/planted.so")
    self.file = pathlib.Path(self.create_tempdir(), "samples.py")

  def recorded(self):
    return {
      op: [call["x"].tolist() for call in found]
      for op, found in runpy.run_path(str(self.file))["SAMPLES"].items()
    }

  def test_records_eager_calls_and_those_of_functions(self):
    ops = tf_opkit.load_library(self.library)
    twice = tf.function(lambda x: ops.sound_twice(x + 1))
    with testing.record_samples(self.file):
      ops.needs_sample([12345.0])
      self.assertEqual(twice(tf.constant([1.0])), 4)
    twice(tf.constant([5.0]))
    self.assertEqual(
      self.recorded(), {"NeedsSample": [[12345]], "SoundTwice": [[2]]}
    )
    request = Request(
      str(self.library), ["NeedsSample"], samples=str(self.file)
    )
    self.assertEqual(launch.run(request).ops[0].status, "passed")

  def test_a_function_that_it_watched_is_saved_without_it(self):
    ops, model = tf_opkit.load_library(self.library), tf.Module()
    model.v = tf.Variable([1.0])
    model.f = tf.function(lambda: ops.sound_twice(model.v.assign_add([1.0])))
    with testing.record_samples(self.file):
      self.assertEqual(model.f(), 4)
      tf.saved_model.save(model, path := self.file.with_name("model"))
    support.in_new_process(
      "tf.load_op_library(library); model = tf.saved_model.load(path); assert model.f() == 6",
      library=self.library,
      path=path,
    )

  def test_a_missing_folder_is_refused_at_once(self):
    with self.assertRaisesRegex(FileNotFoundError, "folder that exists"):
      testing.record_samples(self.file / "a.py").__enter__()

  def test_the_option_of_pytest(self):
    self.file.with_name("a_test.py").write_text(
      f"import tf_opkit\ndef test(): tf_opkit.load_library({str(self.library)!r}).sound_sum([3.0])"
    )
    support.in_new_process(
      """
      import os, pytest
      os.chdir(folder)
      os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
      options = "-p tf_opkit.pytest_plugin -c /dev/null -p no:cacheprovider a_test.py"
      assert not pytest.main([*options.split(), "--opkit-record-samples=samples.py"])
      """,
      folder=self.file.parent,
    )
    self.assertEqual(self.recorded(), {"SoundSum": [[3]]})


if __name__ == "__main__":
  absltest.main()
