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
  def test_new_functions_compile_the_edit(self, after_an_op):
    support.in_new_process(
      """
      import contextlib, io, pathlib, tf_opkit
      def load(times):
        (helper := pathlib.Path(folder, "times.c")).write_text(f"int Times() {{ return {times}; }}")
        with contextlib.redirect_stderr(io.StringIO()) as said:
          ops = tf_opkit.load_inline(source, srcs=helper, tensorflow_cc=True, root="/")
        return ops, said.getvalue()
      if after_an_op:
        tf.ones([]) + 1
      ops, _ = load(2)
      call = lambda: tf.function(lambda x: ops.sum2(x), jit_compile=True)(tf.ones([]))
      assert call() == 2
      for times in 3, 2:
        assert "XLA has already compiled keep the old Sum2" in load(times)[1]
        assert call() == times
      """,
      source=SOURCE,
      folder=self.create_tempdir().full_path,
      after_an_op=after_an_op,
    )


if __name__ == "__main__":
  absltest.main()
