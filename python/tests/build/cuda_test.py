"""load_sources with CUDA sources. It needs nvcc, but no GPU."""

import dataclasses
import json
import os
import subprocess
import unittest.mock

import tensorflow as tf
from absl.testing import parameterized

import tf_opkit
from tests import support
from tests.build import project
from tf_opkit._toolchain import cuda, target

BOTH_KERNELS = """
#include "tensorflow/core/framework/op_kernel.h"
struct Seven : tensorflow::OpKernel {
  using OpKernel::OpKernel;
  void Compute(tensorflow::OpKernelContext* c) override { c->set_output(0, tensorflow::Tensor(7)); }
};
REGISTER_OP("Both").Output("y: int32");
REGISTER_OP("GpuOnly").Output("y: int32");
REGISTER_KERNEL_BUILDER(Name("Both").Device("CPU"), Seven);
REGISTER_KERNEL_BUILDER(Name("Both").Device("GPU"), Seven);
REGISTER_KERNEL_BUILDER(Name("GpuOnly").Device("GPU"), Seven);
"""

MOCK_DRIVER = """
#include <stdlib.h>
int cuDriverGetVersion(int* version) { *version = atoi(getenv("DRIVER")); return 0; }
int nvmlInit_v2() { return 0; }
int nvmlDeviceGetCount_v2(unsigned* count) { *count = 1; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void** gpu) { return 0; }
int nvmlDeviceGetCudaComputeCapability(void* gpu, int* major, int* minor) {
  *major = atoi(getenv("GPU")) / 10, *minor = atoi(getenv("GPU")) % 10;
  return 0;
}
"""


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

  def test_an_error_does_not_wait_for_nvcc(self):
    self.folder = self.folder.with_name("first error")
    nvcc = cuda.find(target.installed()).nvcc
    ended = self.folder.with_name("ended")
    self.script(
      "bin/nvcc",
      f"""case "$*" in *--dryrun*) ;; *a.cu*) sleep 30; touch '{ended}';; esac
      exec '{nvcc}' "$@\"""",
    )
    os.environ["CUDA_HOME"] = str(self.folder)
    self.refused(
      "absent", [self.write("a.cu", ""), self.write("a.cc", "absent a;")]
    )
    self.assertFalse(ended.exists())

  def test_no_path_reaches_the_shell_of_nvcc(self):
    self.refused("through a shell", self.write("a.cu", ""))

  def test_refuses_a_macro_that_nvcc_would_change(self):
    self.folder = self.folder.with_name("macro")
    source = self.write("a.cu", "")
    self.refused("backslashes", source, defines={"END": r'"\n"'})

  def test_only_the_wheels_cuda_may_read_its_properties(self):
    other = dataclasses.replace(target.installed(), cuda_version="10.1")
    os.environ[target.VARIABLE] = json.dumps(dataclasses.asdict(other))
    self.folder = self.folder.with_name("plain")
    start = '#define EIGEN_USE_GPU\n#include "unsupported/Eigen/CXX11/Tensor"\n'

    def build(name, call):
      source = self.write(
        name, f"{start}auto F(Eigen::GpuDevice& d) {{ return d.{call}(); }}"
      )
      tf_opkit.build_library(source, self.folder / "a.so", cuda=True)

    build("a.cc", "stream")
    with self.assertRaisesRegex(
      tf_opkit.BuildError, "properties need TensorFlow's"
    ):
      build("a.cc", "getNumGpuMultiProcessors")
    with self.assertRaisesRegex(
      tf_opkit.BuildError, "release of the wheel, 10.1"
    ):
      build("a.cu", "stream")
    # Where CUDA is optional, that leaves a build for the CPU.
    host = self.write("b.cc", "#if GOOGLE_CUDA\n#error\n#endif\n")
    tf_opkit.build_library(
      host, self.folder / "b.so", gpu_srcs=self.folder / "a.cu"
    )

  def test_kernels_that_cannot_launch_leave_the_cpus_in_place(self):
    self.folder = self.folder.with_name("guarded")
    sources = [
      self.write("a.cc", BOTH_KERNELS),
      self.write("a.cu", "__global__ void K() {}"),
    ]
    os.environ["TF_CUDA_COMPUTE_CAPABILITIES"] = "sm_80,compute_89"
    # This flag turns off the precompiled header, which would save no time here.
    library = tf_opkit.build_library(sources, self.folder / "a.so", copts="-O1")
    for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
      link = ["-shared", f"-Wl,-soname,{name}", "-o", self.folder / name]
      subprocess.run(
        ["gcc", self.write("driver.c", MOCK_DRIVER), *link], check=True
      )
    major = cuda.find(target.installed()).release
    for driver, gpu, cause in [
      (99000, 86, ""),
      (99000, 120, ""),
      (1000 * major, 80, ""),
      (99000, 75, "no code for compute capability 7.5"),
      (1000 * major - 1000, 80, f"the driver runs at most CUDA {major - 1}"),
    ]:
      output = support.in_new_process(
        """
        import ctypes, os, tf_opkit
        os.dup2(1, 2)
        tf.config.list_logical_devices()  # Before it could find the mock.
        os.environ["CUDA_VISIBLE_DEVICES"] = "0"
        for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
          ctypes.CDLL(f"{folder}/{name}")
        ops = tf_opkit.load_library(library)
        print("ran", ops.both().numpy())
        try:
          ops.gpu_only()
        except tf.errors.OpError as error:
          print(repr(error.message))
        """,
        env={
          "DRIVER": str(driver),
          "GPU": str(gpu),
          "CUDA_VISIBLE_DEVICES": "-1",
        },
        folder=self.folder,
        library=library,
      )
      self.assertIn("ran 7", output)
      self.assertEqual(
        output.count("will not use its GPU kernels"), bool(cause)
      )
      device = f"a GPU, but .*{cause}" if cause else "GPU"
      self.assertRegex(output, f"device=.{{1,2}}{device}")

  def test_the_guard_knows_that_a_target_is_for_one_gpu(self):
    if tuple(map(int, cuda.find(target.installed()).version.split("."))) < (
      12,
    ):
      self.skipTest("this nvcc lacks sm_90a")
    self.folder = self.folder.with_name("one GPU")
    os.environ["TF_CUDA_COMPUTE_CAPABILITIES"] = "compute_90a"
    check = (
      "static_assert(OPKIT_PTX[2] == 'a' && OPKIT_MACHINE_CODE[2] == 'a');"
    )
    tf_opkit.load_sources(self.write("a.cu", check))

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
    self.refused(cause, device)
    del os.environ["CUDA_HOME"]
    self.refused("CUDA is on", host, gpu_srcs=device)

  def test_takes_the_nvcc_that_fits_wherever_it_is(self):
    fitting = cuda.find(target.installed())
    wanted = dataclasses.replace(
      target.installed(), cuda_version=fitting.version
    )
    os.environ.pop("CUDA_HOME", None)
    self.folder = self.folder.with_name("toolkits")
    self.script("bin/nvcc", "echo 'release 10.1, V10.1.243'")
    os.environ["PATH"] = f"{self.folder}/bin:{os.environ['PATH']}"
    self.enter_context(
      unittest.mock.patch("sys.path", [str(self.folder / "site")])
    )
    os.environ["CONDA_PREFIX"] = str(self.folder / "conda")
    for home in ("site/nvidia/cu12", "conda"):
      nvcc = self.script(f"{home}/bin/nvcc", f'exec {fitting.nvcc} "$@"')
      self.assertIn(nvcc, cuda.candidates())
      self.assertEqual(cuda.find(wanted).version, fitting.version)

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
