"""Makes random programs, which call either an op or its formula in a host's own ops.

A program is a function of two float32 arrays, x and w, that returns a list of them.
Each step, such as `grad` or `vmap`, makes one such function of another. A host is a
module with the array functions that are used here, and with a function for each of
its STEPS. Its NOT_AROUND lists the steps that it cannot put around a step.
"""

import dataclasses
import pickle
import random

import numpy as np

from tests.portable.random_hosts import random_ops

REVERSE = {"grad", "func_grad"}
FORWARD = {"jvp", "dual"}
BATCHING = {"vmap", "loop_over", "shard_map"}
OUTERMOST = {"explicit_mesh", "auto_mesh", "dataset", "inference_mode"}
# How the op is called. Most calls are plain.
STYLES = ["plain"] * 8 + ["pickled", "numpy_attrs", "list_as_input"]
STYLES += ["reused_lists", "weight_as_attr", "string_as_list"] * 2


@dataclasses.dataclass
class Step:
  name: str
  axes: tuple  # Of x and of w, for a batch. None leaves that one out of a batch or a gradient.
  option: bool  # Each step has its own use for this.
  dims: tuple  # The names of the axes of x and of w, as the new function takes them.
  shapes: tuple
  count: int  # How many arrays it returns.
  later_derivatives: int = 0

  def chosen(self):
    return tuple(i for i, axis in enumerate(self.axes) if axis is not None)

  def __repr__(self):
    return f"{self.name}(axes={self.axes}, option={self.option})"


@dataclasses.dataclass
class Case:
  host: str
  op: int
  attrs: dict
  copies: int
  style: str
  results: list  # The places of the output tensors that are used.
  steps: list  # From the innermost.
  shapes: tuple
  rebuilds: bool

  def count(self, *names):
    return sum(step.name in names for step in self.steps)

  def derivatives(self):
    return self.count(*REVERSE, *FORWARD)

  def arrays(self):
    """Returns x and w. They are positive, so that rounding errors stay small."""
    rng = np.random.default_rng(0)
    return [np.float32(rng.integers(4, 17, x) / 16) for x in self.shapes]


def _step_names(rng, host, op):
  # Most programs ask for no more gradients than the op has.
  allowed = op.order + (rng.random() < 0.2)
  length, names = rng.choice([0, 1, 2, 2, 2, 3, 3, 4]), []
  while len(names) < length and not OUTERMOST.intersection(names):
    name = rng.choice(host.STEPS)
    is_possible = all(name not in host.NOT_AROUND.get(x, ()) for x in names)
    if is_possible and allowed >= (cost := name in REVERSE | FORWARD):
      names.append(name)
      allowed -= cost
  return names


def random_case(seed, index, host, ops):
  rng = random.Random(f"{seed} {index} {host.NAME}")
  op = rng.choice(ops)
  names = _step_names(rng, host, op)
  total = len(op.tensors(op.outputs))
  results = sorted(rng.sample(range(total), rng.randint(1, total)))
  sizes = {x: rng.choice([0, 1, 1, *[2, 2, 3, 4] * 4]) for x in "abc"}
  dims, count, steps = [[*"abc"[: op.rank]] for _ in "xw"], len(results), []
  for i, name in enumerate(names):
    axes = [rng.randint(0, len(x)) if name == "vmap" else 0 for x in dims]
    if rng.random() < 0.5:
      axes[rng.randrange(2)] = None
    if name in BATCHING:
      sizes[f"n{i}"] = (
        2 if name == "shard_map" else rng.choice([0, 1, 2, 2, 3, 4])
      )
      dims = [
        x if axis is None else [*x[:axis], f"n{i}", *x[axis:]]
        for x, axis in zip(dims, axes, strict=True)
      ]
    if name in REVERSE:
      count = 2 - axes.count(None)
    shapes = tuple(tuple(map(sizes.get, x)) for x in dims)
    later = sum(x in REVERSE | FORWARD for x in names[i + 1 :])
    option = rng.random() < 0.5
    steps.append(Step(name, tuple(axes), option, dims, shapes, count, later))

  attrs = {x: rng.choice([*random_ops.ATTRS[x].factors]) for x in op.attrs}
  possible = {
    "pickled": not hasattr(host, "ALWAYS_TRACES"),
    "weight_as_attr": "k" in attrs,
    "list_as_input": op.rank,
    "string_as_list": attrs.get("tags"),
  }
  return Case(
    host=host.NAME,
    op=ops.index(op),
    attrs={name: x for name, x in attrs.items() if x is not None},
    copies=rng.choice([0, 1, 2, 2, 3]),
    style=rng.choice([x for x in STYLES if possible.get(x, True)]),
    results=results,
    steps=steps,
    shapes=tuple(tuple(map(sizes.get, x)) for x in dims),
    rebuilds=rng.random() < 0.2,
  )


def _inputs(host, op, case, x, w):
  """Returns each input of the op, but the constant one, as a list of arrays."""
  inputs = {}
  for arg in (arg for arg in op.inputs if arg.layout != "constant"):
    inputs[arg.name] = []
    for i, dtype in enumerate(op.dtypes(arg)):
      value = x if arg.name == "x" or i == 1 else w
      if arg.layout in ("row", "scalar"):
        value = host.sum(value, range(op.rank - (arg.layout == "row"))) / 8
      if not arg.is_floating():
        value = host.cast(value * 2, "int32")
      if "complex" in dtype:
        value = host.complex(value, value * value / 4)
      inputs[arg.name].append(host.cast(value, dtype))
  if case.count("autocast") and op.dtype == "float32":
    inputs["x"] = [host.after_layer(x)]
  return inputs


def _formula(host, op, case, inputs, weight):
  """Returns the op's output tensors, from the host's own ops."""
  wide = op.dtype if "complex" in op.dtype else "float32"
  axes = range(op.rank)

  def read(tensor):
    value = inputs[tensor.arg.name][tensor.index]
    if tensor.arg in op.no_gradient:
      value = host.stop_gradient(value)
    value = host.cast(value, wide)
    return host.flip(value, axes) if tensor.arg.layout == "reversed" else value

  if case.style == "list_as_input":
    inputs["x"] = [host.stack(host.unstack(inputs["x"][0]))]
  factors = {
    x: random_ops.ATTRS[x].factors[case.attrs.get(x)] for x in op.attrs
  }
  if case.style == "weight_as_attr":
    factors["k"] = host.cast(weight, wide)
  x, outputs = read(random_ops.Tensor(op.inputs[0], 0)), []
  for tensor in op.tensors(op.outputs):
    arg, parts = tensor.arg, []
    for term in (term for term in op.terms if term.target == tensor):
      parts.append(term.scale)
      for name in term.attrs:
        parts[-1] = factors[name] * parts[-1]
      for factor in term.factors:
        parts[-1] = read(factor) * parts[-1]
    y = host.exp(x) if arg == random_ops.EXP else sum(parts[1:], parts[0])
    if arg.layout == "reversed":
      y = host.flip(y, axes)
    elif arg.layout in ("scalar", "sums"):
      y = host.sum(y, axes if arg.layout == "scalar" else axes[-1:])
    elif arg.layout == "padded":
      y = host.pad(y, op.rank)
    elif arg.layout == "tiled":
      y = host.stack([y, y, y])[: case.copies]
    y = host.cast(
      y if arg.is_floating() else host.real(y), op.dtypes(arg)[tensor.index]
    )
    outputs.append(host.stop_gradient(y) if arg in op.no_gradient else y)
  return outputs


def _call(host, op, case, inputs, weight, function):
  """Returns the op's output tensors, from the op."""
  given = dict(case.attrs)
  for arg in op.inputs:
    if arg.layout == "constant":
      given["copies"] = (case.copies,) if arg.type == "int32" else case.copies
  if case.style == "numpy_attrs":
    for name in [x for x in given if x in ("k", "m", "ks", "ms", "copies")]:
      value = np.array(given[name])[()]
      given[name] = list(value) if value.ndim and name != "copies" else value
  if case.style == "reused_lists":
    given = {
      k: list(v) if isinstance(v, tuple) else v for k, v in given.items()
    }
  if case.style == "weight_as_attr":
    given["k"] = weight
  if case.style == "string_as_list":
    given["tags"] = given["tags"][0]
  for arg in op.inputs:
    if arg.layout != "constant":
      given[arg.name] = (
        inputs[arg.name] if arg.is_list() else inputs[arg.name][0]
      )
  if case.style == "list_as_input":
    given["x"] = host.unstack(given["x"])
  if "N * T" in {x.type for x in op.outputs} - {x.type for x in op.inputs}:
    given["N"] = op.length
  result = function(**given)
  if case.style == "reused_lists":
    for value in given.values():
      if isinstance(value, list):
        value.append(4)
  if case.style == "pickled" and not case.steps:
    result = pickle.loads(pickle.dumps(result))
  outputs = []
  for arg in op.outputs:
    each = getattr(result, arg.name) if op.outputs[1:] else result
    for i, dtype in enumerate(op.dtypes(arg)):
      outputs.append(y := each[i] if arg.is_list() else each)
      if not case.count("autocast", "fx"):
        assert y.dtype == host.dtype(dtype), f"{arg.name} has the wrong type"
  return outputs


def loss(host, function, x, w):
  """Has a small term in x and in w, as a regularizer gives, so no gradient is None."""
  return sum([host.total(y * y) for y in [*function(x, w), x / 16, w / 16]]) / 8


def program(host, op, case, function=None):
  """Returns the case's program, which calls `function` or else uses the formula."""
  if case.style == "pickled":
    function = pickle.loads(pickle.dumps(function))

  def innermost(x, w):
    inputs = _inputs(host, op, case, x, w)
    weight = host.total(w) / 8 if case.style == "weight_as_attr" else None
    if function is None:
      outputs = _formula(host, op, case, inputs, weight)
    else:
      outputs = _call(host, op, case, inputs, weight, function)
    outputs = [outputs[i] for i in case.results]
    if "complex" in op.dtype:
      outputs = [
        host.real(host.cast(y, op.dtype) * (1 - 0.5j)) for y in outputs
      ]
    return [host.cast(y, "float32") for y in outputs]

  composed = innermost
  for step in case.steps:
    composed = getattr(host, step.name)(composed, step)
  return composed
