import tensorflow as tf
from absl.testing import parameterized
from google.protobuf import text_format
from tensorflow.core.framework import op_def_pb2

from tests import generated, support

OLD = """
input_arg { name: "x" type_attr: "T" }
attr { name: "T" type: "type" allowed_values { list { type: [DT_FLOAT, DT_INT32] } } }
attr { name: "n" type: "int" default_value { i: 3 } has_minimum: true minimum: 2 }
"""


def breaks(old_text, new_text):
  old, new = (
    text_format.Parse(t, op_def_pb2.OpDef())
    for t in (OLD, OLD.replace(old_text, new_text, 1))
  )
  return generated.breaks(old, new)


class GeneratedTest(tf.test.TestCase, parameterized.TestCase):
  def test_saved_graphs_still_open(self):
    self.assertNotEmpty(generated.released_ops())
    self.assertEqual(generated.broken_ops(), {})

  def test_committed_files_are_current(self):
    stale = [
      path
      for path, text in generated.files().items()
      if (support.ROOT / path).read_text() != text
    ]
    self.assertEmpty(stale, "Run: tools/bazel run //python/tests:generated")

  @parameterized.parameters(
    ('"x"', '"y"'),
    (", DT_INT32", ""),
    ('"n"', '"m"'),
    ('"int"', '"float"'),
    ("i: 3", "i: 4"),
    ("minimum: 2", "minimum: 3"),
    ("\n", 'attr { name: "new" type: "int" }'),
    ("\n", 'output_arg { name: "y" type: DT_FLOAT }'),
    ("\n", "is_stateful: true "),
  )
  def test_a_breaking_change_is_seen(self, old, new):
    self.assertIsNotNone(breaks(old, new))

  @parameterized.parameters(
    ("DT_INT32", "DT_INT32, DT_HALF"),
    ("minimum: 2", "minimum: 1"),
    ("\n", 'attr { name: "new" type: "int" default_value { i: 0 } }'),
  )
  def test_a_compatible_change_passes(self, old, new):
    self.assertIsNone(breaks(old, new))


if __name__ == "__main__":
  tf.test.main()
