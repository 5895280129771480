import collections
import copy
import random

import tensorflow as tf
from absl.testing import parameterized
from google.protobuf import text_format
from tensorflow.core.framework import kernel_def_pb2, node_def_pb2, op_def_pb2

import tf_opkit
from tests import support
from tf_opkit._opdef import compatibility, contents
from tf_opkit._runtime.opdef import wire

TYPES = ["DT_FLOAT", "DT_DOUBLE", "DT_INT32"]


def random_attr(name, rng):
  """A valid attr, whose kind mostly follows from its name."""
  some = rng.sample(TYPES, rng.randint(1, 3))
  kind = {"T": "type", "U": "type", "N": "int", "L": "list(type)"}.get(name)
  kind = kind or rng.choice(["string", "string", "float", "int"])
  allowed = f"allowed_values {{ list {{ type: [{', '.join(some)}] }} }}"
  least = f"has_minimum: true minimum: {rng.randint(0, 1)}"
  words = rng.sample(["'a'", "'b'"], rng.randint(1, 2))
  default, optional = {
    "type": (f"type: {some[0]}", allowed),
    "list(type)": (f"list {{ type: [{', '.join(some)}] }}", allowed),
    "int": (f"i: {rng.randint(1, 2)}", least * (name != "N")),
    "float": (f"f: {rng.choice([0, 1.5])}", ""),
    "string": (
      f"s: {words[0]}",
      f"allowed_values {{ list {{ s: [{', '.join(words)}] }} }}",
    ),
  }[kind]
  parts = [f"default_value {{ {default} }}" * (rng.random() < 0.7)]
  parts += [optional * (rng.random() < 0.5), least * (name in "NL")]
  return f"name: '{name}' type: '{kind}' {' '.join(parts)}"


def random_type(rng):
  one = rng.choice(
    ["type: DT_FLOAT", "type: DT_INT32", "type_attr: 'T'", "type_attr: 'U'"]
  )
  kind = rng.choice(
    [one, one, one, f"{one} number_attr: 'N'", "type_list_attr: 'L'"]
  )
  return kind + " is_ref: true" * (rng.random() < 0.1)


def op_def(op, rng):
  """Makes an OpDef, adding the attrs that its inputs and outputs name."""
  args = [
    f"{side}_arg {{ name: '{name}' {kind} }}"
    for side in ("input", "output")
    for name, kind in op[side]
  ]
  for name in "TUNL":
    if f"'{name}'" in "".join(args) and name not in op["attrs"]:
      op["attrs"][name] = random_attr(name, rng)
  attrs = [f"attr {{ {text} }}" for text in op["attrs"].values()]
  return text_format.Parse(
    " ".join(["name: 'Op'", *args, *attrs]), op_def_pb2.OpDef()
  )


def change(op, rng, fresh_name):
  args = op[rng.choice(["input", "output"])]
  at = rng.randrange(len(args)) if args else None
  how = rng.choice(
    ["attr"] * 4 + ["drop attr", "add", "drop", "type", "type", "ref", "name"]
  )
  if how == "attr":
    name = rng.choice([*op["attrs"], "a", "b"])
    op["attrs"][name] = random_attr(name, rng)
  elif how == "drop attr" and op["attrs"]:
    del op["attrs"][rng.choice(list(op["attrs"]))]
  elif how == "add" or at is None:
    args.append([fresh_name, random_type(rng)])
  elif how == "drop":
    del args[at]
  elif how == "type":
    args[at][1] = random_type(rng)
  elif how == "ref":
    bare = args[at][1].removesuffix(" is_ref: true")
    args[at][1] = bare + " is_ref: true" * (bare == args[at][1])
  else:
    args[at][0] = fresh_name


OP = """
name: "Op"
input_arg { name: "x" type_attr: "T" } input_arg { name: "w" type_attr: "T" }
output_arg { name: "y" type_attr: "T" }
attr { name: "T" type: "type" allowed_values { list { type: [DT_FLOAT, DT_INT32] } } }
attr { name: "n" type: "int" default_value { i: 3 } has_minimum: true minimum: 2 }
"""


def kernel(device="CPU", label="", **types):
  made = kernel_def_pb2.KernelDef(op="Op", device_type=device, label=label)
  for name, allowed in types.items():
    values = made.constraint.add(name=name).allowed_values.list.type
    values.extend(tf.as_dtype(x).as_datatype_enum for x in allowed.split())
  return made


def library(op=OP, kernels=None):
  ops = text_format.Parse(f"op {{ {op} }}" if op else "", op_def_pb2.OpList())
  kernels = [kernel()] if kernels is None else kernels
  return [
    contents.Contents(
      ops.SerializeToString(), [x.SerializeToString() for x in kernels]
    )
  ]


def said(changes):
  return sorted({("" if x.breaks else "warning: ") + x.text for x in changes})


class CompatibilityTest(tf.test.TestCase, parameterized.TestCase):
  def test_agrees_with_tensorflow_on_random_changes(self):
    oracle = tf_opkit.load_library(
      support.built("python/tests/testdata/op_def_oracle.so")
    )
    verdicts = collections.Counter()
    for seed in range(3000):
      rng = random.Random(seed)
      op = {"attrs": {"a": random_attr("a", rng)}}
      for side in ("input", "output"):
        op[side] = [
          [f"{side}{i}", random_type(rng)] for i in range(rng.randint(0, 2))
        ]
      old = op_def(op, rng)
      op = copy.deepcopy(op)
      for i in range(rng.randint(1, 2)):
        change(op, rng, f"fresh{i}")
      new = op_def(op, rng)
      pair = [x.SerializeToString() for x in (old, new)]
      objection = oracle.verdict(before=pair[0], after=pair[1]).numpy()
      found = compatibility.of_op(*map(wire.Message, pair))
      breaks = any(x.breaks for x in found)
      # Inputs that change places pass there, and the test below has them.
      names = [[arg.name for arg in x.input_arg] for x in (old, new)]
      if all(
        names[0].index(x) == i for i, x in enumerate(names[1]) if x in names[0]
      ):
        self.assertEqual(
          breaks, bool(objection), (seed, old, new, found, objection)
        )
      verdicts[breaks] += old != new
    self.assertGreater(min(verdicts[True], verdicts[False]), 300)

  @parameterized.parameters(
    ("i: 3", "i: 4", ["the default of n was 3, and is 4"]),
    ("default_value { i: 3 }", "", ["the default of n was 3, and is gone"]),
    (", DT_INT32", "", ["the attr T no longer allows int32"]),
    ("minimum: 2", "minimum: 3", ["the minimum of n rose to 3"]),
    ('"n"', '"m"', ["the attr n is gone"]),
    ('"Op"', '"Other"', ["the op is gone"]),
    ("\n", 'attr { name: "k" type: "int" }', ["the new attr k has no default"]),
    ("\n", "is_stateful: true ", ["warning: it is now stateful"]),
    (
      "\n",
      "deprecation { version: 9 }",
      ["it is now deprecated, so TensorFlow refuses graphs with it"],
    ),
    (
      '"x"',
      '"z"',
      ["warning: the inputs were (x: T, w: T), and are (z: T, w: T)"],
    ),
    (
      '"x" type_attr: "T" } input_arg { name: "w"',
      '"w" type_attr: "T" } input_arg { name: "x"',
      ["the inputs were (x: T, w: T), and are (w: T, x: T)"],
    ),
    ("DT_INT32", "DT_INT32, DT_HALF", []),
    ("\n", 'summary: "New docs."', []),
  )
  def test_a_change_is_named(self, old, new, expected):
    changed = library(OP.replace(old, new, 1))
    self.assertEqual(
      said(compatibility.of_libraries(library(), changed)), expected
    )

  @parameterized.parameters(
    ([kernel()], [kernel(T="float32"), kernel(T="int32")], []),
    ([kernel(T="float32 int32")], [kernel()], []),
    ([kernel("GPU")], [kernel("DEFAULT")], []),
    (
      [kernel()],
      [kernel(T="float32")],
      ["the CPU kernel with T=int32 is gone"],
    ),
    ([kernel(), kernel("GPU")], [kernel()], ["the GPU kernel is gone"]),
    ([kernel(label="a")], [kernel()], ["the CPU kernel labelled 'a' is gone"]),
  )
  def test_kernels(self, old, new, expected):
    found = compatibility.of_libraries(
      library(kernels=old), library(kernels=new)
    )
    self.assertEqual(said(found), expected)

  def test_a_new_type_attr_needs_a_kernel_for_its_default_alone(self):
    op = OP + 'attr { name: "U" type: "type" default_value { type: DT_BOOL } }'
    for types, count in [("bool", 0), ("int8", 1)]:
      found = compatibility.of_libraries(
        library(), library(op, [kernel(U=types)])
      )
      self.assertLen(found, count)

  @parameterized.parameters(
    ("", "i: 3", "i: 4", ["the default of n was 3, and is 4"]),
    ("i: 5", "i: 3", "i: 4", []),
    (
      "i: 5",
      "i: 3 } has_minimum: true minimum: 2",
      "i: 5 } has_minimum: true minimum: 5",
      [],
    ),
    ("i: 2", "minimum: 2", "minimum: 3", ["the minimum of n rose to 3"]),
    ("", ", DT_INT32", "", []),
    ("", "DT_FLOAT, ", "", ["the attr T no longer allows float32"]),
  )
  def test_a_model_minds_only_what_it_uses(self, n, old, new, expected):
    found = self.of_model(n, library(OP.replace(old, new, 1)))
    self.assertEqual(found, expected)

  def test_a_model_needs_a_kernel_for_its_types(self):
    self.assertEmpty(self.of_model("", library(kernels=[kernel(T="float32")])))
    self.assertEqual(
      self.of_model("", library(kernels=[kernel(T="int32")])),
      ["there is no kernel with T=float32"],
    )

  def of_model(self, n, new):
    text = 'op: "Op" attr { key: "T" value { type: DT_FLOAT } }'
    text += f'attr {{ key: "n" value {{ {n} }} }}' * bool(n)
    node = text_format.Parse(text, node_def_pb2.NodeDef()).SerializeToString()
    saved = text_format.Parse(OP, op_def_pb2.OpDef()).SerializeToString()
    return said(compatibility.of_model([saved], [node], new))


if __name__ == "__main__":
  tf.test.main()
