import ast
import inspect
import random

import tensorflow as tf
from tensorflow.core.framework import op_def_pb2
from tensorflow.python.framework import _pywrap_python_op_gen, op_def_registry

from tf_opkit._opdef import stubs


def functions(ops):
  tree = ast.parse(
    stubs.generate(op_def_pb2.OpList(op=ops).SerializeToString())
  )
  return [node for node in tree.body if isinstance(node, ast.FunctionDef)]


class StubsTest(tf.test.TestCase):
  def test_signatures_match_tensorflows_generator(self):
    names = [name for name in dir(tf.raw_ops) if name[0].isupper()]
    ops = [op_def_registry.get(n) for n in random.Random(0).sample(names, 300)]
    for name in [
      "V2>Op3D",
      "HTTPGet",
      "A>B>C",
      "Snake_Case",
    ]:
      ops.append(
        op_def_pb2.OpDef(name=name, input_arg=[{"name": "in", "type": 1}])
      )
    op_list, theirs = op_def_pb2.OpList(op=ops).SerializeToString(), {}
    exec(_pywrap_python_op_gen.GetPythonWrappers(op_list), theirs)
    for stub in functions(ops):
      if stub.name.endswith("_") and stub.name not in theirs:
        continue  # TensorFlow gives an op with the name of a keyword no function.
      real = inspect.signature(theirs[stub.name]).parameters.values()
      self.assertEqual([a.arg for a in stub.args.args], [p.name for p in real])
      self.assertLen(
        stub.args.defaults, sum(p.default is not p.empty for p in real)
      )

  def test_types(self):
    (stub,) = functions([op_def_registry.get("SplitV")])
    self.assertEqual(ast.unparse(stub.returns), "list[_tf.Tensor]")
    self.assertIn("num_split: int", ast.unparse(stub.args))

  def test_any_doc_stays_text(self):
    choose = random.Random(0)
    for _ in range(500):
      doc = "x" + "".join(
        choose.choices('"""\\\'\0\ré{}', k=choose.randint(0, 9))
      )
      (stub,) = functions([op_def_pb2.OpDef(name="A", summary=doc)])
      self.assertLen(stub.body, 1)
      self.assertEqual(ast.get_docstring(stub, clean=False), doc)


if __name__ == "__main__":
  tf.test.main()
