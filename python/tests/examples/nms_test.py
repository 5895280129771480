"""Non-maximum suppression, against NumPy."""

import numpy as np
import tensorflow as tf
from absl.testing import parameterized

from tests import calling
from tf_opkit import testing
from tf_opkit.examples import nms


def reference(boxes, scores, threshold=0.5):
  low = np.minimum(boxes[:, :2], boxes[:, 2:])
  high = np.maximum(boxes[:, :2], boxes[:, 2:])
  sides = np.minimum(high[:, None], high) - np.maximum(low[:, None], low)
  shared, areas = sides.clip(0).prod(2), (high - low).prod(1)
  with np.errstate(invalid="ignore"):
    overlap = shared / (areas[:, None] + areas - shared)
  kept = []
  for i in np.argsort(-scores, kind="stable"):
    if not np.isnan(scores[i]) and not (overlap[i, kept] > threshold).any():
      kept.append(i)
  return np.int32(kept)


def padded_reference(boxes, scores):
  kept = [
    [*reference(*x), *[-1] * 5][:5] for x in zip(boxes, scores, strict=True)
  ]
  return np.int32(kept).reshape(-1, 5)


def sample(seed, *shape):
  """Small whole numbers give ties, and boxes that are equal, empty or flipped."""
  random = np.random.default_rng(seed)
  scores = random.choice([*range(9), np.nan], shape)
  return np.float32(random.integers(0, 8, (*shape, 4))), np.float32(scores)


class NmsTest(tf.test.TestCase, parameterized.TestCase):
  def test_matches_numpy(self):
    for seed in range(200):
      arguments = *sample(seed, seed % 40), seed % 5 / 4
      found = nms.non_max_suppression(*arguments)
      self.assertAllEqual(found, reference(*arguments), f"seed {seed}")

  def test_matches_tensorflows_own(self):
    random = np.random.default_rng(0)
    boxes, scores = random.random((500, 4), "f"), random.random(500, "f")
    self.assertAllEqual(
      nms.non_max_suppression(boxes, scores),
      tf.image.non_max_suppression(boxes, scores, 500),
    )

  def test_every_way_of_running(self):
    samples = [sample(0, 9), sample(1, 0)]
    ran = testing.check_op(
      nms.non_max_suppression, samples, reference, gradients=False
    )
    self.assertNotIn("XLA", ran)
    ran = testing.check_op(
      lambda *x: nms.padded_non_max_suppression(*x, size=5),
      [sample(0, 3, 4), sample(1, 0, 2), sample(2, 2, 0), sample(3, 60, 50)],
      padded_reference,
      gradients=False,
    )
    self.assertIn("XLA", ran)

  @calling.needs_attrs_in_shape_rules
  def test_either_input_gives_a_graph_the_batch_size(self):
    padded = tf.function(lambda *x: nms.padded_non_max_suppression(*x, size=5))
    graph = padded.get_concrete_function(
      tf.TensorSpec([3, None, 4]), tf.TensorSpec(None)
    )
    self.assertEqual(graph.outputs[0].shape.rank, 2)
    self.assertEqual(graph.outputs[0].shape[0], 3)

  @parameterized.product(
    [
      {"boxes": (2, 3), "threshold": 0.5, "message": r"\[2, 3\] and \[2, 4\]"},
      {"boxes": (3, 4), "threshold": 0.5, "message": "must be equal"},
      {"boxes": (8,), "threshold": 0.5, "message": "boxes must have rank 2"},
      {"boxes": (2, 4), "threshold": 1.5, "message": "from 0 to 1, got 1.5"},
    ],
    mode=calling.MODES,
  )
  def test_refuses(self, boxes, threshold, message, mode):
    with self.assertRaisesRegex(tf.errors.InvalidArgumentError, message):
      calling.run(
        mode,
        lambda *x: nms.non_max_suppression(*x, threshold),
        np.ones(boxes, "f"),
        np.ones(2, "f"),
      )


if __name__ == "__main__":
  tf.test.main()
