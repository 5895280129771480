"""Edits an op that has an XLA kernel."""

from absl.testing import absltest, parameterized

from tests import support

SOURCE = """
#include "tensorflow/compiler/tf2xla/xla_op_kernel.h"
#include "tensorflow/compiler/tf2xla/xla_op_registry.h"
using namespace tensorflow;
extern "C" int Times();
struct Sum : XlaOpKernel {
  using XlaOpKernel::XlaOpKernel;
  void Compile(XlaOpKernelContext* c) override {
    xla::XlaOp y = c->Input(0);
    for (int i = 1; i < Times(); ++i) y = y + c->Input(0);
    c->SetOutput(0, y);
  }
};
REGISTER_OP("Sum2").Input("x: float").Output("y: float");
REGISTER_XLA_OP(Name("Sum2"), Sum);
"""


class ReloadXlaTest(parameterized.TestCase):
  @parameterized.parameters(False, True)
  def test_traced_functions_compile_the_edit(self, after_an_op):
    support.in_new_process(
      """
      import pathlib, tf_opkit
      def load(times):
        (helper := pathlib.Path(folder, "times.c")).write_text(f"int Times() {{ return {times}; }}")
        return tf_opkit.load_inline(source, srcs=helper, tensorflow_cc=True, root="/")
      if after_an_op:
        tf.ones([]) + 1
      compiled = tf.function(load(2).sum2, jit_compile=True)
      outer = tf.function(lambda x: compiled(x), autograph=False)
      for times in 2, 3, 2:
        load(times)
        assert compiled(tf.ones([])) == outer(tf.ones([])) == times
      """,
      source=SOURCE,
      folder=self.create_tempdir().full_path,
      after_an_op=after_an_op,
    )


if __name__ == "__main__":
  absltest.main()
