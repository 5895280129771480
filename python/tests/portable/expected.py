"""What testdata/everywhere.cc must give in any host, worked out by NumPy."""

import numpy as np

X = np.random.default_rng(0).normal(size=(3, 4)).astype(np.float32)
W = np.float32([[1, 2, 3, 4]] * 3)
N = np.int32([[2, 0, -1, 3]] * 3)
Z = (X + 1j * W).astype(np.complex64)

# A function of the ops, x and what makes a tensor; its value; its sum's gradient.
CASES = {
  "cube": (lambda ops, x, _: ops.cube(x, k=2), 2 * X**3, 6 * X**2),
  "default": (lambda ops, x, _: ops.cube(x), X**3, 3 * X**2),
  "part": (lambda ops, x, t: ops.weigh(x, t(W), t(N)).y, X * W * N, W * N),
  "held": (lambda ops, x, t: sum(ops.weigh(x, x, t(N))[i] for i in (0, 1)), (X + 1) * X * N, X * N),
  "lists": (lambda ops, x, _: ops.sums([x, x * x, x])[1], 2 * (X + X**2), 2 + 4 * X),
  "windows": (lambda ops, x, _: ops.windows(x * x), (X * X).reshape(3, 2, 2).sum(2), 2 * X),
  "constants": (lambda ops, x, _: ops.spread(x, [x.shape[0], 8], 2), np.resize(X, (2, 3, 8)), 4 + 0 * X),
}  # fmt: skip

ATTRS = {"i": -(2**62), "f": -2.25, "b": False, "s": "é", "ints": [0, 2**40]}
ATTRS |= {"floats": [1.5, 0.0], "strings": ["", "b" * 300]}
ECHO = f"<{-(2**62)} -2.25 0 é int32 0 {2**40} 1.5 0  {'b' * 300} >"
DEFAULT_ECHO = "<-3 0.5 1 a float16 7 >"
MORE_ATTRS = {"shape": [0, None], "shapes": [[], [2]], "bools": [True, False]}
MORE_ECHO = "<[0, ?] [] [2] 1 0 int32 >"


def formula(how, a, b):
  return {
    "signed": int((a - 7) / 2) + int(np.fmod(b - 7, 3)) + 9,
    "bounds": min(a, 4) + max(2 * a, b),
    "branch": a if a >= b else b + 1,
    "same": 1 if a != b else 2,
    "value": a + b,
  }[how]


def close(found, wanted):
  assert np.shape(found) == np.shape(wanted), (
    np.shape(found),
    np.shape(wanted),
  )
  np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-6)
