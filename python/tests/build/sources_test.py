"""load_sources: what it builds, and what it says."""

import os
import shutil
import subprocess
import textwrap
import unittest.mock

import tensorflow as tf
from absl.testing import parameterized

import tf_opkit
from tests import support
from tests.build import project
from tf_opkit._binary import elf
from tf_opkit._load import registry

OP = """\
#include "tensorflow/core/framework/op.h"
#include "project/value.h"
REGISTER_OP("Sourced").Attr("text: string").Output("y: int32");
"""

KERNEL = """\
#include "tensorflow/core/framework/op_kernel.h"
#include "project/value.h"
struct Op : tensorflow::OpKernel {
  explicit Op(tensorflow::OpKernelConstruction* c) : OpKernel(c) {
    OP_REQUIRES_OK(c, c->GetAttr("text", &text));
  }
  void Compute(tensorflow::OpKernelContext* c) override {
    c->set_output(0, tensorflow::Tensor(int(VALUE + text.size())));
  }
  std::string text;
};
REGISTER_KERNEL_BUILDER(Name("Sourced").Device("CPU"), Op);
"""


class OpsTest(project.TestCase):
  def test_a_static_cxx_library_stays_private(self):
    source = self.write(
      "a.cc",
      "#include <sstream>\nvoid Print() { std::ostringstream() << 1.5; }",
    )
    output = tf_opkit.build_library(
      source, self.folder / "a.so", linkopts="-static-libstdc++"
    )
    names = " ".join(symbol.name for symbol in elf.Elf(str(output)).symbols)
    self.assertIn("Print", names)
    self.assertNotIn("num_put", names)

  def test_build_library_loads_nothing_and_starts_at_its_root(self):
    self.write("k/a.c", "#include <b.h>\nint number = NUMBER;")
    self.write("flags", "-DNUMBER=1")
    self.write("include/b.h", "")
    output = self.folder / "a.so"
    options = {
      "include_dirs": "include",
      "copts": "@flags",
      "root": self.folder,
    }
    self.assertEqual(tf_opkit.build_library("k/a.c", output, **options), output)
    first = output.read_bytes()
    self.write("flags", "-DNUMBER=2")
    tf_opkit.build_library("k/a.c", output, **options)
    self.assertNotEqual(output.read_bytes(), first)
    with open("/proc/self/maps") as maps:
      self.assertNotIn(str(self.folder.parent), maps.read())
    with self.assertRaisesRegex(tf_opkit.BuildError, "must be a .so file"):
      tf_opkit.build_library("k/a.c", self.folder / "k/a.c", **options)

  def test_a_project_as_people_save_it_then_edit_it(self):
    srcs = [
      self.folder / "project/ops/a.cc",
      self.folder / "project/kernels/a.cc",
    ]
    for path, text in zip(srcs, [OP, KERNEL], strict=True):
      self.write(path, "").write_bytes(
        text.replace("\n", "\r\n").encode("utf-8-sig")
      )
    header = self.write("project/value.h", "#define VALUE 10\n")
    program = """
        import os, sys, tf_opkit
        os.chdir(folder)
        sys.stderr = sys.stdout
        load = lambda: tf_opkit.load_sources(srcs, defines=["_GLIBCXX_USE_CXX11_ABI=0"])
        print(load().sourced(text="ab").numpy(), load() is load())
    """
    run = lambda more="": support.in_new_process(  # noqa: E731
      textwrap.dedent(program) + textwrap.dedent(more),
      env={"OPKIT_CACHE": str(self.cache)},
      folder=self.folder,
      srcs=srcs,
      header=header,
    )
    self.assertRegex(
      run(), r"(?s)compiling a.cc and 1 more.*precompiling.*\n12 True\n"
    )
    output = run("""
        open(header, "w").write("#define VALUE 20")
        print(load().sourced(text="ab").numpy())
    """)
    self.assertRegex(output, r"(?s)^12 True\n.*reloaded Sourced.*\n22\n$")
    self.assertEqual(run(), "22 True\n")

  def test_a_crash_while_precompiling_is_tried_again(self):
    crashed = self.folder.parent / "crashed"
    os.environ["CXX"] = self.script(
      "c++",
      f"""case "$*" in
      *c++-header*) mkdir '{crashed}' && exit 1; for output; do :; done; : >"$output";;
      *-include*) for output; do :; done; g++ -c -xc /dev/null -o "$output";;
      *) exec g++ "$@";; esac""",
    )
    source = self.write("a.cc", '#include "tensorflow/core/framework/op.h"\n')
    tf_opkit.build_library(source, self.folder / "a.so")
    self.assertTrue(crashed.exists())

  def test_utf_16_gets_the_error_and_then_advice(self):
    source = self.write("a.cc", "")
    source.write_text("int a;\n", encoding="utf-16")
    self.refused("Save it as UTF-8", source)

  def test_missing_symbols(self):
    source = self.write(
      "a.cc",
      'extern "C" char* TF_Version();\nchar* version = TF_Version();\n',
    )
    self.refused(
      "(?s)a.cc uses symbols.*TF_Version.*tensorflow_cc=True", source
    )
    tf_opkit.load_sources(source, tensorflow_cc=True)
    self.refused(
      r"Nowhere\(int\)",
      self.write("b.cc", "int Nowhere(int);\nint b = Nowhere(1);"),
    )

  def test_bad_arguments(self):
    source = self.write("a.cc", "")
    self.refused("nothing to compile", [])
    self.refused("absent.cc does not exist", "absent.cc")
    self.refused("is not a file", self.folder)
    self.refused("not a source file", self.write("notes.txt", ""))
    self.refused(
      "include directory .*absent does not exist", source, include_dirs="absent"
    )
    for name, value, pattern in [
      ("CXX", "absent", "No C.. compiler: 'absent'"),
      ("OPKIT_CACHE_MB", "2G", "whole number of megabytes"),
      ("OPKIT_CACHE", str(source), "set OPKIT_CACHE to another"),
      ("CUDA_HOME", "/absent", "needs nvcc"),
    ]:
      with unittest.mock.patch.dict(os.environ, {name: value}):
        self.refused(pattern, source, cuda=name == "CUDA_HOME")

  def test_flags_that_the_linker_needs_too_reach_it(self):
    source = self.write(
      "a.c",
      "int Sum(int n) { int sum = 0;\n#pragma omp parallel for reduction(+ : sum)\n"
      "for (int i = 0; i < n; ++i) sum += i; return sum; }",
    )
    tf_opkit.load_sources(source, copts=["-fopenmp"])

  def test_a_sanitized_library_builds_and_is_refused_by_name(self):
    source = self.write("a.c", "int First(int* x) { return *x; }")
    with self.assertRaisesRegex(
      tf_opkit.OpLibraryError, "AddressSanitizer.*LD_PRELOAD=./"
    ):
      tf_opkit.load_sources(source, copts=["-fsanitize=address"])

  def test_a_newer_cxx_library_than_pythons_is_named(self):
    self.write("new.c", "int Later(void) { return 1; }")
    self.write("new.map", "GLIBCXX_3.4.99 { Later; };")
    flags = "-Wl,--version-script=new.map,-soname,libstdc++.so.6"
    subprocess.run(
      ["gcc", "-shared", "new.c", flags, "-o", "new.lib"],
      cwd=self.folder,
      check=True,
    )
    source = self.write(
      "a.c", "int Later(void);\nint Now(void) { return Later(); }"
    )
    self.refused(
      "(?s)GLIBCXX_3.4.99.*older than the compiler's",
      source,
      linkopts=[self.folder / "new.lib"],
    )

  def test_tensorflows_protobuf_wins_over_another(self):
    self.write(
      "prefix/google/protobuf/stubs/common.h", "#error another protobuf"
    )
    self.write("prefix/mine.h", "")
    rest = '#include "google/protobuf/stubs/common.h"\n#include "mine.h"\n'
    source = self.write(
      "a.cc", f'#include "tensorflow/core/platform/macros.h"\n{rest}'
    )
    tf_opkit.load_sources(source, include_dirs=self.folder / "prefix")
    # A source without TensorFlow may need the other protobuf.
    self.refused(
      "(?s)another protobuf.*Hint: .*prefix has its own protobuf",
      self.write("b.cc", rest),
      copts=["-isystem", self.folder / "none", "-I", self.folder / "prefix"],
    )

  def test_a_string_tensor_read_as_std_string(self):
    source = self.write(
      "a.cc",
      '#include "tensorflow/core/framework/tensor.h"\n'
      "auto F(const tensorflow::Tensor& x) { return x.flat<std::string>(); }",
    )
    with self.assertRaisesRegex(
      tf_opkit.BuildError, "(?s)a.cc:2.*tstring"
    ) as caught:
      tf_opkit.load_sources(source)
    self.assertLess(len(str(caught.exception).splitlines()), 35)

  def test_a_rebuilt_dependency_is_never_run_in_silence(self):
    self.write("a.c", "int Helper(void);\nint Call(void) { return Helper(); }")
    support.in_new_process(
      """
        import os, subprocess, unittest, tf_opkit
        os.chdir(folder)
        def make(result, folder="."):
          os.makedirs(folder, exist_ok=True)
          open("h.c", "w").write(f"int Helper(void) {{ return {result}; }}")
          subprocess.run(["gcc", "-shared", "h.c", "-o", f"{folder}/libh.so"], check=True)
        load = lambda folder=".": tf_opkit.load_sources("a.c", linkopts=["-L", folder, "-lh"])
        refused = lambda text: unittest.TestCase().assertRaisesRegex(tf_opkit.OpLibraryError, text)
        make(1)
        first = load()
        make(2, "other")
        with refused("has another libh.so"):
          load("other")
        make(1)
        assert load() is first
        make(2)
        with refused("libh.so has changed.*Restart"):
          load()
      """,
      folder=self.folder,
    )

  @parameterized.parameters(
    ('.Doc("Gr\\366\\337e")', "not UTF-8"),
    (
      '.Attr("a: int").Attr("a_: int").Attr("in: int").Attr("in_: int")',
      "in and in_ would share the Python name in_",
    ),
  )
  def test_an_op_that_python_cannot_wrap_is_not_registered(self, rest, message):
    source = self.write(
      "a.cc",
      f'#include "tensorflow/core/framework/op.h"\nREGISTER_OP("Unwrapped"){rest};',
    )
    with self.assertRaisesRegex(tf_opkit.OpLibraryError, message):
      tf_opkit.load_sources(source)
    self.assertFalse(registry.op_exists("Unwrapped"))

  def test_clang_is_chosen_by_cc(self):
    if not shutil.which("clang++"):
      self.skipTest("there is no clang++")
    os.environ.pop("CXX", None)
    os.environ["CC"] = "clang"
    source = self.write(
      "a.cc",
      '#include "tensorflow/core/framework/op.h"\nstatic_assert(__clang__);\nREGISTER_OP("OfClang");',
    )
    self.assertNotIn("warning", self.printed(source))
    self.assertNotIn("compiling", self.printed(source))
    self.assertTrue(registry.op_exists("OfClang"))


if __name__ == "__main__":
  tf.test.main()
