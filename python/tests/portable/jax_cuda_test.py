"""JAX's CUDA plugin compiles portable ops for two GPUs that are not there.

It needs the plugin, and ptxas in CUDA_HOME, but none of NVIDIA's libraries.
"""

import importlib.util
import os

from absl.testing import absltest, parameterized

import tf_opkit.jax
from tests.portable import expected, library

HAS_PLUGIN = any(
  importlib.util.find_spec(f"jax_cuda{x}_plugin") for x in (12, 13)
)
if HAS_PLUGIN:
  import jax
  from jax.experimental import topologies

# An H100, as the text of XLA's GpuTargetConfigProto.
TARGET = """
  platform_name: "CUDA"
  device_description_str: "H100"
  dnn_version_info { major: 9 }
  gpu_device_info {
    cuda_compute_capability { major: 9 }
    driver_version: "12.9.0"
    runtime_version: "12.9.0"
    core_count: 132
    fpus_per_core: 128
    clock_rate_ghz: 2
    threads_per_warp: 32
    threads_per_block_limit: 1024
    threads_per_core_limit: 2048
    registers_per_block_limit: 65536
    registers_per_core_limit: 65536
    block_dim_limit_x: 2147483647
    block_dim_limit_y: 65535
    block_dim_limit_z: 65535
    shared_memory_per_block: 49152
    shared_memory_per_block_optin: 232448
    shared_memory_per_core: 233472
    l2_cache_size: 50000000
    device_memory_size: 80000000000
    memory_bandwidth: 3000000000000
  }
"""


@absltest.skipUnless(HAS_PLUGIN, "this Python lacks JAX's CUDA plugin")
@absltest.skipUnless(os.environ.get("CUDA_HOME"), "CUDA_HOME is not set")
class JaxCudaTest(parameterized.TestCase):
  @classmethod
  def setUpClass(cls):
    super().setUpClass()
    home = os.environ["CUDA_HOME"]
    os.environ["XLA_FLAGS"] = f"--xla_gpu_cuda_data_dir={home}"
    jax.config.update("jax_platforms", "cpu")
    cls.ops = tf_opkit.jax.load_library(library.path("everywhere"))
    jax.devices()  # This finds the plugin.
    gpus = topologies.get_topology_desc(
      platform="cuda", target_config=TARGET, topology="1x1x2"
    )
    cls.mesh = jax.sharding.Mesh(gpus.devices, ["batch"])

  def compiled(self, function, shape=expected.X.shape, axis=None):
    sharding = jax.NamedSharding(self.mesh, jax.sharding.PartitionSpec(axis))
    x = jax.ShapeDtypeStruct(shape, "float32", sharding=sharding)
    return jax.jit(function).lower(x).compile().as_text()

  @parameterized.parameters(*expected.CASES)
  def test_an_op_and_its_gradient_compile(self, name):
    def loss(x):
      return (
        expected.CASES[name][0](self.ops, x, jax.numpy.asarray) ** 2
      ).sum()

    text = self.compiled(jax.value_and_grad(loss))
    self.assertIn('custom_call_target="opkit::', text)

  def test_each_gpu_takes_its_own_shard(self):
    spec = jax.sharding.PartitionSpec("batch")
    sharded = jax.shard_map(
      jax.grad(lambda x: self.ops.cube(x).sum()),
      mesh=self.mesh,
      in_specs=spec,
      out_specs=spec,
    )
    text = self.compiled(sharded, (256, 8), "batch")
    self.assertRegex(text, r"f32\[128,8\].*opkit::CubeGrad")
    self.assertNotIn("all-gather", text)

  def test_the_plugin_refuses_a_call_with_no_handler(self):
    with self.assertRaisesRegex(jax.errors.JaxRuntimeError, "opkit::Absent"):
      self.compiled(lambda x: jax.ffi.ffi_call("opkit::Absent", x)(x))


if __name__ == "__main__":
  absltest.main()
