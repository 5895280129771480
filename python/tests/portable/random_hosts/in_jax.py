"""JAX as a host of random programs."""

import contextlib

import jax
import numpy as np
from jax import numpy as jnp

import tf_opkit.jax
from tests.portable.random_hosts import in_jax, random_cases

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 2)
jax.config.update("jax_disable_most_optimizations", True)

NAME = "jax"
STEPS = ["grad"] * 6 + ["vmap"] * 5 + ["jit", "shard_map", "export"] * 2
STEPS += ["explicit_mesh", "explicit_mesh", "auto_mesh", "jvp", "checkpoint"]
STEPS += ["cond", "loop", "loop_over"]
NOT_AROUND = {"shard_map": ["shard_map", "export"], "export": ["jvp", "vmap"]}
P = jax.sharding.PartitionSpec

dtype, exp, real, stack, total = (
  jnp.dtype,
  jnp.exp,
  jnp.real,
  jnp.stack,
  jnp.sum,
)
complex, stop_gradient, unstack = jax.lax.complex, jax.lax.stop_gradient, list


def cast(x, name):
  return x if x.dtype == name else x.astype(name)


def sum(x, axes):
  return x.sum(tuple(axes))


def flip(x, axes):
  return jnp.flip(x, tuple(axes))


def pad(x, rank):
  return jax.lax.pad(x, x.dtype.type(0), [(0, 0, 0)] * (rank - 1) + [(0, 1, 0)])


def load(source):
  tf_opkit.build_library(
    source, library := source.with_suffix(".so"), cuda=False, copts=["-O0"]
  )
  return tf_opkit.jax.load_library(library)


def _with_types(dtypes):
  return jax.enable_x64(bool(dtypes & {"float64", "int64", "complex128"}))


@contextlib.contextmanager
def as_model(function, dtypes):
  with _with_types(dtypes):
    yield jax.jit(lambda x, w: function(x, w))


def run(function, arrays, dtypes):
  with _with_types(dtypes):
    ys = function(*map(jnp.asarray, arrays))
  # JAX cannot gather an empty array that is sharded.
  return [np.asarray(y) if y.size else np.zeros(y.shape) for y in ys]


def _mesh(kind):
  kind = getattr(jax.sharding.AxisType, kind)
  return jax.make_mesh((2,), ("d",), axis_types=(kind,))


def grad(f, step):
  slopes = jax.grad(
    lambda x, w: random_cases.loss(in_jax, f, x, w), step.chosen()
  )
  return lambda x, w: list(slopes(x, w))


def jvp(f, _):
  return lambda x, w: jax.jvp(f, (x, w), (x, w))[1]


def vmap(f, step):
  return jax.vmap(f, step.axes)


def jit(f, _):
  return jax.jit(f)


def checkpoint(f, _):
  return jax.checkpoint(f)


def cond(f, step):
  return lambda x, w: jax.lax.cond(
    (x.sum() >= 0) == step.option, f, lambda x, w: f(x / 2, w), x, w
  )


def loop(f, _):
  def body(ys, x, w):
    return jax.tree.map(lambda a, b: (a + b) / 2, ys, f(x / 2, w))

  return lambda x, w: jax.lax.fori_loop(
    0, 2, lambda _, ys: body(ys, x, w), f(x, w)
  )


def loop_over(f, step):
  def looped(x, w):
    def body(items):
      return f(items.get(0, x), items.get(1, w))

    return jax.lax.map(body, {i: (x, w)[i] for i in step.chosen()})

  return looped


def shard_map(f, step):
  """Each device takes one item. The option turns off JAX's check of types."""
  specs = tuple(P() if axis is None else P("d") for axis in step.axes)

  def body(*arrays):
    items = [x[0] if i in step.chosen() else x for i, x in enumerate(arrays)]
    return [y[None] for y in f(*items)]

  def mapped(x, w):
    mesh = jax.sharding.get_abstract_mesh()
    if mesh.explicit_axes:
      x, w = jax.sharding.reshard((x, w), specs)
    return jax.shard_map(
      body,
      mesh=_mesh("Auto") if mesh.empty else mesh,
      in_specs=specs,
      out_specs=P("d"),
      check_vma=not step.option,
    )(x, w)

  return mapped


def explicit_mesh(f, step, kind="Explicit"):
  """Splits the first axis of an even size, or with the option the last."""
  pairs = zip(step.dims[0], step.shapes[0], strict=True)
  even = [name for name, size in pairs if size % 2 == 0]
  split = even[-step.option] if even else None
  specs = [
    P(*("d" if x == split else None for x in dims)) for dims in step.dims
  ]
  specs = [x if i in step.chosen() else P() for i, x in enumerate(specs)]

  def sharded(x, w):
    with jax.set_mesh(_mesh(kind)):
      return f(*jax.device_put([x, w], specs))

  return sharded


def auto_mesh(f, step):
  return explicit_mesh(f, step, "Auto")


def export(f, step):
  """Saves once, and loads for each call. The option makes the sizes symbols."""
  shapes, saved = step.shapes, []
  if step.option:
    scope = jax.export.SymbolicScope()
    shapes = [
      jax.export.symbolic_shape(",".join(x), scope=scope) for x in step.dims
    ]

  def loaded(x, w):
    if not saved:
      forms = [jax.ShapeDtypeStruct(shape, "float32") for shape in shapes]
      exported = jax.export.export(jax.jit(f))(*forms)
      saved.append(exported.serialize(step.later_derivatives))
    return jax.export.deserialize(saved[0]).call(x, w)

  return loaded
