"""The timer, the reader of machine code, and the translation of references."""

import dataclasses
import importlib.util
import itertools
import random

import numpy as np
import tensorflow as tf
from absl.testing import parameterized

from tf_opkit._bench import from_graph, from_numpy, hosts, report, timing
from tf_opkit._bench.formula import UntranslatableError, leaves
from tf_opkit._bench.loops import machine_code

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=[5, 6]).astype(np.float32)
W = RANDOM.uniform(1, 2, 6).astype(np.float32)
IDS = np.int32([[4, 0], [1, 1]])


def in_place(x, w, ids):
  e = np.exp(x - x.max(-1, keepdims=True))
  e /= e.sum(axis=-1, keepdims=True)
  return e


WITH_NUMPY = [
  in_place,
  lambda x, w, ids: x * (1 + np.tanh(np.sqrt(2 / np.pi) * x**3)) / 2,
  lambda x, w, ids: np.where(x > 0, x, 0.1) + x * (x < w) + np.clip(x, -1, 0.5),
  lambda x, w, ids: (x - x.mean()) / np.std(x, axis=(0,)) - np.linalg.norm(w),
  lambda x, w, ids: (x[ids].sum(1), np.take(x, ids, axis=-1), x.T @ x),
  lambda x, w, ids: np.concatenate(np.split(x, 2, -1)[::-1], 1)[1:, None, ::2],
  lambda x, w, ids: np.stack([x, 2**x]).reshape(-1, 3).cumsum(0),
  lambda x, w, ids: np.einsum("ij,j", x, w) + np.logaddexp(0, x[:, 0]),
  lambda x, w, ids: np.maximum(x, np.zeros_like(x)) * ids[0, 0].astype("f"),
]
WITH_TENSORFLOW = [
  lambda x, w, ids: tf.nn.gelu(x) + tf.nn.silu(x) + tf.nn.leaky_relu(x, 0.1),
  lambda x, w, ids: (tf.nn.softmax(x), tf.nn.l2_normalize(x, -1), x**3 * w),
  lambda x, w, ids: tf.nn.moments(tf.where(x > 0, x, 0.5), [0]),
  lambda x, w, ids: tf.concat(tf.split(x, 2, -1)[::-1], 0)[1:, None, ..., 2],
  lambda x, w, ids: (
    tf.gather(tf.transpose(x), ids) * tf.cast(ids[0, 0], "float")
  ),
  lambda x, w, ids: tf.reshape(tf.cumsum(x, 1), [tf.shape(x)[1], -1]) @ x,
]


class TranslationTest(tf.test.TestCase, parameterized.TestCase):
  @parameterized.parameters(*hosts.HOSTS)
  def test_a_formula_gives_what_its_function_does(self, name):
    if not importlib.util.find_spec(name):
      self.skipTest(f"this Python lacks {name}")
    host, arrays = hosts.HOSTS[name](), [X, W, IDS]
    tensors = list(map(tf.constant, arrays))
    for index, function in enumerate(WITH_NUMPY + WITH_TENSORFLOW):
      if function in WITH_NUMPY:
        formula, wanted = (
          from_numpy.formula_of(function, arrays),
          function(*arrays),
        )
      else:
        graph = from_graph.traced(lambda xs, f=function: f(*xs), tensors)
        formula, wanted = from_graph.formula_of(graph), function(*tensors)
      with host.on_cpu(is_wide=True):
        found = host.function(formula)(*map(host.tensor, arrays))
      for a, b in zip(map(host.array, found), leaves(wanted), strict=True):
        self.assertEqual(a.dtype, np.float32, index)
        self.assertAllClose(a, b, 1e-5, 1e-5, msg=index)

  @parameterized.parameters(
    (np.sort, "uses NumPy's sort"),
    (lambda x: x[x > 0], "a mask"),
    (lambda x: np.asarray(x) + 1, "np.asarray"),
    (lambda x: x if x[0, 0] > 0 else -x, "reads an element"),
    (lambda x: x.sum(dtype=float), "sum with those arguments"),
    (lambda x: sum(x for _ in range(1000)), "more than 300 steps"),
  )
  def test_says_what_cannot_be_translated(self, function, words):
    with self.assertRaisesRegex(UntranslatableError, words):
      from_numpy.formula_of(function, [X])

  @parameterized.parameters("graph", "XLA")
  def test_a_compiled_call_depends_on_its_inputs(self, mode):
    host = hosts.HOSTS["tensorflow"]()
    backward = host.converted(hosts.Backward([0], {0: W}))
    work = host.work(tf.sin, mode, [host.tensor(W)], backward)
    found = work.func(tf.constant(X[0]), tf.constant(X[1]))
    self.assertAllClose(leaves(found), [np.sin(X[0]), np.cos(X[0]) * X[1]])


class TimingTest(tf.test.TestCase):
  def test_the_interval_holds_the_true_ratio_19_times_in_20(self):
    noise = random.Random(0)

    def times(scale):
      return [scale * noise.paretovariate(1) for _ in range(25)]

    found = [timing.ratio(times(3), times(1)) for _ in range(1000)]
    self.assertBetween(sum(x.low <= 3 <= x.high for x in found), 935, 980)

  def test_full_confidence_gives_the_range(self):
    self.assertEqual(timing.ratio(range(1, 22), [1] * 21, 1), (11, 1, 21))

  def test_drift_and_interruptions_leave_a_ratio_alone(self):
    noise, now = random.Random(0), [0.0]

    def work(seconds):
      now[0] += seconds * (1 + now[0]) + 0.004 * (noise.random() < 0.1)

    works = [lambda: work(2e-5), lambda: work(1e-5)]
    times = timing.for_seconds(works, 60, lambda: now[0])
    self.assertNear(timing.ratio(*times).median, 2, 0.01)

  def test_each_rival_goes_first_equally_often(self):
    clock = itertools.count()
    a, b = timing.in_turns([clock.__next__] * 2, 10)
    self.assertEqual(sum(x < y for x, y in zip(a, b, strict=True)), 5)


class VerdictTest(parameterized.TestCase):
  @parameterized.parameters(
    ([(0.5, 0.4, 0.6)], "is faster. It takes 0.50 times"),
    ([(9, 3, 20), (1, 0.99, 1.01)], "slower in 1 of 2 .* 1.00 to 9.00 times"),
    ([(0.5, 0.4, 0.6), (2, 1.9, 2.1)], "faster in 1 and slower in 1 of 2"),
    ([(1.03, 1.02, 1.04)], "neither"),
    ([(70, 1.2, 150)], "vary too much"),
  )
  def test_claims_only_what_the_intervals_show(self, ratios, words):
    row = report.Row(0, "", "", "", "", 1, 1, 1)
    rows = [dataclasses.replace(row, ratio=timing.Ratio(*x)) for x in ratios]
    self.assertRegex(report.Report(fastest=rows).verdict, words)


def loop_in(text, start):
  """Reads instructions that have semicolons between them. Each is one byte long."""
  lines = (f" {i:x}:\t{x.strip()}\n" for i, x in enumerate(text.split(";")))
  return machine_code.Graph("".join(lines)).loop_at(start)


class MachineCodeTest(parameterized.TestCase):
  @parameterized.parameters(
    ("movss (%rax),%xmm1; addss %xmm1,%xmm0; jne 1 <f>", True, "addss"),
    ("movss (%rax),%xmm0; addss %xmm1,%xmm0; jne 1 <f>", True, None),
    ("vmulss %xmm2,%xmm0,%xmm0; vaddss (%rax),%xmm0,%xmm0; jne 1 <f>", True, None),
    ("vmaxss (%rax,%rbx,4),%xmm0,%xmm3; vmovaps %xmm3,%xmm0; jne 1 <f>", True, "vmaxss"),
    ("call 99 <expf@plt>; addss 0xc(%rsp),%xmm0; movss %xmm0,0xc(%rsp); jne 1 <f>", True, "addss"),
    ("vaddps (%rax),%zmm0,%zmm0; jne 1 <f>", False, None),
    ("ldr s1, [x0, x2, lsl #2]; fadd s0, s0, s1; b.ne 1 <f>  // b.any", True, "fadd"),
    ("ldr s0, [x0], #4; fadd s0, s0, s1; str s0, [x1], #4; cbnz x3, 1 <f>", True, None),
    ("ldr q1, [x0], #16; fmul v1.4s, v1.4s, v2.4s; b.ne 1 <f>", False, None),
  )  # fmt: skip
  def test_judges_a_loop(self, body, is_scalar, reduction):
    loop = loop_in(f"push %rbx; {body}; ret", 1)
    self.assertEqual(loop.is_scalar, is_scalar)
    self.assertEqual(loop.reduction and loop.reduction.name, reduction)

  def test_tells_an_outer_loop_from_an_inner_one(self):
    text = "push %rbx; je 4 <f>; inc %rax; jne 2 <f>; inc %rbx; jne 1 <f>; ret"
    found = [loop_in(text, start) for start in (0, 2, 4)]
    self.assertEqual(
      [x and (len(x.body), x.is_innermost) for x in found],
      [None, (2, True), (5, False)],
    )


if __name__ == "__main__":
  tf.test.main()
