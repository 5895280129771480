"""Sources in TensorFlow's old spellings build as they are, and after `opkit port`."""

import contextlib
import ctypes
import io
import os
import re
import shutil
import subprocess

import tensorflow as tf

import tf_opkit
from tests import support
from tests.build import project
from tf_opkit._toolchain import target

OLD = (support.ROOT / "python/tests/testdata/old_spellings.cc").read_text()
REMARK = "uses TensorFlow's old spellings"


class OldCodeTest(project.TestCase):
  def build(self, text, name="a", **options):
    """Returns what the build printed."""
    source = self.write(f"{name}.cc", text)
    with contextlib.redirect_stderr(io.StringIO()) as output:
      tf_opkit.build_library(source, self.folder / f"{name}.so", **options)
    return output.getvalue()

  def assert_works(self, library, name):
    op = getattr(tf.load_op_library(str(self.folder / library)), name)
    self.assertEqual(op(x=[4.0, 5.0], index=1), 5)
    with self.assertRaisesRegex(
      tf.errors.OutOfRangeError, "(There is no such element, nor any near)! \\1"
    ):
      op(x=[4.0], index=1)

  def test_builds_with_the_flags_of_its_time_and_says_so_once(self):
    # Only the precompiled header includes this macro's header.
    text = OLD + "\n#ifndef TF_CALL_float\n#error\n#endif\n"
    said = self.build(
      text, copts=["-std=c++11"], defines=["_GLIBCXX_USE_CXX11_ABI=0"]
    )
    self.assertLen(re.findall(f"{REMARK}.*`opkit port", said), 1, said)
    self.assert_works("a.so", "OldElement")

  def test_builds_with_clang(self):
    if not shutil.which("clang++"):
      self.skipTest("there is no clang")
    os.environ["CXX"] = "clang++"
    self.assertIn(REMARK, self.build(OLD.replace("OldElement", "OfClang")))
    self.assert_works("a.so", "OfClang")

  def test_once_ported_it_needs_only_tensorflows_flags(self):
    source = self.write("a.cc", OLD.replace("OldElement", "Ported"))
    support.opkit("port", self.folder, "--write")
    flags = tf.sysconfig.get_compile_flags() + tf.sysconfig.get_link_flags()
    if of_conda := target.installed().environment_include:  # Its flags lack it.
      flags.append(f"-I{of_conda}")
    command = ["g++", "-w", "-DNDEBUG", "-shared", "-fPIC", source, *flags]
    subprocess.run([*command, "-o", self.folder / "a.so"], check=True)
    self.assert_works("a.so", "Ported")
    self.assertNotIn(REMARK, self.build(source.read_text(), "b"))

  def test_a_librarys_own_header_wins_from_anywhere_on_the_path(self):
    self.write("own/third_party/eigen3/Eigen/Core", "#define OWN 1\n")
    text = '#include "third_party/eigen3/Eigen/Core"\nstatic_assert(OWN);\n'
    for flag in "-I", "-isystem", "-idirafter":
      said = self.build(text, copts=[flag, self.folder / "own"])
      self.assertNotIn(REMARK, said)

  def test_a_window_has_the_size_that_it_had(self):
    self.build(
      '#include "tensorflow/core/framework/common_shape_fns.h"\n'
      'extern "C" int Size() {\n'
      "  int64_t size, before, after, same;\n"
      "  using namespace tensorflow;\n"
      "  GetWindowedOutputSize(10, 3, 2, VALID, &size, &before).IgnoreError();\n"
      "  GetWindowedOutputSizeVerbose(10, 3, 2, SAME, &same, &before, &after).IgnoreError();\n"
      "  return 1000 * size + 100 * same + 10 * before + after;\n}\n"
    )
    self.assertEqual(ctypes.CDLL(str(self.folder / "a.so")).Size(), 4501)

  def test_what_has_no_exact_meaning_is_an_error_with_advice(self):
    with self.assertRaises(tf_opkit.BuildError) as raised:
      self.build(
        '#include "tensorflow/core/framework/op_kernel.h"\n'
        "tensorflow::PersistentTensor kept;\n"
        "long long* F(tensorflow::Tensor& x) { return x.flat<int64_t>().data(); }\n"
        "auto G(tensorflow::Tensor& x) { return x.flat<std::string>(); }\n"
      )
    self.assertRegex(
      str(raised.exception),
      r"(?s)a.cc:2.*Hint: Keep a plain Tensor.*tstring.*int64_t instead of long.*opkit port",
    )
    with self.assertRaisesRegex(
      tf_opkit.BuildError, 'Hint: Include "Eigen/Geometry" instead of'
    ):
      self.build('#include "third_party/eigen3/Eigen/Geometry"\n')

  def test_what_other_headers_once_brought_gets_advice(self):
    with self.assertRaisesRegex(
      tf_opkit.BuildError, "(?s)<cuda_runtime.h>.*<sys/param.h>"
    ):
      self.build("void F(void* x) { cudaMemset(x, 0, MIN(4, 8)); }")

  def test_without_cuda_a_handle_on_the_default_stream_is_refused(self):
    start = 'extern "C" __attribute__((weak)) void cublasCreate_v2(), cublasSetStream_v2();\n'
    with self.assertRaisesRegex(
      tf_opkit.BuildError, "calls cublasCreate but never cublasSetStream"
    ):
      self.build(start + "void F() { cublasCreate_v2(); }")
    self.build(start + "void F() { cublasCreate_v2(), cublasSetStream_v2(); }")


if __name__ == "__main__":
  tf.test.main()
