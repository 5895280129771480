"""The plain kernels' inputs, and the ways to compute the same without a custom op.

Each peer takes `m`, which has one host's functions under NumPy's names, and then the
op's inputs. `m.host` is the framework's own module.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

Peer = Callable[..., Any]
Inputs = Callable[[np.random.Generator, bool], Sequence[Any]]

_ROW = {"axis": -1, "keepdims": True}


class Kernel(NamedTuple):
  """An op.

  Attributes:
    source: Its file, from the repository's root.
    op: Its name.
    inputs: Makes its inputs, large or small.
    formula: The peer that suits every host, if one does.
    others: By host, the other peers and their names.
    is_held_out: Whether the header was not tuned to it. It then has no gradient.
  """

  source: str
  op: str
  inputs: Inputs
  formula: Peer | None
  others: Mapping[str, Mapping[str, Peer]]
  is_held_out: bool


def _shape(is_large: bool) -> tuple[int, int]:
  return (1024, 1024) if is_large else (4, 16)


def _normal(*ranks: int) -> Inputs:
  return lambda random, is_large: [
    random.normal(size=_shape(is_large)[-rank:]) for rank in ranks
  ]


def _logits(random: np.random.Generator, is_large: bool) -> list[Any]:
  n, d = _shape(is_large)
  return [random.normal(size=[n, d]), random.integers(d, size=n)]


def _sequences(random: np.random.Generator, is_large: bool) -> list[Any]:
  shape = (16, 128, 512) if is_large else (1, 4, 16)
  return [random.uniform(0.5, 0.95, shape), random.normal(size=shape)]


def _bags(random: np.random.Generator, is_large: bool) -> list[Any]:
  v, d, n, length = (8192, 128, 1024, 16) if is_large else (8, 16, 2, 2)
  return [random.normal(size=[v, d]), random.integers(v, size=[n, length])]


def _points(random: np.random.Generator, is_large: bool) -> list[Any]:
  b, side, c, n = (8, 64, 32, 4096) if is_large else (1, 4, 4, 4)
  # Some are outside. None is on a pixel, where the gradient jumps.
  points = random.integers(-1, side, [b, n, 2]) + (
    random.integers(1, 4, [b, n, 2]) / 4
  )
  return [random.normal(size=[b, side, side, c]), points]


def _gelu_tanh(m: Any, x: Any) -> Any:
  inner = math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)
  return 0.5 * x * (1 + m.tanh(inner))


def _layer_norm(m: Any, x: Any, w: Any, b: Any) -> Any:
  x = x - m.mean(x, **_ROW)
  return x * m.rsqrt(m.mean(x * x, **_ROW) + 1e-5) * w + b


def _softmax(m: Any, x: Any) -> Any:
  e = m.exp(x - m.stop_gradient(m.max(x, **_ROW)))
  return e / m.sum(e, **_ROW)


def _log_softmax(m: Any, x: Any) -> Any:
  x = x - m.stop_gradient(m.max(x, **_ROW))
  return x - m.log(m.sum(m.exp(x), **_ROW))


def _cross_entropy(m: Any, logits: Any, labels: Any) -> Any:
  top = m.stop_gradient(m.max(logits, axis=-1))
  total = m.sum(m.exp(logits - top[:, None]), axis=-1)
  places = m.arange(logits.shape[0]) * logits.shape[1] + labels
  return m.log(total) + top - m.take(m.reshape(logits, [-1]), places, axis=0)


def _huber(m: Any, x: Any, target: Any) -> Any:
  gap = m.abs(x - target)
  return m.mean(m.where(gap <= 1, 0.5 * gap * gap, gap - 0.5), axis=-1)


def _scan_in_tensorflow(m: Any, a: Any, x: Any) -> Any:
  steps = m.transpose(a, (1, 0, 2)), m.transpose(x, (1, 0, 2))
  h = m.host.scan(lambda h, s: s[0] * h + s[1], steps, m.zeros_like(x[:, 0]))
  return m.transpose(h, (1, 0, 2))


def _scan_in_jax(m: Any, a: Any, x: Any) -> Any:
  steps, start = (a.swapaxes(0, 1), x.swapaxes(0, 1)), m.zeros_like(x[:, 0])
  h = m.scan(lambda h, s: (s[0] * h + s[1],) * 2, start, steps)[1]
  return h.swapaxes(0, 1)


def _scan_in_torch(m: Any, a: Any, x: Any) -> Any:
  states = [x.new_zeros(())]
  for a_t, x_t in zip(a.unbind(1), x.unbind(1), strict=True):
    states.append(m.addcmul(x_t, a_t, states[-1]))
  return m.stack(states[1:], 1)


def _segment_sum(m: Any, table: Any, ids: Any) -> Any:
  bags = m.arange(math.prod(ids.shape)) // ids.shape[1]
  return m.host.sparse.segment_sum(table, m.reshape(ids, [-1]), bags)


def _resample(m: Any, image: Any, points: Any) -> Any:
  b, h, w, c = image.shape
  pixels, corner = m.reshape(image, [-1, c]), m.stop_gradient(m.floor(points))
  part, at = points - corner, m.astype(corner, "int32")
  first, terms = m.arange(b)[:, None] * (h * w), []
  for dx, dy in (0, 0), (0, 1), (1, 0), (1, 1):
    x, y = at[..., 0] + dx, at[..., 1] + dy
    is_inside = (x >= 0) & (x < w) & (y >= 0) & (y < h)
    weight = (part[..., 0] if dx else 1 - part[..., 0]) * (
      part[..., 1] if dy else 1 - part[..., 1]
    )
    places = m.where(is_inside, first + y * w + x, 0)
    weight = m.where(is_inside, weight, 0)
    terms.append(weight[..., None] * m.take(pixels, places, axis=0))
  return sum(terms[1:], terms[0])


def _grid_sample(m: Any, image: Any, points: Any) -> Any:
  grid = (
    points[:, None] * (2 / (image.shape[1] - 1)) - 1
  )  # The image is square.
  found = m.grid_sample(image.permute(0, 3, 1, 2), grid, align_corners=True)
  return found[:, :, 0].transpose(1, 2)


def _cosine(m: Any, x: Any, y: Any) -> Any:
  squares = m.sum(x * x, axis=-1), m.sum(y * y, axis=-1)
  return m.sum(x * y, axis=-1) * m.rsqrt(squares[0]) * m.rsqrt(squares[1])


def _kernel(
  name: str,
  inputs: Inputs,
  formula: Peer | None,
  source: str = "",
  op: str = "",
  **built_ins: Peer | Mapping[str, Peer],
) -> tuple[str, Kernel]:
  others = {
    host: x if isinstance(x, Mapping) else {"built-in": x}
    for host, x in built_ins.items()
  }
  return name, Kernel(
    source or f"tools/benchmarks/plain/{name}.cc",
    op or f"Plain{name.title().replace('_', '')}",
    inputs,
    formula,
    others,
    source == _HELD_OUT,
  )


def _everywhere(built_in: Peer) -> dict[str, Any]:
  return dict.fromkeys(["tensorflow", "jax", "torch"], built_in)


_HELD_OUT = "tools/benchmarks/plain/held_out.cc"
KERNELS = dict(
  [
    _kernel(
      "gelu",
      _normal(2),
      lambda m, x: 0.5 * x * (1 + m.erf(x * math.sqrt(0.5))),
      tensorflow=lambda m, x: m.gelu(x),
      jax=lambda m, x: m.gelu(x, approximate=False),
      torch=lambda m, x: m.gelu(x),
    ),
    _kernel(
      "gelu_tanh",
      _normal(2),
      _gelu_tanh,
      tensorflow=lambda m, x: m.gelu(x, approximate=True),
      jax=lambda m, x: m.gelu(x, approximate=True),
      torch=lambda m, x: m.gelu(x, approximate="tanh"),
    ),
    _kernel(
      "mish",
      _normal(2),
      lambda m, x: x * m.tanh(m.softplus(x)),
      torch=lambda m, x: m.mish(x),
    ),
    _kernel(
      "leaky_relu",
      _normal(2),
      lambda m, x: m.where(x > 0, x, 0.1 * x),
      **_everywhere(lambda m, x: m.leaky_relu(x, 0.1)),
    ),
    _kernel(
      "swiglu",
      _normal(2, 2),
      lambda m, gate, up: gate * m.sigmoid(gate) * up,
      "tf_ops/examples/swiglu/swiglu.cc",
      "Examples>SwiGlu",
      torch=lambda m, gate, up: m.silu(gate) * up,
    ),
    _kernel(
      "rms_norm",
      _normal(2, 1),
      lambda m, x, w: x * m.rsqrt(m.mean(x * x, **_ROW) + 1e-6) * w,
      "tf_ops/examples/rms_norm/rms_norm.cc",
      "Examples>RmsNorm",
      torch=lambda m, x, w: m.rms_norm(x, w.shape, w, 1e-6),
    ),
    _kernel(
      "layer_norm",
      _normal(2, 1, 1),
      _layer_norm,
      torch=lambda m, x, w, b: m.layer_norm(x, w.shape, w, b),
    ),
    _kernel(
      "softmax",
      _normal(2),
      _softmax,
      **_everywhere(lambda m, x: m.softmax(x, -1)),
    ),
    _kernel(
      "cross_entropy",
      _logits,
      _cross_entropy,
      tensorflow=lambda m, x, labels: (
        m.sparse_softmax_cross_entropy_with_logits(labels, x)
      ),
      torch=lambda m, x, labels: m.cross_entropy(x, labels, reduction="none"),
    ),
    _kernel(
      "huber",
      _normal(2, 2),
      _huber,
      torch=lambda m, x, y: m.huber_loss(x, y, reduction="none").mean(-1),
    ),
    _kernel(
      "scan",
      _sequences,
      None,
      op="PlainLinearScan",
      tensorflow={"tf.scan": _scan_in_tensorflow},
      jax={"lax.scan": _scan_in_jax},
      torch={"loop": _scan_in_torch},
    ),
    _kernel(
      "bag",
      _bags,
      lambda m, table, ids: m.sum(m.take(table, ids, axis=0), axis=1),
      op="PlainEmbeddingBag",
      tensorflow=_segment_sum,
      torch=lambda m, table, ids: m.host.nn.functional.embedding_bag(
        ids, table, mode="sum"
      ),
    ),
    _kernel(
      "resampler", _points, _resample, op="PlainResample", torch=_grid_sample
    ),
    _kernel(
      "softplus",
      _normal(2),
      lambda m, x: m.relu(x) + m.log1p(m.exp(-m.abs(x))),
      _HELD_OUT,
      **_everywhere(lambda m, x: m.softplus(x)),
    ),
    _kernel(
      "elu",
      _normal(2),
      lambda m, x: m.where(x > 0, x, m.expm1(x)),
      _HELD_OUT,
      **_everywhere(lambda m, x: m.elu(x)),
    ),
    _kernel(
      "hard_swish",
      _normal(2),
      lambda m, x: x * m.relu6(x + 3) * (1 / 6),
      _HELD_OUT,
      torch=lambda m, x: m.hardswish(x),
    ),
    _kernel(
      "snake", _normal(2), lambda m, x: x + m.square(m.sin(x)), _HELD_OUT
    ),
    _kernel(
      "log_softmax",
      _normal(2),
      _log_softmax,
      _HELD_OUT,
      **_everywhere(lambda m, x: m.log_softmax(x, -1)),
    ),
    _kernel(
      "l2_normalize",
      _normal(2),
      lambda m, x: x * m.rsqrt(m.sum(x * x, **_ROW) + 1e-12),
      _HELD_OUT,
      tensorflow=lambda m, x: m.l2_normalize(x, -1),
      torch=lambda m, x: m.normalize(x, dim=-1),
    ),
    _kernel(
      "cosine",
      _normal(2, 2),
      _cosine,
      _HELD_OUT,
      torch=lambda m, x, y: m.cosine_similarity(x, y, -1),
    ),
  ]
)
