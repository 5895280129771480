"""What a build learns of its sources from the compiler, and of its result."""

import os
import shutil
import subprocess
import sys

from absl.testing import absltest, parameterized

import tf_opkit
from tests.build import project
from tf_opkit._binary import elf, record
from tf_opkit._build import builder
from tf_opkit._toolchain import stripping
from tf_opkit._toolchain.options import BuildOptions

OP_H = '#include "opkit/op.h"\n'
TENSORFLOW = '#include "tensorflow/core/framework/op.h"\n'
OP = """
void Less(opkit::Input<float> FIRST, opkit::Input<float> SECOND, opkit::Output<float> y) {
  y[0] = a[0] - b[0];
}
OPKIT_OP("Less1").Input("a: float").Input("b: float").Output("y: float")
    .Shape(opkit::SameAsInput).Kernels(Less)"""
SOUND = OP_H + OP.replace("FIRST", "a").replace("SECOND", "b")
SWAPPED = OP_H + OP.replace("FIRST", "b").replace("SECOND", "a")


class SurveyTest(project.TestCase):
  def surveyed(self, text, **options):
    (file := self.folder / "op.cc").write_bytes(text.encode())
    found = builder.surveyed(BuildOptions.parse(file, **options))
    return found.portable, bool(found.gpu_srcs)

  @parameterized.parameters(
    (f"// A comment.\n{OP_H}x.OnGpu();".replace("\n", "\r"), True, True),
    (f"\ufeff{OP_H}x.\\\nOnGpu();".replace("\n", "\r\n"), True, True),
    (OP_H + 'x.Doc("https://a /*").OnGpu(); /**/', True, True),
    (OP_H + 'x.Doc(R"(\n.OnGpu())");', True, False),
    (OP_H + "#define ON(x) On##x()\nx.ON(Gpu);", True, True),
    (OP_H + "#define UNUSED .OnGpu()\nvoid OnGpu();", True, False),
    (OP_H + "#ifdef __CUDACC__\n#include <cub/cub.cuh>\nx.GpuKernels(f);\n#endif", True, True),
    (f"{OP_H}#if 0\n{TENSORFLOW}x.OnGpu();\n#endif", True, False),
    (f"{OP_H}/*\n{TENSORFLOW}*/", True, False),
    ("#define HEADER <opkit/op.h>\n#include HEADER", True, False),
    (f"{TENSORFLOW}#if !TF_MACRO(1)\n#error old\n#endif\n{OP_H}x.OnGpu();", False, True),
    (f"{OP_H}#if GOOGLE_CUDA\n{TENSORFLOW}#endif", False, False),
    (f"#if 0\n{OP_H}#endif\nx.OnGpu();", False, False),
  )  # fmt: skip
  def test_a_source_is_what_the_compiler_sees(self, text, portable, has_gpu):
    self.assertEqual(self.surveyed(text), (portable, has_gpu))

  def test_the_answer_follows_flags_and_headers(self):
    text = OP_H + '#include "more.h"\n#if FAST\nx.OnGpu();\n#endif'
    self.write("more.h", "")
    self.assertEqual(self.surveyed(text), (True, False))
    self.assertEqual(self.surveyed(text, copts="-DFAST"), (True, True))
    self.write("more.h", f"{TENSORFLOW}#define FAST 1")
    self.assertEqual(self.surveyed(text), (False, True))

  def test_stripping_waits_for_the_check_of_parameters(self):
    flags = {"copts": ["-g0", "-gsplit-dwarf"], "linkopts": "-s"}
    self.refused(
      "parameter b .* input a", self.write("op.cc", f"{SWAPPED};"), **flags
    )
    source, output = self.write("op.cc", f"{SOUND};"), self.folder / "op.so"
    built = elf.Elf(str(tf_opkit.build_library(source, output, **flags)))
    self.assertNoCommonElements([".symtab", ".debug_info"], built.sections)
    self.assertTrue(record.is_untouched(built))
    flags["linkopts"] = f"@{self.write('flags', '-s')}"
    self.refused("drops the debug information", source, **flags)

  def test_each_spelling_of_stripping(self):
    self.assertEqual(
      stripping.split(["g++", "-Wl,-O1,-S,-z,now", "-Wl,--strip-debug"]),
      (["g++", "-Wl,-O1,-z,now"], ["--strip-debug"]),
    )
    self.assertEqual(
      stripping.split(["-Xlinker", "-s", "-Wl,-S", "-Xlinker", "-O1"]),
      (["-Xlinker", "-O1"], ["--strip-all"]),
    )

  @absltest.skipUnless(shutil.which("cmake"), "there is no CMake")
  def test_cmake_names_lost_gpu_kernels_and_checks_before_it_strips(self):
    folder = self.create_tempdir()
    folder.create_file("op.cc", f"{SWAPPED}.OnGpu();")
    folder.create_file(
      "CMakeLists.txt",
      "cmake_minimum_required(VERSION 3.21)\nproject(op CXX)\n"
      "find_package(tf_opkit CONFIG REQUIRED)\n"
      "tf_opkit_add_library(op PORTABLE SOURCES op.cc)\n"
      "target_link_options(op PRIVATE -s)\n",
    )
    package = os.path.join(os.path.dirname(tf_opkit.__file__), "cmake")
    given = f"-Dtf_opkit_DIR={package}", f"-DPython_EXECUTABLE={sys.executable}"
    subprocess.run(["cmake", ".", *given], cwd=folder, check=True)
    said = subprocess.run(
      ["cmake", "--build", folder], capture_output=True, text=True, check=False
    ).stderr
    self.assertRegex(said, "op.cc declares GPU kernels.*GPU_SOURCES")
    self.assertRegex(said, "parameter b .* input a")


if __name__ == "__main__":
  absltest.main()
