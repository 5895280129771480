"""Each way to run sources on the simulated GPU. These tests need nvcc."""

import json
import pathlib
import re
import subprocess
import sys

from absl.testing import absltest

from tests import pages, support
from tf_opkit._toolchain import cuda

# The kernel that the docs show, with a mistake and then without.
PAGE = (support.ROOT / "docs/simulated-gpu.md").read_text()
SOURCE, OP, PROGRAM = map(
  pages.files_of("simulated-gpu.md").get,
  ["twice.cu.cc", "twice.cc", "try_it.py"],
)
FILES = ["twice.cc", "twice.cu.cc"]
MENDED = SOURCE.replace("i <= n", "i < n")
LINE = SOURCE[: SOURCE.index("i <= n")].count("\n") + 1
FINDING = (
  rf"twice.cu.cc:{LINE}: In the kernel Twice, thread 3 of block 0 reads byte 12"
)


# A launcher that takes no stream, and kinds of kernel that call it.
OLD_SOURCE = MENDED.replace(", cudaStream_t stream", "").replace(
  ", 0, stream", ""
)
KERNEL_CLASSES = {
  "a final class on a thread of its own": """
    #include "tensorflow/core/framework/op_kernel.h"
    #include <thread>
    void LaunchTwice(const float* x, int n, float* y);
    struct TwiceOp final : tensorflow::AsyncOpKernel {
      using AsyncOpKernel::AsyncOpKernel;
      void ComputeAsync(tensorflow::OpKernelContext* c, DoneCallback done) final {
        std::thread([=] {
          tensorflow::Tensor* y;
          c->allocate_output(0, c->input(0).shape(), &y).IgnoreError();
          LaunchTwice(c->input(0).flat<float>().data(), 3, y->flat<float>().data());
          done();
        }).detach();
      }
    };
    REGISTER_OP("Twice").Input("x: float").Output("y: float");
    REGISTER_KERNEL_BUILDER(Name("Twice").Device("GPU"), TwiceOp);
  """,
  "the C API": """
    #include "tensorflow/core/framework/op.h"
    #include "tensorflow/c/kernels.h"
    void LaunchTwice(const float* x, int n, float* y);
    void Compute(void*, TF_OpKernelContext* c) {
      TF_Status* status = TF_NewStatus();
      TF_Tensor* x;
      const int64_t n = 3;
      TF_GetInput(c, 0, &x, status);
      TF_Tensor* y = TF_AllocateOutput(c, 0, TF_FLOAT, &n, 1, 4 * n, status);
      LaunchTwice((float*)TF_TensorData(x), n, (float*)TF_TensorData(y));
      TF_DeleteTensor(x), TF_DeleteTensor(y), TF_DeleteStatus(status);
    }
    REGISTER_OP("Twice").Input("x: float").Output("y: float");
    static int registered = (TF_RegisterKernelBuilder("Twice",
        TF_NewKernelBuilder("Twice", "GPU", nullptr, Compute, nullptr), TF_NewStatus()), 0);
  """,
}

# Stands in for NVIDIA's libraries, which reach the GPU without our runtime.
# TensorFlow exports most of their functions, so these have names of their own.
NVIDIA = """
  int opkit_cudaMemcpyAsync() __attribute__((weak));
  static int Copy(void* y, void* x, int n) { return opkit_cudaMemcpyAsync(y, x, 4L * n, 4, 0L); }
  int cufftPlanMock(long* handle) { static long last; return *handle = ++last, 0; }
  int cufftMockSetStream(long handle, void* stream) { return 0; }
  int cufftMockCopy(long handle, float f, long a, long b, long c, long d, long e,
                     long g, long h, void* y, void* x, int n) {
    return f != 0.5 || a + h != 8 || Copy(y, x, n);
  }
  float cublasMockasum(int n, void* y, void* x) { return Copy(y, x, n) + 0.25; }
"""
# The size of the input chooses what it does.
CALLS_NVIDIA = """
  extern "C" {
  int cufftPlanMock(long*), cufftMockSetStream(long, void*);
  int cufftMockCopy(long, float, long, long, long, long, long, long, long, void*, const void*, int);
  float cublasMockasum(int, void*, const void*);
  }
  __global__ void Twice(float* y) { y[threadIdx.x] *= 2; }
  auto* volatile copy = cufftMockCopy;
  void LaunchTwice(const float* x, int n, float* y, cudaStream_t stream) {
    static long first, second;
    if (n == 1) cufftPlanMock(&first);
    if (n == 2) cufftPlanMock(&second), cufftMockSetStream(first, stream);
    if (n == 3) cufftMockSetStream(second, stream);
    if (n == 4) cufftMockSetStream(second, nullptr);
    cudaMemsetAsync(y, 0, 4 * n, stream);
    if (n == 5 ? cublasMockasum(n, y, x) == 0.25 : !copy(second, 0.5, 1, 2, 3, 4, 5, 6, 7, y, x, n))
      Twice<<<1, n, 0, stream>>>(y);
  }
"""


class SourcesTest(absltest.TestCase):
  def setUp(self):
    super().setUp()
    if not cuda.candidates():
      self.skipTest("there is no nvcc")
    # One folder for all tests, so that they share their builds.
    self.folder = pathlib.Path(absltest.TEST_TMPDIR.value, "with a space")
    self.folder.mkdir(parents=True, exist_ok=True)
    (self.folder / "twice.cu.cc").write_text(SOURCE)
    (self.folder / "twice.cc").write_text(OP)

  def python(self, code, **options):
    start = (
      "import os, tf_opkit; from tf_opkit import testing; os.chdir(folder)\n"
    )
    return support.in_new_process(
      start + code, folder=self.folder, files=FILES, **options
    )

  def test_a_defect_raises_and_a_reload_mends_it(self):
    output = self.python(
      f"{PROGRAM}\nopen('twice.cu.cc', 'w').write(mended)\n"
      "print(tf_opkit.load_sources(files).twice([1.0, 2.0, 3.0]).numpy())",
      mended=MENDED,
    )
    self.assertRegex(output, f"{FINDING}.*\n.2. 4. 6..")
    self.assertIn(re.search(r"twice.cu.cc:\d+: .*?\]", output)[0], PAGE)

  def test_the_default_stream_is_the_ops_after_a_reload_too(self):
    (self.folder / "twice.cu.cc").write_text(MENDED)
    output = self.python(
      "testing.simulate_gpu()\n"
      "for text in texts:\n"
      "  open('twice.cu.cc', 'w').write(text)\n"
      "  print(tf_opkit.load_sources(files).twice([1.0, 2.0, 3.0]).numpy())",
      texts=[MENDED, MENDED.replace(", 0, stream", "")],
    )
    self.assertEqual(output, "[2. 4. 6.]\n" * 2)

  def test_nvidias_libraries_are_fenced_while_a_handle_has_no_stream(self):
    (self.folder / "twice.cu.cc").write_text(CALLS_NVIDIA)
    subprocess.run(
      ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", self.folder / "libmock.so"],
      input=NVIDIA.encode(),
      check=True,
    )
    output = self.python(
      "testing.simulate_gpu()\n"
      "ops = tf_opkit.load_sources(files, linkopts=['-L.', '-lmock', '-Wl,-z,now'])\n"
      "for n in 1, 2, 3, 4, 5:\n"
      "  try: print(ops.twice([1.0] * n).numpy().sum())\n"
      "  except tf.errors.InternalError as error: print('[stream]' in error.message)"
    )
    # The mock ignores a handle's stream, so a call with no fence is a finding.
    self.assertEqual(output.split(), ["2.0", "4.0", "True", "8.0", "10.0"])

  def test_a_plain_wrapper_reaches_any_kernel_class_on_the_default_stream(self):
    (self.folder / "twice.cu.cc").write_text(OLD_SOURCE)
    (self.folder / "wrapper.py").write_text(
      wrapper := "import tensorflow as tf\n"
      "print(tf.load_op_library('./twice.so').twice([1.0, 2.0, 3.0]).numpy())"
    )
    for kind, text in KERNEL_CLASSES.items():
      (self.folder / "twice.cc").write_text(text)
      support.opkit("build", *FILES, "--simulate-gpu", folder=self.folder)
      output = support.opkit(
        "debug", "--simulate-gpu", "wrapper.py", folder=self.folder
      )
      self.assertIn("[2. 4. 6.]", output, kind)
      if "REGISTER_KERNEL" in text:
        self.assertIn(
          "simulated GPU, which is off", self.python(wrapper, status=1)
        )

  def test_builds_with_and_without_cuda_share_a_precompiled_header(self):
    (self.folder / "plain.cc").write_text(
      '#include "tensorflow/core/framework/op.h"\n'
      "tensorflow::OpKernel* only_the_precompiled_header_has;\n"
      "static_assert(sizeof(tensorflow::OpKernel));\n"
      "#if GOOGLE_CUDA\nauto& gpu = tensorflow::DeviceName<Eigen::GpuDevice>::value;\n#endif"
    )
    output = self.python(
      "import sys; from tf_opkit._build import output\n"
      "from tf_opkit._toolchain.options import BuildOptions\n"
      "sys.addaudithook(lambda event, a: event == 'subprocess.Popen' and '-include' in a[1]"
      " and print(a[1][a[1].index('-include') - 1]))\n"
      "for cuda, simulated in (False, False), (True, False), (True, True):\n"
      "  output.write(BuildOptions.parse('plain.cc', cuda=cuda), 'plain.so', '', simulated)"
    )
    self.assertLen(output.splitlines(), 3)
    self.assertLen(set(output.splitlines()), 1)

  def test_opkit_debug(self):
    (self.folder / "try_it.py").write_text(
      PROGRAM.replace("testing.simulate_gpu()", "")
    )
    output = support.opkit(
      "debug", "--simulate-gpu", "try_it.py", folder=self.folder
    )
    self.assertRegex(output, FINDING)

  def test_pytest_starts_it_before_a_conftest_runs_an_op(self):
    (self.folder / "conftest.py").write_text(
      "import tensorflow as tf; tf.ones(1) + 1"
    )
    (self.folder / "a_test.py").write_text(
      "import tensorflow as tf\ndef test(): assert tf.config.list_logical_devices('GPU')"
    )
    command = [sys.executable, "-m", "pytest", "-p", "tf_opkit.pytest_plugin"]
    result = subprocess.run(
      [*command, "--opkit-simulate-gpu"],
      cwd=self.folder,
      capture_output=True,
      text=True,
    )
    self.assertIn("1 passed", result.stdout, result.stderr)

  def test_opkit_check_needs_no_option(self):
    output = support.opkit(
      "check", *FILES, "--json", folder=self.folder, status=1
    )
    report = json.JSONDecoder().raw_decode(output)[0]
    errors = [x for x in report["findings"] if x["level"] == "error"]
    self.assertEqual(
      [
        (x["check"], x["device"], x["place"].rpartition("/")[2]) for x in errors
      ],
      [("out-of-bounds", "GPU", f"twice.cu.cc:{LINE}")],
    )
    self.assertEqual(
      (report["gpu"], report["ops"][0]["devices"]), ("simulated", ["GPU"])
    )

  @support.only_before_a_release
  def test_a_library_for_shipping_is_for_a_real_gpu(self):
    output = self.python(
      "testing.simulate_gpu()\n"
      "tf_opkit.load_sources(files)\n"
      "tf_opkit.load_library(tf_opkit.build_library(files, 'twice.so'))",
      env={"TF_CUDA_COMPUTE_CAPABILITIES": "sm_80"},
      status=1,
    )
    self.assertIn("twice.so was built for a real GPU", output)

  def test_a_built_in_op_runs_on_the_cpu_before_any_library_is_loaded(self):
    output = self.python(
      "testing.simulate_gpu(); print(tf.raw_ops.Fact().device)"
    )
    self.assertIn("CPU:0", output)

  def test_says_when_it_is_too_late(self):
    output = self.python("tf.ones(1) + 1; testing.simulate_gpu()", status=1)
    self.assertIn("Call it before the first op", output)


if __name__ == "__main__":
  absltest.main()
