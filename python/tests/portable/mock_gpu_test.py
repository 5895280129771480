"""The adapters' GPU paths, on the simulated GPU and behind mocks of the hosts."""

import ctypes
import functools
import importlib.util
import os
import pathlib
import shutil
import struct
import subprocess
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p

import numpy as np
import tensorflow as tf
from absl.testing import absltest, parameterized

from tests import support
from tests.portable import library
from tests.portable.expected import X, close
from tf_opkit._binary import elf
from tf_opkit._build import builder
from tf_opkit._build.config import BuildConfig
from tf_opkit._load import adapters, other_hosts
from tf_opkit._runtime.opdef import wire
from tf_opkit._runtime.portable import table
from tf_opkit._toolchain import simulated
from tf_opkit._toolchain.options import BuildOptions

os.environ["OPKIT_CACHE"] = support.CACHE

TO_GPU, TO_HOST, NOT_BLOCKING = 1, 2, 1
# An op, its attrs and constants, its result, and its copies and scratches.
CASES = [
  ("Cube", {"T": "float32", "k": 2.0}, [], 2 * X**3, 0, 0),
  ("Turn", {}, [], X.clip(0).T, 0, 1),
  ("Windows", {"width": 2}, [], X.reshape(3, 2, 2).sum(2), 2, 0),
  ("Spread", {}, [np.int32([5]), np.int64(3)], np.resize(X, (3, 5)), 0, 0),
]
# It gives the GPU that was current when its state was made, the state's number,
# its input's distance from a multiple of 16 bytes, and its input's first element.
HOME = """
#include <dlfcn.h>
#include "opkit/op.h"
int states;
struct Home {
  Home() {
    void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (!driver) cudaGetDevice(&gpu);
    else reinterpret_cast<int (*)(int*)>(dlsym(driver, "cuCtxGetDevice"))(&gpu);
  }
  int gpu, number = ++states;
};
void Tell(opkit::Context& context, opkit::State<const Home> home,
          opkit::Input<float> x, opkit::Output<float> y) {
  const float gpu = home->gpu, number = home->number, off = uintptr_t(x.data()) % 16;
  context.ParallelFor(1, OPKIT_LAMBDA([=](int64_t) {
    y[0] = gpu, y[1] = number, y[2] = off, y[3] = x[0];
  }));
}
OPKIT_OP("Home").Input("x: float").Output("y: float")
    .Shape(opkit::SameAsInput).Kernels(Tell).OnGpu();
"""


class Operand(ctypes.Structure):
  _fields_ = (("data", c_void_p), ("rank", c_int64), ("dims", c_int64 * 4))


@functools.cache
def mocks():
  def link(name, *words):
    file = library.folder() / name
    flags = ["-shared", "-fPIC", f"-Wl,-soname,{name},--no-as-needed"]
    subprocess.check_call(["g++", *flags, *words, "-o", file])
    return ctypes.CDLL(file)

  source = pathlib.Path(__file__).with_name("mock_hosts.cc")
  found = link("libcuda.so.1", source, f"-I{tf.sysconfig.get_include()}")
  for name in "libtorch_cpu.so", "libtorch_cuda.so":
    link(name, found._name)
  found.call_ffi.restype = found.call_torch.restype = c_char_p
  found.new_list.restype = c_uint64
  cuda(
    "StreamCreateWithFlags",
    byref(c_void_p.in_dll(found, "stream")),
    NOT_BLOCKING,
  )
  return found


@functools.cache
def ops(path=None):
  file = elf.Elf(str(path or library.with_gpu_kernels()))
  return table.ops_of(other_hosts.load(file, file.data))


@functools.cache
def home_library():
  (source := library.folder() / "home.cc").write_text(HOME)
  options = BuildOptions.parse(source, cuda=True)
  with builder.built(options, BuildConfig.for_this_process("", True)) as built:
    return shutil.copy(built.file, library.folder() / "home.so")


@functools.cache
def served(host, op):
  """Serves an op once, as serving it again would drop its states."""
  if host == "xla":
    op.entry.serve_xla(op, adapter := adapters.own("xla"), op.name)
    return adapter
  serve = adapters.own("torch").opkit_torch_serve
  assert not serve(b"", b"", b"", *op.entry.pointers())
  return c_void_p(c_void_p.in_dll(mocks(), "last_kernel").value)


def cuda(name, *arguments):
  assert not getattr(ctypes.CDLL(None), f"opkit_cuda{name}")(*arguments), name


def copy(to, source, size, kind):
  stream = c_void_p.in_dll(mocks(), "stream")
  cuda(
    "MemcpyAsync", c_void_p(to), c_void_p(source), c_size_t(size), kind, stream
  )
  cuda("StreamSynchronize", stream)


def on_gpu(array):
  cuda(
    "Malloc",
    byref(data := c_void_p()),
    c_size_t((array := np.asarray(array, order="C")).nbytes),
  )
  copy(data.value, array.ctypes.data, array.nbytes, TO_GPU)
  return Operand(data, array.ndim, array.shape)


def in_jax(op, values, operands, _):
  adapter = served("xla", op)
  node, count = op.signature.node_def(values), len(operands)
  return mocks().call_ffi(
    adapter.opkit_ffi_cuda, op.name.encode(), node, c_size_t(len(node)),
    (Operand * count)(*operands), count - 1, count,
  )  # fmt: skip


def in_tensorflows_xla(op, values, operands, _):
  adapter = served("xla", op)
  start = [
    op.name,
    op.signature.node_def(values),
    len(operands) - 1,
    len(operands),
  ]
  shapes = [(5, struct.pack(f"{x.rank}q", *x.dims[: x.rank])) for x in operands]
  config = wire.message([*enumerate(start, 1), *shapes])
  buffers = (c_void_p * len(operands))(*(x.data for x in operands))
  failure, stream = (c_char_p * 5)(), c_void_p.in_dll(mocks(), "stream")
  adapter.opkit_xla_run_cuda(
    stream, buffers, config, c_size_t(len(config)), failure
  )
  return failure[0]  # Where a std::optional<std::string> points to its text.


def in_torch(op, values, operands, constants):
  stack = [0]
  for x in constants:
    stack.append(
      mocks().new_list((c_uint64 * x.size)(*x), x.size) if x.ndim else x
    )
  stack += [
    np.array(values[name]).view(np.uint64) for name in op.signature.given_attrs
  ]
  ends = (Operand * 2)(operands[0], operands[-1])
  return mocks().call_torch(
    served("torch", op), ends, (c_uint64 * len(stack))(*map(int, stack))
  )


HOSTS = [in_jax, in_tensorflows_xla, in_torch]


class MockGpuTest(parameterized.TestCase):
  def setUp(self):
    super().setUp()
    if not simulated.is_on():
      self.skipTest("it needs the simulated GPU")
    if importlib.util.find_spec("torch"):
      self.skipTest("its mock of PyTorch would clash with the real one")
    if not pathlib.Path(
      tf.sysconfig.get_include(), "xla/ffi/api/c_api.h"
    ).exists():
      self.skipTest("this TensorFlow lacks the header of XLA's FFI")
    for name in "copies", "scratches", "gpu", "current", "is_full":
      self.count(name).value = 0

  def count(self, name):
    return c_int.in_dll(mocks(), name)

  def tearDown(self):
    self.assertEqual([self.count(x).value for x in ("alive", "guards")], [0, 0])
    super().tearDown()

  @parameterized.product(host=HOSTS, case=CASES)
  def test_the_result_and_no_needless_copy(self, host, case):
    name, values, constants, wanted, copies, scratches = case
    found = np.zeros(wanted.shape, np.float32)
    operands = list(map(on_gpu, [X, *constants, found]))
    self.assertIsNone(host(ops()[name], values, operands, constants))
    copy(found.ctypes.data, operands[-1].data, found.nbytes, TO_HOST)
    close(found, wanted)
    copies += 0 if host is in_torch else len(constants)
    self.assertEqual(
      [self.count(x).value for x in ("copies", "scratches")],
      [copies, scratches],
    )

  @parameterized.parameters(*((host,) for host in HOSTS))
  def test_an_error_comes_through(self, host):
    said = host(
      ops()["Cube"], {"T": "float32", "k": 0.0}, [on_gpu(X), on_gpu(X)], []
    )
    self.assertIn(b"Need k != 0", said)

  def tell(self, host, gpu=0, skipped=0):
    self.count("gpu").value = gpu
    # XLA makes the GPU current. In PyTorch, the adapter must.
    self.count("current").value = 0 if host is in_torch else gpu
    x, y = on_gpu(np.arange(8, dtype=np.float32)), on_gpu(np.zeros(4, "f"))
    x.data, x.dims[0] = x.data + 4 * skipped, 4
    self.assertIsNone(host(ops(home_library())["Home"], {}, [x, y], []))
    copy((found := np.zeros(4, "f")).ctypes.data, y.data, 16, TO_HOST)
    return found

  @parameterized.parameters(*((host,) for host in HOSTS))
  def test_each_gpu_has_its_own_state(self, host):
    gpus, numbers, *_ = np.transpose([self.tell(host, x) for x in (1, 0, 1, 0)])
    close(gpus, [1, 0, 1, 0])
    close(numbers[2:], numbers[:2])

  def test_tensorflow_makes_each_state_on_its_own_gpu(self):
    output = support.in_new_process(
      """
      import tf_opkit.testing
      tf_opkit.testing.simulate_gpu(devices=2)
      home = tf_opkit.load_library(path).home
      for gpu in 1, 0:
        with tf.device(f"GPU:{gpu}"):
          print(int(home(tf.zeros(4))[0]))
      """,
      path=home_library(),
    )
    self.assertEqual(output.split(), ["1", "0"])

  @parameterized.parameters((0, 0), (1, 1), (2, 1), (4, 0))
  def test_a_view_in_pytorch_is_aligned(self, skipped, copies):
    close(self.tell(in_torch, skipped=skipped)[2:], [0, skipped])
    self.assertEqual(self.count("copies").value, copies)

  def test_no_room_for_a_temporary_names_the_way_out(self):
    self.count("is_full").value = 1
    said = in_tensorflows_xla(ops()["Turn"], {}, [on_gpu(X), on_gpu(X.T)], [])
    self.assertRegex(said, b"Temporary of 48 bytes.*TF_FORCE_GPU_ALLOW_GROWTH")


if __name__ == "__main__":
  absltest.main()
