"""Each host tells a kernel whether the user has asked for results that repeat."""

import functools
import importlib.util
import os

from absl.testing import absltest, parameterized

import tf_opkit
from tests import support
from tests.portable import library

os.environ["OPKIT_CACHE"] = support.CACHE

SOURCE = """
#include "opkit/op.h"

struct Asked { bool needs_determinism; };
template <>
struct opkit::internal::Binding<Asked> {
  static constexpr Parameter kParameter = {kContextRole};
  static Asked Make(Call& call, int) { return {!!call.host->needs_determinism(call.host)}; }
};

void Ask(Asked asked, opkit::Input<float>, opkit::Output<float> y) {
  y[0] = asked.needs_determinism;
}
OPKIT_OP("Ask").Input("x: float").Output("y: float").Shape(opkit::SameAsInput).Kernels(Ask);
"""

TENSORFLOW = """
import sys, tensorflow as tf, tf_opkit
ask = tf_opkit.load_library(sys.argv[1]).ask
for _ in range(2):
  for run in ask, tf.function(ask, jit_compile=True):
    print(int(run(tf.constant(0.0))))
  tf.config.experimental.enable_op_determinism()
"""

TORCH = """
import sys, torch, tf_opkit.torch
ask = tf_opkit.torch.load_library(sys.argv[1]).ask
for mode in False, True, False:
  torch.use_deterministic_algorithms(mode)
  print(int(ask(torch.zeros(()))))
"""

JAX = """
import sys, tf_opkit.jax
print(int(tf_opkit.jax.load_library(sys.argv[1]).ask(0.0)))
"""


@functools.cache
def built():
  (source := library.folder() / "ask.cc").write_text(SOURCE)
  tf_opkit.build_library(source, file := source.with_suffix(".so"), cuda=False)
  return file


def answers(script, **env):
  return library.python("-c", script, built(), **env).split()


class DeterminismTest(parameterized.TestCase):
  def test_tensorflow_with_and_without_xla(self):
    self.assertEqual(answers(TENSORFLOW), ["0", "0", "1", "1"])

  @absltest.skipUnless(importlib.util.find_spec("torch"), "it lacks PyTorch")
  def test_pytorch(self):
    self.assertEqual(answers(TORCH), ["0", "1", "0"])

  @absltest.skipUnless(importlib.util.find_spec("jax"), "it lacks JAX")
  @parameterized.parameters(
    ("--xla_gpu_deterministic_ops --xla_gpu_deterministic_ops=false", "0"),
    ("--xla_gpu_exclude_nondeterministic_ops=true", "1"),
    ("FILE", "1"),
  )
  def test_jax(self, flags, answer):
    (file := library.folder() / "flags").write_text(
      "--xla_gpu_deterministic_ops"
    )
    flags = flags.replace("FILE", str(file))
    self.assertEqual(answers(JAX, XLA_FLAGS=flags), [answer])


if __name__ == "__main__":
  absltest.main()
