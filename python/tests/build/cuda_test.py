"""load_sources with CUDA sources. It needs nvcc, but no GPU."""

import os
import unittest.mock

import tensorflow as tf
from absl.testing import parameterized

import tf_opkit
from tests.build import project
from tf_opkit._toolchain import cuda, target


class CudaTest(project.TestCase):
  def setUp(self):
    super().setUp()
    if not cuda.candidates():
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
    if (
      wanted.partition(".")[0]
      == cuda.find(target.installed()).version.partition(".")[0]
    ):
      self.skipTest("this nvcc fits the wheel")
    self.folder = self.folder.with_name("plain")
    source = self.write(
      "a.cu.cc",
      '#define EIGEN_USE_GPU\n#include "tensorflow/core/util/gpu_kernel_helper.h"\n',
    )
    self.refused(
      f"{wanted}.*{cuda.find(target.installed()).version}"
      if wanted
      else "tensorflow-cpu lacks",
      source,
    )

  def test_flags_reach_nvcc(self):
    self.folder = self.folder.with_name("flags")
    source = self.write(
      "a.cu",
      "#if !defined(__CUDACC_EXTENDED_LAMBDA__) || __CUDA_ARCH__ == 800\n#error wrong flags\n#endif\n",
    )
    self.refused("wrong flags", source)
    tf_opkit.load_sources(
      source, nvcc_opts=["--extended-lambda", "-arch=sm_86"]
    )
    self.refused("device link", source, nvcc_opts=["-rdc=true"])

  def optional_cuda(self):
    self.folder = self.folder.with_name("optional")
    host = self.write("a.cc", "#if GOOGLE_CUDA\n#error CUDA is on\n#endif\n")
    return host, self.write("a.cu.cc", "")

  @parameterized.parameters(
    (
      '*" -c "*-o*) echo "error: unsupported GNU version"; exit 1',
      "unsupported GNU version",
    ),
    ("*--list-gpu-arch*) exit 1", "older than CUDA"),
  )
  def test_an_unsuitable_nvcc_gives_cpu_kernels_and_one_line(self, case, cause):
    host, device = self.optional_cuda()
    self.script(
      "bin/nvcc",
      f'case "$*" in {case};; esac\nexec {cuda.find(target.installed()).nvcc} "$@"',
    )
    os.environ["CUDA_HOME"] = str(self.folder)
    self.printed(host, gpu_srcs=device)
    self.assertRegex(
      self.printed(host, gpu_srcs=device),
      f"^tf_opkit: .* without GPU kernels: .*{cause}.*\n$",
    )
    self.refused(cause, host, gpu_srcs=device, cuda=True)
    del os.environ["CUDA_HOME"]
    self.refused("CUDA is on", host, gpu_srcs=device)

  def test_a_driver_that_is_too_old_gives_cpu_kernels(self):
    host, device = self.optional_cuda()
    with unittest.mock.patch.object(cuda, "driver_release", lambda: 10):
      self.assertIn(
        "driver runs at most CUDA 10", self.printed(host, gpu_srcs=device)
      )

  def test_a_mistake_in_an_optional_source_is_an_error(self):
    host, device = self.optional_cuda()
    device.write_text("oops")
    self.refused("a.cu.cc.*error", host, gpu_srcs=device)


if __name__ == "__main__":
  tf.test.main()
