"""Holds the functions of ops to their OpDefs, and to TensorFlow's own."""

import ast
import ctypes
import inspect
import itertools
import pickle
import random
import struct
from unittest import mock

import numpy as np
import tensorflow as tf
from absl.testing import parameterized
from tensorflow.core.framework import attr_value_pb2, node_def_pb2, op_def_pb2
from tensorflow.python.framework import op_def_registry

from tf_opkit._binary import registry
from tf_opkit._opdef import stubs
from tf_opkit._runtime.opdef import signatures, wrappers

# Python's words, and the names that a generated function might use itself.
NAMES = """name op_type_name in lambda print exec len list tuple dict isinstance ctx
  tld e self result function pywrap_tfe k None True TypeError K""".split()  # noqa: SIM905
OPS = ["Lambda", "List", "Len", "True", "TypeError", "Exec", "Dict", "Str"]
DOCS = ['""" + str(1 / 0) + """', "'''", "\\", "\\N", "\0", "é\r", "{k}", "%s"]
STRINGS = [b"", "▁".encode(), b"\xff\0a", b"\"'\\n", b'"""', b"\n", b"a" * 300]
FLOATS = [0.9999999, 1e-45, 3.4028235e38, np.inf, -np.inf, -0.0, 7.038531e-26]


def item(kind, rng):
  """Returns a value as a caller gives it, and as a spec does."""
  if kind == "string":
    value = rng.choice(STRINGS)
    return value, "'" + "".join(f"\\{byte:03o}" for byte in value) + "'"
  if kind == "float":
    (any_bits,) = struct.unpack("f", struct.pack("I", rng.getrandbits(30)))
    value = float(np.float32(rng.choice([*FLOATS, any_bits, any_bits])))
    return value, repr(value)
  if kind == "int":
    value = rng.choice([0, -1, 2**31, 2**53 + 1, 2**63 - 1, -(2**63)])
    return value, str(value)
  if kind == "bool":
    value = rng.random() < 0.5
    return value, str(value).lower()
  if kind == "type":
    return rng.choice([(tf.half, "DT_HALF"), (tf.qint8, "DT_QINT8")])
  if kind == "tensor":
    text = "{ dtype: DT_FLOAT tensor_shape {} float_val: 0.9999999 }"
    return tf.make_tensor_proto(0.9999999), text
  value = rng.choice([None, [], [0], [2, None]])
  dims = [f"dim {{ size: {-1 if x is None else x} }}" for x in value or ()]
  return (
    value,
    f"{{ {'unknown_rank: true' if value is None else ' '.join(dims)} }}",
  )


def attr_value(kind, value):
  """Does without the code under test, and without TensorFlow's."""
  field, convert = {
    "string": ("s", bytes),
    "float": ("f", float),
    "int": ("i", int),
    "bool": ("b", bool),
    "type": ("type", lambda x: x.as_datatype_enum),
    "tensor": ("tensor", lambda x: x),
    "shape": ("shape", lambda x: tf.TensorShape(x).as_proto()),
  }[kind.removeprefix("list(").removesuffix(")")]
  if kind.startswith("list"):
    return attr_value_pb2.AttrValue(list={field: list(map(convert, value))})
  return attr_value_pb2.AttrValue(**{field: convert(value)})


def value_of(kind, rng):
  if not kind.startswith("list"):
    return item(kind, rng)
  items = [item(kind[5:-1], rng) for _ in range(rng.randint(0, 3))]
  return [x for x, _ in items], f"[{', '.join(x for _, x in items)}]"


class Spy:
  """Registers ops whose kernel gives its input back, and notes its node."""

  def __init__(self):
    self.api = api = ctypes.CDLL(registry.c_api()._name)
    for name in "NewStatus", "NewOpDefinitionBuilder", "NewKernelBuilder":
      getattr(api, f"TF_{name}").restype = registry.Pointer
    api.TF_OpKernelConstruction_GetNodeDef.restype = ctypes.POINTER(
      registry._Buffer
    )
    self.status, self.nodes, self.last = api.TF_NewStatus(), [None], None
    self.create = ctypes.CFUNCTYPE(ctypes.c_void_p, registry.Pointer)(
      self._create
    )
    self.compute = ctypes.CFUNCTYPE(None, ctypes.c_void_p, registry.Pointer)(
      self._compute
    )

  def _create(self, construction):
    found = self.api.TF_OpKernelConstruction_GetNodeDef(
      construction, self.status
    ).contents
    data = ctypes.string_at(found.data, found.length)
    self.nodes.append(node_def_pb2.NodeDef.FromString(data))
    return len(self.nodes) - 1

  def _compute(self, number, context):
    self.last, tensor = self.nodes[number], registry.Pointer()
    self.api.TF_GetInput(context, 0, ctypes.byref(tensor), self.status)
    for index in range(self.api.TF_NumOutputs(context)):
      self.api.TF_SetOutput(context, index, tensor, self.status)
    self.api.TF_DeleteTensor(tensor)

  def register(self, name, **specs):
    builder = self.api.TF_NewOpDefinitionBuilder(name.encode())
    for role, texts in specs.items():
      for text in texts:
        self.api[f"TF_OpDefinitionBuilderAdd{role}"](builder, text.encode())
    self.api.TF_OpDefinitionBuilderSetIsStateful(builder, True)
    self.api.TF_RegisterOpDefinition(builder, self.status)
    kernel = self.api.TF_NewKernelBuilder(
      name.encode(), b"CPU", self.create, self.compute, None
    )
    self.api.TF_RegisterKernelBuilder(name.encode(), kernel, self.status)
    return op_def_pb2.OpDef.FromString(
      op_def_registry.get(name).SerializeToString()
    )


SPY = Spy()


def module_of(*ops):
  op_list = op_def_pb2.OpList(op=ops).SerializeToString()
  return wrappers.module_of(op_list, f"ops_of_{ops[0].name}")


def odd_op(number):
  """Returns an OpDef, and each attr's kind and default."""
  rng = random.Random(number)
  args = rng.sample([x for x in NAMES if x.islower()], 3)
  names = rng.sample([x for x in NAMES if x not in args], 6)
  kinds = ["string", "float", "int", "bool", "type", "shape"]
  attrs, specs = {}, []
  for name in names:
    kind = rng.choice([*kinds, *(f"list({x})" for x in kinds), "tensor"])
    default, text = value_of(kind, rng)
    # Eager mode takes no tensor from any caller.
    has_default = kind == "tensor" or rng.random() < 0.7
    attrs[name] = kind, [default] if has_default else []
    specs.append(f"{name}: {kind}" + (f" = {text}" if has_default else ""))
  op = SPY.register(
    OPS[number] if number < len(OPS) else f"Odd>Op{number}",
    Input=[f"{args[0]}: float"],
    Output=[f"{name}: float" for name in args[1 : rng.randint(2, 3)]],
    Attr=specs,
  )
  op.summary, op.attr[0].description = ("x" + rng.choice(DOCS) for _ in "12")
  return op, attrs


def fast_path(is_there):
  return mock.patch.object(wrappers, "_HAS_FAST_PATH", is_there)


def same(first, second):
  return first.SerializeToString() == second.SerializeToString()


class WrappersTest(tf.test.TestCase, parameterized.TestCase):
  def test_a_kernel_gets_what_an_odd_op_def_and_its_caller_say(self):
    made = [odd_op(number) for number in range(80)]
    module, rng = module_of(*(op for op, _ in made)), random.Random(0)
    stub = stubs.generate(
      op_def_pb2.OpList(op=[op for op, _ in made]).SerializeToString()
    )
    declared = {
      x.name: x for x in ast.parse(stub).body if isinstance(x, ast.FunctionDef)
    }
    compile(stub, "stub", "exec")
    self.assertIn("_builtins.str | None", stub)
    ways = ["quick", "slow", "no fast path", "graph"]
    for (op, attrs), way in itertools.product(made, ways):
      function = getattr(module, name := signatures.function_name(op.name))
      self.assertIn(op.summary, function.__doc__)
      self.assertEqual(
        [x.arg for x in declared[name].args.args],
        [*inspect.signature(function).parameters],
      )
      given = {
        attr: value_of(kind, rng)[0]
        for attr, (kind, default) in attrs.items()
        if not default or (kind != "tensor" and rng.random() < 0.3)
      }
      # As for any op, None asks for the default.
      wanted = {
        k: x[0] for k, (_, x) in attrs.items() if x and given.get(k) is None
      }
      keywords = {signatures.identifier(k): x for k, x in given.items()}
      keywords[signatures.identifier(op.input_arg[0].name)] = (
        tf.constant([7.0]) if way in ("quick", "graph") else [7.0]
      )
      call = lambda: getattr(module, signatures.raw_name(op.name))(**keywords)  # noqa: B023, E731
      with self.subTest(f"{op.name} {way}"), fast_path(way != "no fast path"):
        result = (
          tf.function(call, autograph=False) if way == "graph" else call
        )()
        self.assertAllEqual(tf.nest.flatten(result), [[7]] * len(op.output_arg))
        for attr, value in (given | wanted).items():
          expected = attr_value(attrs[attr][0], value)
          self.assertTrue(
            same(SPY.last.attr[attr], expected), f"{SPY.last}{attr}: {expected}"
          )

  @parameterized.product(
    call=[
      ("AddN", {"inputs": [[1.0], np.float32([2])]}),
      ("AddV2", {"x": [1], "y": np.float64([2])}),
      ("Split", {"axis": 0, "value": [1.0, 2.0], "num_split": 2}),
      ("Split", {"axis": 0, "value": [1.0, 2.0], "num_split": 1}),
      ("IdentityN", {"input": [[1.0], "a"]}),
      ("TopKV2", {"input": [1.0, 3.0], "k": 1}),
      ("Range", {"start": 0, "limit": 3, "delta": 1}),
      ("DynamicStitch", {"indices": [[1], [0]], "data": [[1.0], [2.0]]}),
      ("DynamicStitch", {"indices": [[1], [0]], "data": [[1.0]]}),
      (
        "RaggedGather",
        {
          "params_nested_splits": [[0, 1]],
          "params_dense_values": [5.0],
          "indices": [0],
          "OUTPUT_RAGGED_RANK": 1,
        },
      ),
      ("DecodeCSV", {"records": ["1,a"], "record_defaults": [[0], [""]]}),
      ("Pack", {"values": tf.ones}),
      ("Squeeze", {"input": [[1.0]], "axis": 0}),
      ("Cast", {"x": [1.5], "DstT": "no such type"}),
      ("Assign", {"ref": [1.0], "value": [1.0]}),
    ],
    way=["eager", "no fast path", "graph"],
  )
  def test_does_as_tensorflows_own(self, call, way):
    self.enter_context(fast_path(way != "no fast path"))
    (op, keywords), in_graph = call, way == "graph"
    op_def = op_def_registry.get(op)
    theirs = getattr(tf.raw_ops, op)
    # TensorFlow renames a few parameters of its own ops.
    renamed = {
      "Split": {"axis": "split_dim"},
      "Squeeze": {"axis": "squeeze_dims"},
    }.get(op, {})
    ours = getattr(module_of(op_def), op)

    def outcome(function, keywords):
      call = lambda: function(**keywords)  # noqa: E731
      try:
        result = (tf.function(call, autograph=False) if in_graph else call)()
      except (TypeError, ValueError, RuntimeError, tf.errors.OpError) as error:
        return type(error)
      described = tf.nest.map_structure(
        lambda x: (x.dtype, str(x.numpy())), result
      )
      return repr(described)

    self.assertEqual(
      outcome(ours, {renamed.get(k, k): x for k, x in keywords.items()}),
      outcome(theirs, keywords),
    )

  @parameterized.parameters(False, True)
  def test_a_tape_sees_a_call_with_lists_and_attrs(self, in_graph):
    ops, x = module_of(op_def_registry.get("Pack")), tf.constant([1.0, 2.0])

    def slope():
      with tf.GradientTape() as tape:
        tape.watch(x)
        y = ops.pack([x, [3.0, 4.0]], axis=1) * [[1.0, 2.0], [3.0, 4.0]]
      return tape.gradient(y, x)

    self.assertAllEqual(tf.function(slope)() if in_graph else slope(), [1, 3])

  def test_says_that_a_tensor_is_a_graphs(self):
    leaked = tf.function(lambda: tf.ones([])).get_concrete_function().outputs[0]
    with self.assertRaisesRegex(TypeError, "out of scope"):
      module_of(op_def_registry.get("Neg")).neg(leaked)

  def test_takes_variables_and_arrays(self):
    add_n = module_of(op_def_registry.get("AddN")).add_n
    values = [tf.Variable([1.0]), tf.keras.Variable([2.0]), np.ones(1), [3]]
    self.assertAllEqual(add_n(values), [7])

  def test_takes_part_in_dispatch(self):
    class Masked(tf.experimental.ExtensionType):
      values: tf.Tensor

    neg = module_of(op_def_registry.get("Neg")).neg
    tf.experimental.dispatch_for_api(neg, {"x": Masked})(lambda x: "dispatched")
    self.assertEqual(neg(Masked([1.0])), "dispatched")

  def test_a_result_with_several_outputs_can_be_pickled(self):
    result = module_of(op_def_registry.get("Unique")).unique([5, 5])
    self.assertAllEqual(pickle.loads(pickle.dumps(result)).idx, [0, 0])

  def test_a_name_that_two_share_calls_neither(self):
    specs = {"Input": ["x: float"], "Output": ["y: float"]}
    ops = [SPY.register(name, **specs) for name in ("Twin>Op", "TwinOp")]
    ops.append(SPY.register("Unclear", Attr=["in: int", "in_: int"], **specs))
    module = module_of(*ops)
    with self.assertRaisesRegex(
      NameError, "Twin>Op and TwinOp would share .* twin_op"
    ):
      module.twin_op(1.0)
    with self.assertRaisesRegex(
      NameError, "in Unclear, in and in_ would share"
    ):
      module.unclear(1.0, 1, 2)
    for op in ops[:2]:
      getattr(module, signatures.raw_name(op.name))(x=1.0)
      self.assertEqual(SPY.last.op, op.name)


if __name__ == "__main__":
  tf.test.main()
