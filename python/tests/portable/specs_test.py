"""Holds our reader of spec strings to TensorFlow's."""

import collections
import ctypes
import os
import random

import tensorflow as tf
from absl.testing import absltest
from tensorflow.core.framework import op_def_pb2
from tensorflow.python.framework import op_def_registry

from tf_opkit._runtime.opdef import attrs, specs
from tf_opkit._toolchain import target

VALUES = {
  "int": ["0", "-3", "7", "9223372036854775807", "9223372036854775808", "010", "1.5"],
  "float": ["1", "-0.5", ".5", "1e-3", "2.", "1.5f", "inf", "-inf", "1e39", "-0.0", "x"],
  "bool": ["true", "False", "1", "yes"],
  "string": ["''", "'a'", '"b, c"', r"'\n\x41\101'", "'é'", "'}]'", "a", r"'\q'"],
  "type": ["DT_FLOAT", "DT_HALF", "DT_INT32", "DT_QINT8", "float"],
  "shape": ["{}", "{ dim { size: 2 } dim: { size: -1 } }", "{unknown_rank: true}", "[2]"],
}  # fmt: skip
FAMILIES = ["numbertype", "realnumbertype", "quantizedtype", "numerictype"]


def random_attr(rng):
  kind = text = rng.choice(list(VALUES))
  if kind == "type" and rng.random() < 0.7:
    words = [*attrs.ELEMENT_TYPES, *FAMILIES, "float", "half", "double"]
    some = ", ".join(rng.sample(words, rng.randint(1, 3)))
    text = rng.choice([f"{{{some}}}", f"{{ {some} }}", rng.choice(FAMILIES)])
  if kind == "string" and rng.random() < 0.5:
    text = f"{{{', '.join(rng.sample(VALUES[kind], 2))}}}"
  default = rng.choice(VALUES[kind])
  if rng.random() < 0.4:
    items = rng.choices(VALUES[kind], k=rng.randint(0, 2))
    text, default = f"list({text})", f"[{', '.join(items)}]"
  parts = ["k", ":", text]
  parts += [">=", str(rng.randint(-1, 2))] * (rng.random() < 0.2)
  parts += ["=", default] * (rng.random() < 0.7)
  spec = "".join(part + rng.choice(["", " "]) for part in parts)
  at = rng.randrange(len(spec))
  return spec[:at] + spec[at + 1 :] if rng.random() < 0.1 else spec


def register(name, inputs, attr_specs):
  """Returns TensorFlow's OpDef. One that it refuses ends the process."""
  api = ctypes.CDLL(target.TENSORFLOW_CC, os.RTLD_NOLOAD)
  api.TF_NewOpDefinitionBuilder.restype = api.TF_NewStatus.restype = (
    ctypes.c_void_p
  )
  builder = ctypes.c_void_p(api.TF_NewOpDefinitionBuilder(name.encode()))
  for spec in inputs:
    api.TF_OpDefinitionBuilderAddInput(builder, spec.encode())
  for spec in attr_specs:
    api.TF_OpDefinitionBuilderAddAttr(builder, spec.encode())
  api.TF_RegisterOpDefinition(builder, ctypes.c_void_p(api.TF_NewStatus()))
  return op_def_registry.get(name)


class SpecsTest(absltest.TestCase):
  def test_what_we_take_tensorflow_reads_alike(self):
    tf.constant(0)
    taken = collections.Counter()
    for seed in range(3000):
      rng, name = random.Random(seed), f"Specs>Seed{seed}"
      inputs = [f"x: {rng.choice(['T', 'N * T', 'N*half', 'Ts', 'int64'])}"]
      known = [
        "T: type",
        f"N: int{rng.choice(['', ' >= 0'])}",
        "Ts: list(type)",
      ]
      known.append(random_attr(rng))
      try:
        signature = specs.parse(name, inputs, [], known)
      except ValueError:
        taken[False] += 1
        continue
      taken[True] += 1
      ours = op_def_pb2.OpDef.FromString(signature.serialized("", False))
      self.assertEqual(ours, register(name, inputs, known), known)
    self.assertGreater(min(taken[True], taken[False]), 800)


if __name__ == "__main__":
  absltest.main()
