"""The search's changes of a call, with no op running."""

import itertools

import numpy as np
import tensorflow as tf
from absl.testing import absltest, parameterized

from tf_opkit._check.fuzz.inputs import (
  calls,
  generate,
  knobs,
  mutate,
  signature,
  solve,
)


def maker_of(name):
  op = signature.Signature(name)
  ranks = {arg.name: generate.RANKS for arg in op.inputs}
  return op, generate.Generator(op, ranks, {}, np.random.default_rng(0))


class SearchTest(parameterized.TestCase):
  @parameterized.parameters(
    "Cast", "ConcatV2", "Conv2D", "Split", "Substr", "Dequantize", "EnsureShape"
  )
  def test_any_change_is_a_small_call_that_can_be_written_down(self, name):
    op, maker = maker_of(name)
    mutator = mutate.Mutator(maker, [b"word"])
    seen = [
      solve.Comparison(1, 8, 3, 2**62),
      solve.Comparison(2, 1, 97, 200),
      solve.Comparison(3, 0, 1.0, -1e300),
      solve.Comparison(0, 1, b"a", b"*("),
    ]
    for typing in maker.typings[:: 1 + len(maker.typings) // 12]:
      call = maker.irregular(typing)
      for _ in range(20):
        call = mutator.mutated(call, maker.irregular(typing), [513, -7, 2**33])
      for changed in itertools.chain(
        [call],
        solve.for_comparisons(op, call, seen),
        solve.for_refusal(op, call, "wanted 'SAME' and -1, 2 or 70000"),
      ):
        for array in calls.arrays(changed or {}):
          self.assertLessEqual(array.size, 50_000)
      again = eval(calls.source(call), {"np": np, "tf": tf})
      self.assertEqual(calls.source(again), calls.source(call))

  def test_solves_for_a_size_that_is_a_factor(self):
    op, _ = maker_of("Relu")
    call = {"features": np.zeros([2, 3], np.float32)}
    changes = solve.for_comparisons(op, call, [solve.Comparison(1, 8, 6, 22)])
    shapes = [knobs.slots(x)["features", 0].shape for x in changes if x]
    self.assertIn((2, 11), shapes)

  def test_solves_for_the_sum_and_the_length_of_a_list_attr(self):
    op, _ = maker_of("Squeeze")
    call = {"input": np.zeros([], np.float32), "squeeze_dims": [1, 3]}
    for sides, wanted in {(4, 9): [5, 4], (2, 4): [1, 1, 1, 1]}.items():
      changes = solve.for_comparisons(
        op, call, [solve.Comparison(1, 8, *sides)]
      )
      self.assertIn(wanted, [x["squeeze_dims"] for x in changes if x])

  def test_no_address_becomes_an_input(self):
    op, _ = maker_of("Squeeze")
    call = {"input": np.zeros([], np.float32), "squeeze_dims": [3]}
    seen = [solve.Comparison(1, 8, 3, id(call) | 2**46)]
    self.assertEmpty(list(solve.for_comparisons(op, call, seen)))


if __name__ == "__main__":
  absltest.main()
