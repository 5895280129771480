"""PyTorch as a host of random programs."""

import contextlib
import io
import os

import torch
import torch.utils.checkpoint
from torch.autograd import forward_ad
from torch.fx.experimental import proxy_tensor

import tf_opkit.torch
from tests.portable.random_hosts import in_torch, random_cases

torch.compiler.config.recompile_limit = 1000  # Cases share their code objects.
torch.compiler.config.accumulated_recompile_limit = 1000

NAME = "torch"
STEPS = ["grad"] * 4 + ["func_grad"] * 3 + ["vmap"] * 5 + ["compile"] * 3
STEPS += ["export", "export", "autocast", "jvp", "dual", "checkpoint", "cond"]
STEPS += ["fx", "make_fx", "inference_mode"]
_TRANSFORMS = ["vmap", "func_grad", "jvp"]
NOT_AROUND = {
  "autocast": ["fx"],  # Its graph keeps no mode.
  "checkpoint": ["func_grad", "fx"],
  "compile": [*_TRANSFORMS, "dual", "fx", "make_fx"],
  "cond": ["func_grad", "jvp", "dual", "fx"],
  "dual": [*_TRANSFORMS, "dual", "fx", "export"],
  "export": ["cond", "fx"],
  "func_grad": ["checkpoint", "cond", "export", "fx"],
  "grad": [*_TRANSFORMS, "compile", "cond", "fx", "export", "inference_mode"],
  "jvp": ["dual", "fx"],
  "vmap": ["fx"],
}
BACKEND = os.environ.get("OPKIT_TEST_TORCH_BACKEND", "aot_eager")

complex, exp, real = torch.complex, torch.exp, torch.real
stack, stop_gradient, total = torch.stack, torch.detach, torch.sum


def dtype(name):
  return getattr(torch, name)


def cast(x, name):
  return x.to(dtype(name))


def sum(x, axes):
  return x.sum(tuple(axes)) if len(axes) else x


def flip(x, axes):
  return x.flip(tuple(axes))


def pad(x, _):
  return torch.nn.functional.pad(x, (0, 1))


def unstack(x):
  return list(x.unbind())


def after_layer(x):
  """Returns x in the type that a linear layer would give it."""
  return x.bfloat16() if torch.is_autocast_enabled("cpu") else x


def load(source):
  tf_opkit.build_library(
    source, library := source.with_suffix(".so"), cuda=False, copts=["-O0"]
  )
  return tf_opkit.torch.load_library(library)


def run(function, arrays, _):
  try:
    return [y.detach().numpy() for y in function(*map(torch.tensor, arrays))]
  finally:  # An error in an exported torch.func transform leaves that transform on.
    torch._C._functorch.pop_dynamic_layer_stack_and_undo_to_depth(0)


class _Module(torch.nn.Module):
  def __init__(self, function):
    super().__init__()
    self.function = function

  def forward(self, x, w):
    return self.function(x, w)


def as_model(function, _):
  return contextlib.nullcontext(_Module(function))


def _examples(step):
  return tuple(torch.ones(shape) for shape in step.shapes)


def grad(f, step):
  def slopes(x, w):
    arrays, chosen = [x, w], step.chosen()
    for i in chosen:
      if not arrays[i].requires_grad:
        arrays[i] = arrays[i].detach().requires_grad_()
    with torch.enable_grad():
      value = random_cases.loss(in_torch, f, *arrays)
    keep = step.later_derivatives > 0
    return list(
      torch.autograd.grad(value, [arrays[i] for i in chosen], create_graph=keep)
    )

  return slopes


def func_grad(f, step):
  slopes = torch.func.grad(
    lambda x, w: random_cases.loss(in_torch, f, x, w), step.chosen()
  )
  return lambda x, w: list(slopes(x, w))


def jvp(f, _):
  return lambda x, w: torch.func.jvp(f, (x, w), (x / 2, w / 2))[1]


def dual(f, _):
  def tangents(x, w):
    with forward_ad.dual_level():
      ys = f(forward_ad.make_dual(x, x / 2), w)
      pairs = [forward_ad.unpack_dual(y) for y in ys]
    return [y * 0 if tangent is None else tangent for y, tangent in pairs]

  return tangents


def vmap(f, step):
  return torch.vmap(f, step.axes)


def compile(f, step):
  """The option makes the sizes symbols."""
  return torch.compile(f, backend=BACKEND, fullgraph=True, dynamic=step.option)


def export(f, step):
  """Saves and loads. The option makes the sizes symbols."""
  size = torch.export.Dim.AUTO if step.option else torch.export.Dim.STATIC
  sizes = [[size] * len(shape) for shape in step.shapes]
  exported = torch.export.export(
    _Module(f), _examples(step), dynamic_shapes=sizes
  )
  torch.export.save(exported, saved := io.BytesIO())
  loaded = torch.export.load(io.BytesIO(saved.getvalue())).module()
  return lambda x, w: loaded(x, w)


def fx(f, _):
  return torch.fx.symbolic_trace(_Module(f))


def make_fx(f, step):
  mode = "symbolic" if step.option else "real"
  return proxy_tensor.make_fx(_Module(f), tracing_mode=mode)(*_examples(step))


def autocast(f, _):
  return torch.autocast("cpu", torch.bfloat16)(f)


def inference_mode(f, _):
  return torch.inference_mode()(f)


def checkpoint(f, _):
  return lambda x, w: torch.utils.checkpoint.checkpoint(
    f, x, w, use_reentrant=False
  )


def cond(f, step):
  def branch(scale):
    return lambda x, w: [
      y.clone(memory_format=torch.contiguous_format) for y in f(x * scale, w)
    ]

  return lambda x, w: torch.cond(
    (x.sum() >= 0) == step.option, branch(1), branch(0.5), (x, w)
  )
