"""TensorFlow as a host of random programs."""

import contextlib
import functools
import tempfile

import tensorflow as tf

import tf_opkit
from tests.portable.random_hosts import in_tensorflow, random_cases

tf.config.set_visible_devices([], "GPU")

NAME = "tensorflow"
STEPS = ["grad"] * 6 + ["vmap", "function", "xla"] * 3
STEPS += ["jvp", "export", "cond", "loop", "loop_over", "checkpoint", "dataset"]
NOT_AROUND = {"checkpoint": ["jvp", "export"], "grad": ["checkpoint"]}

cast, complex, dtype, exp = tf.cast, tf.complex, tf.as_dtype, tf.exp
real, stack, unstack = tf.math.real, tf.stack, tf.unstack
stop_gradient, total = tf.stop_gradient, tf.reduce_sum
_traced = functools.partial(tf.function, autograph=False)


def sum(x, axes):
  return tf.reduce_sum(x, list(axes))


def flip(x, axes):
  return tf.reverse(x, list(axes)) if axes else x


def pad(x, rank):
  return tf.pad(x, [(0, 0)] * (rank - 1) + [(0, 1)])


def load(source):
  return tf_opkit.load_sources(source, cuda=False, copts=["-O0"])


def run(function, arrays, _):
  return [y.numpy() for y in function(*map(tf.constant, arrays))]


def as_model(function, _):
  return contextlib.nullcontext(_traced(lambda x, w: function(x, w)))


def _signature(step):
  """The option leaves the sizes unknown, and the rank too where the axis is None."""
  if not step.option:
    return [tf.TensorSpec(shape) for shape in step.shapes]
  return [
    tf.TensorSpec(None if axis is None else [None] * len(shape))
    for shape, axis in zip(step.shapes, step.axes, strict=True)
  ]


def grad(f, step):
  def slopes(x, w):
    with tf.GradientTape() as tape:
      tape.watch(chosen := [(x, w)[i] for i in step.chosen()])
      value = random_cases.loss(in_tensorflow, f, x, w)
    return [tf.convert_to_tensor(x) for x in tape.gradient(value, chosen)]

  return slopes


def jvp(f, step):
  def tangents(x, w):
    chosen = [(x, w)[i] for i in step.chosen()]
    with tf.autodiff.ForwardAccumulator(
      chosen, [x / 2 for x in chosen]
    ) as mode:
      ys = f(x, w)
    return mode.jvp(ys, tf.UnconnectedGradients.ZERO)

  return tangents


def _batched(f, step, mapper):
  def batched(x, w):
    batches = {}
    for i in step.chosen():
      order = list(range(len(step.shapes[i])))
      batches[i] = tf.transpose((x, w)[i], [order.pop(step.axes[i]), *order])
    return mapper(lambda items: f(items.get(0, x), items.get(1, w)), batches)

  return batched


def vmap(f, step):
  return _batched(f, step, functools.partial(tf.vectorized_map, warn=False))


def loop_over(f, step):
  types = [tf.float32] * step.count
  return _batched(
    f, step, functools.partial(tf.map_fn, fn_output_signature=types)
  )


def function(f, step):
  return _traced(f, _signature(step))


def xla(f, step):
  return _traced(f, _signature(step), jit_compile=True)


def checkpoint(f, _):
  return tf.recompute_grad(f)


def cond(f, step):
  return lambda x, w: tf.nest.flatten(
    tf.cond(
      tf.equal(total(x) >= 0, step.option), lambda: f(x, w), lambda: f(x / 2, w)
    )
  )


def loop(f, _):
  def looped(x, w):
    def body(ys):
      return [[(a + b) / 2 for a, b in zip(ys, f(x / 2, w), strict=True)]]

    return tf.while_loop(lambda _: True, body, [f(x, w)], maximum_iterations=2)[
      0
    ]

  return looped


def dataset(f, _):
  def element(x, w):
    mapped = tf.data.Dataset.from_tensors((x, w)).map(
      _traced(lambda x, w: tuple(f(x, w)))
    )
    return list(mapped.get_single_element())

  return element


def export(f, step):
  model = tf.Module()
  model.f = function(f, step)
  with tempfile.TemporaryDirectory() as folder:
    tf.saved_model.save(model, folder)
    loaded = tf.saved_model.load(folder)
  return lambda x, w: loaded.f(x, w)
