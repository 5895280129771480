"""load_sources and its cache."""

import contextlib
import ctypes
import io
import os
import pathlib
import subprocess
import textwrap
import unittest.mock

import tensorflow as tf
from absl.testing import parameterized

import tf_opkit
from tests import support
from tf_opkit._toolchain import cuda, target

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


class SourcesTestCase(tf.test.TestCase, parameterized.TestCase):
  def setUp(self):
    super().setUp()
    self.folder = pathlib.Path(self.create_tempdir(), "my café, $(false) #1")
    self.folder.mkdir()
    self.cache = self.folder.parent / "cache"
    self.enter_context(
      unittest.mock.patch.dict(os.environ, OPKIT_CACHE=str(self.cache))
    )
    os.environ.pop("OPKIT_CACHE_MB", None)

  def write(self, name, text):
    path = self.folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path

  def refused(self, pattern, *args, **kwargs):
    with self.assertRaisesRegex(tf_opkit.BuildError, pattern):
      tf_opkit.load_sources(*args, **kwargs)


class OpsTest(SourcesTestCase):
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
        try:
          load()
        except tf_opkit.OpLibraryError as error:
          print(error)
    """)
    self.assertStartsWith(output, "12 True\n")
    self.assertRegex(
      output, "already loaded an earlier build of .*a.cc.*Restart Python"
    )
    self.assertEqual(run(), "22 True\n")

  def test_old_spellings_get_the_error_and_then_advice(self):
    source = self.write(
      "old.cc",
      '#include "absl/status/status.h"\n'
      "auto a = absl::Status::OK();\nauto b = absl::Status().error_message();\n",
    )
    self.refused(
      r"(?s)old.cc:2.*error.*Hint: Write absl::OkStatus.*status.message", source
    )
    source = self.write(
      "eigen.cc", '#include "third_party/eigen3/Eigen/Core"\n'
    )
    self.refused("(?s)No such file.*Hint: Drop third_party/eigen3", source)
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
      "include folder .*absent does not exist", source, include_dirs="absent"
    )
    for name, value, pattern in [
      ("CXX", "absent", "No C.. compiler: 'absent'"),
      ("OPKIT_CACHE_MB", "2G", "whole number of megabytes"),
      ("OPKIT_CACHE", str(source), "set OPKIT_CACHE to another"),
      ("CUDA_HOME", "/absent", "needs nvcc"),
    ]:
      with unittest.mock.patch.dict(os.environ, {name: value}):
        self.refused(pattern, source, cuda=name == "CUDA_HOME")


class CudaTest(SourcesTestCase):
  def setUp(self):
    super().setUp()
    if not cuda.nvcc():
      self.skipTest("there is no nvcc")
    os.environ["TF_CUDA_COMPUTE_CAPABILITIES"] = "sm_80"

  def test_builds_a_cuda_source(self):
    self.folder = self.folder.with_name("with a space")
    host = self.write(
      "a.cc", "#if GOOGLE_CUDA\nint Launch();\n#endif\nint a = Launch();\n"
    )
    device = self.write(
      "a.cu.cc", "__global__ void K() {}\nint Launch() { return K != nullptr; }"
    )
    tf_opkit.load_sources([host, device])
    self.refused("Launch", host, gpu_srcs=device, cuda=False)

  def test_macros_and_folders_reach_nvcc_as_they_reach_the_host(self):
    self.folder = self.folder.with_name("a, b")
    header = self.write("elsewhere/three.h", "#define THREE 3\n")
    device = self.write(
      "src/a.cu.cc",
      '#include "three.h"\n#ifdef GONE\n#error\n#endif\n'
      "static_assert(ONE + TWO == THREE);\n"
      "constexpr int list[] = {LIST};\nstatic_assert(list[1] == 5 && sizeof(TEXT) == 5);",
    )
    copts = ["-DONE=1", "-D", "TWO=2", "-DGONE", "-U", "GONE", "-fno-plt"]
    copts += ["-DLIST=4,5", '-DTEXT="a, b"']
    sources = [self.write("src/a.cc", ""), device]
    self.refused("three.h", sources, copts=copts)
    tf_opkit.load_sources(sources, copts=[*copts, "-I", header.parent])

  def test_no_path_reaches_the_shell_of_nvcc(self):
    self.refused("through a shell", self.write("a.cu", ""))

  def test_refuses_a_macro_that_nvcc_would_change(self):
    self.folder = self.folder.with_name("macro")
    source = self.write("a.cu", "")
    self.refused("backslashes", source, defines={"END": r'"\n"'})

  def test_tensorflows_gpu_helpers_need_the_wheels_cuda(self):
    wanted = target.installed().cuda_version
    if wanted.partition(".")[0] == cuda.find().version.partition(".")[0]:
      self.skipTest("this nvcc fits the wheel")
    self.folder = self.folder.with_name("plain")
    source = self.write(
      "a.cu.cc",
      '#define EIGEN_USE_GPU\n#include "tensorflow/core/util/gpu_kernel_helper.h"\n',
    )
    self.refused(
      f"{wanted}.*{cuda.find().version}" if wanted else "tensorflow-cpu lacks",
      source,
    )


class CacheTest(SourcesTestCase):
  """Uses libraries without ops, which are quick to build."""

  def setUp(self):
    super().setUp()
    self.source = self.write(
      "src/a.c",
      '#include <stdlib.h>\n#include "value.h"\n'
      '__attribute__((constructor)) static void Say() { setenv("SAID", VALUE, 1); }\n',
    )
    self.header = self.write(
      "include/value.h", '#ifndef VALUE\n#define VALUE "one"\n#endif\n'
    )

  def load(self, **kwargs):
    """Returns whether it compiled, and what the last new library said."""
    with contextlib.redirect_stderr(io.StringIO()) as progress:
      tf_opkit.load_sources(
        self.source, include_dirs=self.header.parent, **kwargs
      )
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_char_p
    return "compiling" in progress.getvalue(), getenv(b"SAID").decode()

  def entries(self):
    return [
      path.name for path in (self.cache / "builds").iterdir() if path.is_dir()
    ]

  def test_rebuilds_just_when_something_changed(self):
    self.assertEqual(self.load(), (True, "one"))
    self.source.touch()
    self.assertEqual(self.load(), (False, "one"))
    times = self.header.stat()
    self.header.write_text(self.header.read_text().replace("one", "two"))
    os.utime(self.header, ns=(times.st_atime_ns, times.st_mtime_ns))
    self.assertEqual(self.load(), (True, "two"))
    self.assertEqual(self.load(defines={"VALUE": '"a b"'}), (True, "a b"))
    self.write("src/value.h", '#define VALUE "nearer"')
    self.assertEqual(self.load(), (True, "nearer"))
    os.environ["CXX"] = str(self.write("c++", '#!/bin/sh\nexec g++ "$@"\n'))
    os.chmod(os.environ["CXX"], 0o755)
    self.assertTrue(self.load()[0])

  def test_relinks_when_a_library_changes(self):
    self.header.write_text("const char* Value(void);\n#define VALUE Value()\n")
    for word in ["first", "second"]:
      helper = self.write(
        "helper.c", f'const char* Value(void) {{ return "{word}"; }}'
      )
      subprocess.run(
        ["gcc", "-fPIC", "-c", helper], cwd=self.folder, check=True
      )
      subprocess.run(
        ["ar", "rc", "libhelper.a", "helper.o"], cwd=self.folder, check=True
      )
      self.assertEqual(
        self.load(linkopts=[f"-L{self.folder}", "-lhelper"]), (True, word)
      )

  def test_is_private(self):
    self.load()
    self.assertEqual((self.cache / "builds").stat().st_mode & 0o777, 0o700)
    (self.cache / "builds").chmod(0o777)
    self.refused("Other users can write", self.source)

  def test_stays_within_its_limit_and_replaces_damaged_entries(self):
    os.environ["OPKIT_CACHE_MB"] = "0"
    self.load(defines=['VALUE="a"'])
    self.load(defines=['VALUE="b"'])
    self.assertLen(self.entries(), 2)
    for file in self.cache.rglob("object.o"):
      file.write_bytes(b"")
    self.assertTrue(self.load(defines=['VALUE="b"'])[0])

  def in_new_process(self, code, **kwargs):
    return support.in_new_process(
      "import os, sys, tf_opkit\nload = lambda: tf_opkit.load_sources(source, include_dirs=include)\n"
      + textwrap.dedent(code),
      env={"OPKIT_CACHE": str(self.cache), **kwargs.pop("env", {})},
      source=self.source,
      include=self.header.parent,
      **kwargs,
    )

  def test_racing_processes_compile_once(self):
    self.in_new_process("""
        children = [os.fork() or (load(), os._exit(0)) for _ in range(3)]
        assert [os.waitpid(child, 0)[1] for child in children] == [0, 0, 0]
    """)
    self.assertLen(self.entries(), 2)

  def test_a_killed_build_leaves_no_entry(self):
    killer = self.write(
      "c++",
      '#!/bin/sh\ng++ "$@" || exit\ncase "$*" in *object.o*) kill -9 $PPID;; esac\n',
    )
    killer.chmod(0o755)
    self.in_new_process("load()", env={"CXX": str(killer)}, status=-9)
    self.assertRegex(" ".join(self.entries()), r"^partial-\S+$")
    self.assertTrue(self.load()[0])
    self.assertNotIn("partial", " ".join(self.entries()))

  def test_a_full_disk_leaves_no_entry(self):
    output = self.in_new_process(
      "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))\n"
      "try: load()\nexcept tf_opkit.BuildError as error: print(error)"
    )
    self.assertRegex(output, "Free some")
    self.assertEmpty(self.entries())


if __name__ == "__main__":
  tf.test.main()
