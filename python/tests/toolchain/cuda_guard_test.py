"""Which GPUs cuda_guard.h accepts, with a mock of the driver. It needs no nvcc."""

import os
import pathlib
import subprocess
import tempfile

from absl.testing import absltest, parameterized

from tf_opkit import _layout

GUARD = _layout.PACKAGE / "_toolchain/cuda_guard.h"
# GPUS has each GPU's capability, in the order of the bus. INITIALIZED has those
# that an initialized CUDA sees.
DRIVER = r"""
#include <stdio.h>
#include <stdlib.h>
static int Item(const char* name, long index) {
  char* list = getenv(name);
  while (index--) strtol(list, &list, 10);
  return strtol(list, &list, 10);
}
static int Count(const char* name) { int n = 0; while (Item(name, n)) ++n; return n; }
int cuDriverGetVersion(int* version) { return *version = 12090, 0; }
int cuDeviceGetCount(int* n) { return getenv("INITIALIZED") ? *n = Count("INITIALIZED"), 0 : 3; }
int cuDeviceGet(int* gpu, int index) { return *gpu = Item("INITIALIZED", index), 0; }
int cuDeviceGetAttribute(int* value, int which, int gpu) {
  return *value = which == 75 ? gpu / 10 : gpu % 10, which != 75 && which != 76;
}
int nvmlInit_v2() { return 0; }
int nvmlDeviceGetCount_v2(unsigned* n) { return *n = Count("GPUS"), 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long* gpu) { return *gpu = index, 0; }
int nvmlDeviceGetUUID(long gpu, char* to, unsigned size) { return !snprintf(to, size, "GPU-%ldabc", gpu); }
int nvmlDeviceGetCudaComputeCapability(long gpu, int* major, int* minor) {
  return *major = Item("GPUS", gpu) / 10, *minor = Item("GPUS", gpu) % 10, 0;
}
"""
PROGRAM = """
#define OPKIT_CUDA_VERSION 12090
#define OPKIT_MACHINE_CODE Variable("MACHINE_CODE")
#define OPKIT_PTX Variable("PTX")
#include GUARD
int main() { opkit_cuda_guard::Print(1, "%s", opkit_cuda_guard::NameForGpu(0)); }
"""
BY_BUS = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


class CudaGuardTest(parameterized.TestCase):
  @classmethod
  def setUpClass(cls):
    super().setUpClass()
    cls.folder = pathlib.Path(cls.enter_context(tempfile.TemporaryDirectory()))
    for text, command in [
      (DRIVER, ["gcc", "-xc", "-", "-shared", "-fPIC", "-o", "libcuda.so.1"]),
      (PROGRAM, ["g++", "-xc++", "-", "-ldl", f'-DGUARD="{GUARD}"']),
    ]:
      subprocess.run(command, input=text.encode(), cwd=cls.folder, check=True)
    (cls.folder / "libnvidia-ml.so.1").symlink_to("libcuda.so.1")

  def device(self, gpus, code="80", ptx="", **more):
    env = {"GPUS": gpus, "MACHINE_CODE": code, "PTX": ptx, **more}
    env["LD_LIBRARY_PATH"] = os.fspath(self.folder)
    return subprocess.check_output(
      self.folder / "a.out", env=env, stderr=subprocess.DEVNULL, text=True
    )

  @parameterized.parameters(
    ("80", "", [80, 86, 89]),
    ("86 90", "", [86, 89, 90]),
    ("", "89", [89, 90, 100, 103, 120]),
    ("90a", "90a", [90]),
    ("100a 80", "", [80, 86, 89, 100]),
    ("", "100f", [100, 103]),
    ("103f", "90a 120", [90, 103, 120]),
  )
  def test_a_target_runs_on(self, code, ptx, wanted):
    gpus = [75, 80, 86, 89, 90, 100, 103, 120]
    fit = [x for x in gpus if self.device(str(x), code, ptx) == "GPU"]
    self.assertEqual(fit, wanted)

  @parameterized.parameters(
    ("0", BY_BUS, False),
    ("1", BY_BUS, True),
    ("1,0", BY_BUS, False),
    ("1,-1,0", BY_BUS, True),
    ("1,2,0", BY_BUS, True),
    ("1,", BY_BUS, True),
    ("GPU-0abc", {}, False),
    ("GPU-1a", {}, True),
    ("GPU-1abc,GPU-0", {}, False),
    ("MIG-1234", {}, False),
    # In CUDA's own order, only CUDA knows which GPU a number means.
    ("1", {}, False),
    ("0", {"INITIALIZED": "80"}, True),
    ("1", {"INITIALIZED": "75"}, False),
  )
  def test_only_visible_gpus_count(self, visible, more, fits):
    found = self.device("75 80", CUDA_VISIBLE_DEVICES=visible, **more)
    self.assertRegex(found, "^GPU$" if fits else "no code for .* 7.5")

  def test_every_gpu_must_fit(self):
    self.assertEqual(self.device("80 86", CUDA_VISIBLE_DEVICES="1"), "GPU")
    for gpus in "80 75", "75 80":
      self.assertRegex(self.device(gpus), "sm_75.*hide that GPU.*PCI_BUS_ID$")


if __name__ == "__main__":
  absltest.main()
