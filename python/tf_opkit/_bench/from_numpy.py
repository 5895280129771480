"""Records what a NumPy function does to its arrays, through NumPy's protocols."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from tf_opkit._bench.formula import (
  OPERATORS,
  Formula,
  UntranslatableError,
  Value,
  leaves,
)

_MAX_STEPS = 300  # Compiling an unrolled loop would take the whole run.

# The step for each ufunc of NumPy's, or of SciPy's.
_UFUNCS = {
  **{
    name: name
    for name in (
      *("add", "matmul", "maximum", "minimum", "logaddexp", "invert", "sign"),
      *("exp", "expm1", "log", "log1p", "sqrt", "square", "reciprocal"),
      *("sin", "cos", "tan", "sinh", "cosh", "tanh", "erf", "erfc"),
      *("floor", "ceil"),
    )
  },
  **{"subtract": "sub", "multiply": "mul", "power": "pow", "negative": "neg"},
  **{"divide": "truediv", "true_divide": "truediv", "rint": "round"},
  **{"absolute": "abs", "fabs": "abs", "expit": "sigmoid"},
  **{"arctan": "atan", "arctan2": "atan2", "equal": "eq", "not_equal": "ne"},
  **{"less": "lt", "less_equal": "le", "greater": "gt", "greater_equal": "ge"},
  **{"logical_and": "and_", "bitwise_and": "and_", "logical_not": "invert"},
  **{"logical_or": "or_", "bitwise_or": "or_"},
}


def is_float(dtype: Any) -> bool:
  """Whether a NumPy type is a real floating-point one."""
  return bool(dtype.kind == "f" or dtype.name == "bfloat16")


def _common_type(operands: Sequence[Any]) -> Any:
  """Promotes as JAX and PyTorch do: neither a constant nor an integer widens floats."""
  traced = [x.dtype for x in operands if isinstance(x, Traced)]
  if floats := list(filter(is_float, traced)):
    return max(floats, key=lambda x: x.itemsize)
  dtype = np.result_type(*map(_value, operands))
  return np.dtype(np.float32) if is_float(dtype) else dtype


def _value(item: Any) -> Any:
  return item.value if isinstance(item, Traced) else item


def _mapped(function: Callable[[Any], Any], item: Any) -> Any:
  if isinstance(item, list | tuple):
    items = [_mapped(function, x) for x in item]
    return items if isinstance(item, list) else tuple(items)
  return function(item)


def _step(name: str, value: Any, /, *args: Any, **kwargs: Any) -> "Traced":
  """Records a step whose result is `value`."""
  formula = next(x.formula for x in leaves(args) if isinstance(x, Traced))
  if len(formula.steps) == _MAX_STEPS:
    raise UntranslatableError(f"it has more than {_MAX_STEPS} steps")
  args = _mapped(lambda x: x.name if isinstance(x, Traced) else x, args)
  return Traced(formula, formula.add(name, *args, **kwargs), np.asarray(value))


def _promoted(operands: Sequence[Any], keeps_numbers: bool) -> list[Any]:
  dtype = _common_type(operands)

  def converted(x: Any) -> Any:
    if isinstance(x, Traced):
      return x.astype(dtype)
    if keeps_numbers and not np.ndim(x):
      return np.asarray(x).item()
    return np.asarray(x, dtype)

  return list(map(converted, operands))


def _like(value: Any, operands: Sequence[Any]) -> Any:
  """Undoes NumPy's widening of a floating-point result."""
  value, dtype = np.asarray(value), _common_type(operands)
  is_widened = is_float(value.dtype) and is_float(dtype)
  return value.astype(dtype, copy=False) if is_widened else value


def _reduction(name: str) -> Callable[..., Any]:
  def reduce(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    axes = range(a.ndim) if axis is None else np.atleast_1d(axis).tolist()
    options = {"axis": tuple(axes), "keepdims": keepdims}
    value = getattr(np, name)(a.value, **options)
    return _step(name, _like(value, [a]), a, **options)

  return reduce


def _joining(name: str, function: Any) -> Callable[..., Any]:
  def join(arrays: Any, axis: int = 0) -> Any:
    parts = _promoted(arrays, False)
    return _step(name, function(_mapped(_value, parts), axis), parts, axis=axis)

  return join


def _reshaping(function: Any) -> Callable[..., Any]:
  def reshape(a: Any, *args: Any, **kwargs: Any) -> Any:
    value = function(a.value, *args, **kwargs)
    return _step("reshape", value, a, value.shape)

  return reshape


def _where(condition: Any, x: Any, y: Any) -> Any:
  args = condition, *_promoted([x, y], False)
  return _step("where", np.where(*map(_value, args)), *args)


def _clip(a: Any, a_min: Any = None, a_max: Any = None) -> Any:
  a = a if a_min is None else np.maximum(a, a_min)
  return a if a_max is None else np.minimum(a, a_max)


def _var(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
  centered = a - a.mean(axis, keepdims=True)
  return np.square(centered).mean(axis, keepdims=keepdims)


def _take(a: Any, indices: Any, axis: int | None = None) -> Any:
  a, axis = (a.ravel(), 0) if axis is None else (a, axis % a.ndim)
  value = np.take(_value(a), _value(indices), axis)
  return _step("take", value, a, indices, axis=axis)


def _transpose(a: Any, axes: Any = None) -> Any:
  axes = tuple(range(a.ndim)[::-1] if axes is None else axes)
  return _step("transpose", a.value.transpose(axes), a, axes)


def _split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
  parts = np.split(np.arange(ary.shape[axis]), indices_or_sections)
  before = (slice(None),) * (axis % ary.ndim)
  return [ary[(*before, slice(int(x[0]), int(x[-1]) + 1))] for x in parts]


def _einsum(subscripts: str, *operands: Any) -> Any:
  args = subscripts, *_promoted(operands, False)
  return _step("einsum", np.einsum(*map(_value, args)), *args)


# NumPy's other functions, with those of their parameters that hosts have too.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
  **{name: _reduction(name) for name in ("sum", "mean", "prod", "max", "min")},
  **{"amax": _reduction("max"), "amin": _reduction("min")},
  **{
    name: _reshaping(getattr(np, name))
    for name in ("reshape", "ravel", "squeeze", "expand_dims")
  },
  "clip": _clip,
  "concatenate": _joining("concat", np.concatenate),
  "copy": lambda a: a,
  "cumsum": lambda a, axis: _step("cumsum", a.value.cumsum(axis), a, axis=axis),
  "dot": lambda a, b: a @ b,
  "einsum": _einsum,
  "flatten": _reshaping(np.ravel),
  "norm": lambda x, *, axis=None, keepdims=False: np.sqrt(
    np.square(x).sum(axis, keepdims=keepdims)
  ),
  "ones_like": lambda a: np.ones_like(a.value),
  "round": lambda a: np.rint(a),
  "split": _split,
  "stack": _joining("stack", np.stack),
  "std": lambda a, axis=None, *, keepdims=False: np.sqrt(
    _var(a, axis, keepdims=keepdims)
  ),
  "take": _take,
  "transpose": _transpose,
  "var": _var,
  "where": _where,
  "zeros_like": lambda a: np.zeros_like(a.value),
}


def _refuse(deed: str, *_: Any, **__: Any) -> NoReturn:
  raise UntranslatableError(f"it {deed}")


def _refusal(deed: str) -> Any:
  return lambda *_, **__: _refuse(deed)


def _call(name: str, /, *args: Any, **kwargs: Any) -> Any:
  if name not in _FUNCTIONS:
    _refuse(f"uses NumPy's {name}")
  try:
    inspect.signature(_FUNCTIONS[name]).bind(*args, **kwargs)
  except TypeError:
    _refuse(f"uses NumPy's {name} with those arguments")
  return _FUNCTIONS[name](*args, **kwargs)


class Traced(np.lib.mixins.NDArrayOperatorsMixin):
  """An array that adds a step to a formula for all that is done with it."""

  def __init__(self, formula: Formula, name: Value, value: Any) -> None:
    self.formula, self.name, self.value = formula, name, value
    self.shape, self.dtype = value.shape, value.dtype
    self.ndim, self.size = value.ndim, value.size

  def __array_ufunc__(
    self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any
  ) -> Any:
    name = _UFUNCS.get(ufunc.__name__)
    if not name or method != "__call__":
      _refuse(
        f"uses NumPy's {ufunc.__name__}.{method}".removesuffix(".__call__")
      )
    (target,) = kwargs.pop("out", [None])
    if kwargs or not (target is None or target is inputs[0]):
      _refuse("writes to an array")
    operands = _promoted(inputs, name in OPERATORS)
    value = _like(ufunc(*map(_value, operands)), operands)
    result = _step(name, value, *operands)
    if isinstance(target, Traced):  # As in `x /= y`.
      vars(target).update(vars(result.astype(target.dtype)))
      return target
    return result

  def __array_function__(
    self, function: Any, types: Any, args: Any, kwargs: Any
  ) -> Any:
    return _call(function.__name__, *args, **kwargs)

  def __getattr__(self, name: str) -> Any:
    if name.startswith("_") or not hasattr(np.ndarray, name):
      raise AttributeError(name)
    return functools.partial(_call, name, self)

  def __getitem__(self, key: Any) -> Any:
    if isinstance(key, Traced | np.ndarray) and key.dtype.kind in "iu":
      return _take(self, key, 0)
    if any(isinstance(x, Traced | np.ndarray) for x in leaves(key)):
      _refuse("indexes with a mask or with several arrays")
    return _step("getitem", self.value[key], self, key)

  def __len__(self) -> int:
    return len(self.value)

  def __iter__(self) -> Iterator[Any]:
    return (self[i] for i in range(len(self)))

  def astype(self, dtype: Any, copy: bool = True) -> "Traced":
    if (dtype := np.dtype(dtype)) == self.dtype:
      return self
    return _step("astype", self.value.astype(dtype), self, dtype.name)

  def reshape(self, *shape: Any) -> Any:
    return _call("reshape", self, leaves(shape))

  def transpose(self, *axes: Any) -> Any:
    return _transpose(self, leaves(axes) or None)

  T = property(transpose)
  __setitem__ = _refusal("writes to an array")
  __array__ = _refusal("converts an array, as np.asarray does")
  __bool__ = __float__ = __int__ = __index__ = _refusal(
    "reads an element in Python"
  )


def formula_of(function: Callable[..., Any], arrays: Sequence[Any]) -> Formula:
  """Returns what `function(*arrays)` does, or raises UntranslatableError."""
  formula = Formula(len(arrays))
  inputs = [Traced(formula, Value(i), x) for i, x in enumerate(arrays)]
  try:
    with np.errstate(all="ignore"):
      results = leaves(function(*inputs))
  except UntranslatableError:
    raise
  except (
    Exception
  ) as error:  # It is the user's code, which works on real arrays.
    raise UntranslatableError(
      f"it needs real arrays ({error!r:.100})"
    ) from None
  if not all(isinstance(x, Traced) for x in results):
    _refuse("has a result that does not depend on its arrays")
  formula.result = [x.name for x in results]
  return formula
