"""Mixes reloads with calls from other threads, traces, XLA, iterators and saves."""

import json
import os

from absl.testing import absltest, parameterized

from tests import support

PORTABLE = """
#include "opkit/op.h"
void Mix(opkit::Input<float, 1> x, opkit::Output<float, 1> y, float k) {
  for (int64_t i = 0; i < y.size(); ++i) y[i] = FACTOR * x[i * STEP] + k;
}
OPKIT_OP("Mix").Input("x: float").Output("y: float").Attr("k: float = " MIX_DEFAULT)
    .Shape([](opkit::Shapes& s) { s.SetOutput(0, {s.Input(0)[0] / STEP}); })
    .Kernels(Mix);
"""
CLASSIC = """
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/shape_inference.h"
using namespace tensorflow;
struct Mix : KERNEL_BASE {
  explicit Mix(OpKernelConstruction* c) : KERNEL_BASE(c) { OP_REQUIRES_OK(c, c->GetAttr("k", &k)); }
  void Compute(OpKernelContext* c) override {
    Tensor y(DT_FLOAT, {c->input(0).NumElements() / STEP});
    for (int i = 0; i < y.NumElements(); ++i)
      y.flat<float>()(i) = FACTOR * c->input(0).flat<float>()(i * STEP) + k;
    c->set_output(0, y);
  }
  void ComputeAsync(OpKernelContext* c, AsyncOpKernel::DoneCallback done) { Compute(c), done(); }
  float k;
};
REGISTER_OP("Mix").Input("x: float").Output("y: float").Attr("k: float = " MIX_DEFAULT)
    .SetShapeFn([](shape_inference::InferenceContext* c) {
      shape_inference::DimensionHandle size;
      TF_RETURN_IF_ERROR(c->Divide(c->Dim(c->input(0), 0), STEP, false, &size));
      c->set_output(0, c->Vector(size));
      return absl::OkStatus();
    });
REGISTER_KERNEL_BUILDER(Name("Mix").Device("CPU"), Mix);
"""
# The second changes only the kernel, the third the shapes, and the last a default.
BUILDS = [
  {
    "FACTOR": 2,
    "STEP": 2,
    "MIX_DEFAULT": '"0"',
    "KERNEL_BASE": "AsyncOpKernel",
  },
  {"FACTOR": 3, "STEP": 2, "MIX_DEFAULT": '"0"', "KERNEL_BASE": "OpKernel"},
  {"FACTOR": 5, "STEP": 4, "MIX_DEFAULT": '"0"', "KERNEL_BASE": "OpKernel"},
  {
    "FACTOR": 7,
    "STEP": 2,
    "MIX_DEFAULT": '"1"',
    "KERNEL_BASE": "AsyncOpKernel",
  },
]

# Each of `makers` returns a caller. One in `lasting` must never need making again.
PREAMBLE = """
import json, random, tempfile, threading, tf_opkit
from concurrent import futures
load = lambda build: tf_opkit.load_inline(source, defines=builds[build])
function = lambda f, **options: tf.function(f, autograph=False, **options)
ops, x, spec = load(first), tf.range(8.0), tf.TensorSpec([8])

def mean(x):
  y = ops.mix(x)
  return tf.reduce_sum(y) / tf.cast(tf.size(y), tf.float32)
folded = lambda x: mean(tf.range(8.0)) + 0 * x[0]
inside = lambda f: function(lambda x: f(x) + 0)
of = lambda f: lambda: f(x)
items = lambda f: tf.data.Dataset.from_tensors(x).repeat().map(f)

def saved(f):
  model = tf.Module()
  model.f = f
  f(x)
  with tempfile.TemporaryDirectory() as path:
    tf.saved_model.save(model, path)
    return (lambda loaded: lambda: loaded.f(x))(tf.saved_model.load(path))

def captured():
  iterator = iter(items(mean).prefetch(4))
  return function(lambda: next(iterator)).get_concrete_function()

def captured_cache():
  data = items(mean).take(1).cache()
  return function(lambda: data.reduce(0.0, tf.add)).get_concrete_function()

traced = function(mean)
lasting = {
  "eager": lambda: of(mean),
  "traced": lambda: of(traced),
  "folded": lambda: of(function(folded)),
  "nested": lambda: of(inside(function(folded))),
  "branch": lambda: of(function(lambda x: tf.cond(x[1] > 0, lambda: folded(x), lambda: x[0]))),
  "in a shape": lambda: of(function(lambda x: tf.size(tf.fill([tf.cast(ops.mix(tf.range(8.0))[1], tf.int32)], x[0])))),
  "any size": lambda: of(function(mean, input_signature=[tf.TensorSpec([None])])),
}
makers = lasting | {
  "concrete": lambda: of(function(mean).get_concrete_function(spec)),
  "concrete, folded": lambda: of(inside(function(folded)).get_concrete_function(spec)),
  "saved": lambda: saved(traced),
  "saved concrete": lambda: saved(function(folded).get_concrete_function(spec)),
  "dataset": lambda: (lambda data: lambda: next(iter(data)))(items(folded)),
  "cache": lambda: (lambda data: lambda: list(data)[0])(items(mean).take(1).cache()),
  "iterator": lambda: iter(items(mean).prefetch(4)).get_next,
  "captured iterator": captured,
  "captured cache": captured_cache,
}
if "opkit/op.h" in source:
  lasting["XLA"] = makers["XLA"] = lambda: of(function(mean, jit_compile=True))
  lasting["XLA inside"] = makers["XLA inside"] = lambda: of(inside(function(folded, jit_compile=True)))
  makers["XLA, concrete"] = lambda: of(function(folded, jit_compile=True).get_concrete_function(spec))
"""
FRESH = (
  "print(json.dumps({name: float(make()()) for name, make in makers.items()}))"
)
MIX = """
def attempt(call, is_settled=lambda: True):
  try:
    return float(call())
  except tf.errors.OpError as error:
    assert " again" in error.message or not is_settled(), error
  except tf_opkit.OpLibraryError as error:
    assert "restart Python" in str(error), error
  except Exception:
    if is_settled():
      raise

# A call that overlaps a reload may give either build's result, or fail.
history, settled, done = [first], [0], threading.Event()
def keep_calling(name):
  call, count = makers[name](), 0
  while not done.wait(0.002):
    start = settled[0]
    is_settled = lambda: settled[0] == start == len(history) - 1
    found = attempt(call, is_settled)
    if is_settled():
      assert found in (None, fresh[history[start]][name]), (name, found, history)
      count += found is not None
  return count

rng, callers, refused = random.Random(seed), {}, set()
with futures.ThreadPoolExecutor() as pool:
  jobs = [pool.submit(keep_calling, name) for name in ("eager", "folded")]
  try:
    for build in [1, *(rng.randrange(len(builds)) for _ in range(3)), 3, 2, 0]:
      for name in rng.sample(sorted(makers), len(makers)):
        for is_new in name not in callers, True:
          found = attempt(lambda: (callers.update({name: makers[name]()} if is_new else {}), callers[name]())[1])
          if found is not None:
            assert found == fresh[history[-1]][name], (name, found, history)
            break
          assert name not in lasting, (name, history)
          refused.add(name)
        else:  # No other process could load it.
          assert name.startswith("saved") and history[-1] == 3, (name, history)
          callers.pop(name, None)
      history.append(build)
      load(build)
      settled[0] += 1
  finally:
    done.set()
assert all(job.result() for job in jobs)
assert refused == makers.keys() - lasting.keys(), refused
"""


class ReloadMixTest(parameterized.TestCase):
  @parameterized.named_parameters(("portable", PORTABLE), ("classic", CLASSIC))
  def test_each_call_is_a_fresh_processs_or_says_what_to_make_again(
    self, source
  ):
    def run(code, first, **variables):
      return support.in_new_process(
        PREAMBLE + code, source=source, builds=BUILDS, first=first, **variables
      )

    fresh = [json.loads(run(FRESH, build)) for build in range(len(BUILDS))]
    self.assertLen({results["eager"] for results in fresh}, len(BUILDS))
    for seed in range(int(os.environ.get("SEEDS", 1))):
      run(MIX, 0, fresh=fresh, seed=seed)


if __name__ == "__main__":
  absltest.main()
