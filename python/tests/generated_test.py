import tensorflow as tf

from tests import generated, support


class GeneratedTest(tf.test.TestCase):
  def test_saved_graphs_still_open(self):
    self.assertNotEmpty(generated.released_ops())
    self.assertEqual(generated.broken_ops(), [])

  def test_committed_files_are_current(self):
    stale = [
      path
      for path, text in generated.files().items()
      if (support.ROOT / path).read_text() != text
    ]
    self.assertEmpty(stale, "Run: tools/bazel run //python/tests:generated")


if __name__ == "__main__":
  tf.test.main()
