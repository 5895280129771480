"""How each framework runs a formula. A framework is imported only when it is used."""

import abc
import contextlib
import functools
import importlib
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tf_opkit._bench import in_onnxruntime
from tf_opkit._bench.formula import (
  OPERATORS,
  Formula,
  PortableOp,
  UntranslatableError,
  leaves,
)
from tf_opkit._load import other_hosts

Function = Callable[..., Any]


class Backward(NamedTuple):
  """The gradient to take."""

  sources: Sequence[int]  # The inputs to differentiate with respect to.
  weights: Mapping[int, Any]  # The incoming gradients, by output.


class Host(abc.ABC):
  """A framework, on the CPU.

  Attributes:
    name: Its module.
    title: Its name in reports.
    modes: The ways in which it runs a function.
    slow_modes: Those that may take a minute to start.
    has_gradients: Whether it can differentiate.
    module: The framework.
    namespaces: Where to look for the function of a formula's step.
    functions: The functions that have other names or parameters there.
  """

  name: ClassVar[str]
  title: ClassVar[str]
  modes: ClassVar[Sequence[str]]
  slow_modes: ClassVar[Sequence[str]] = ()
  has_gradients: ClassVar[bool] = True
  module: Any
  namespaces: Sequence[Any]
  functions: Mapping[str, Function]

  @abc.abstractmethod
  def tensor(self, array: Any) -> Any:
    """Copies an array into the framework's own memory."""

  def array(self, tensor: Any) -> Any:
    """Undoes `tensor`."""
    return np.asarray(tensor)

  def converted(self, backward: Backward) -> Backward:
    """Turns the incoming gradients from arrays into tensors."""
    weights = {i: self.tensor(x) for i, x in backward.weights.items()}
    return backward._replace(weights=weights)

  def on_cpu(self, is_wide: bool) -> contextlib.AbstractContextManager[Any]:
    """Returns the context for all work. `is_wide` asks for types of 64 bits."""
    return contextlib.nullcontext()

  def find(self, name: str | PortableOp) -> Any:
    """Returns the function of a formula's step."""
    if isinstance(name, PortableOp):
      return getattr(self._library(name.path), name.function)
    found = (getattr(x, name) for x in self.namespaces if hasattr(x, name))
    function = OPERATORS.get(name) or self.functions.get(name)
    if not (function := function or next(found, None)):
      raise UntranslatableError(f"{self.title} has no {name}")
    return function

  def _library(self, path: str) -> Any:
    return other_hosts.load_library(self.name, path)

  def function(self, formula: Formula) -> Function:
    """Returns a formula as a function of the framework's tensors."""
    return formula.compiled(self.find, self.tensor)

  def work(
    self,
    function: Function,
    mode: str,
    inputs: Sequence[Any],
    backward: Backward | None,
  ) -> Callable[[], Any]:
    """Returns what makes one call, waits for it, and gives its results.

    The inputs and the incoming gradients are arguments, so no compiler can fold them.
    The outputs are returned with the gradients, so none can drop the forward pass.
    """
    if backward:
      count = len(inputs)
      inputs = [*self._watched(inputs, backward), *backward.weights.values()]
      gradients = self._with_gradients(function, backward)
      return self._bound(
        lambda *xs: gradients(xs[:count], xs[count:]), mode, inputs
      )
    return self._bound(function, mode, inputs)

  def _watched(
    self, inputs: Sequence[Any], backward: Backward
  ) -> Sequence[Any]:
    return inputs

  def _with_gradients(self, function: Function, backward: Backward) -> Function:
    """Returns what gives the outputs and gradients, from inputs and weights."""
    raise NotImplementedError

  @abc.abstractmethod
  def _bound(
    self, function: Function, mode: str, inputs: Sequence[Any]
  ) -> Callable[[], Any]: ...


class _TensorFlow(Host):
  name, title, modes = "tensorflow", "TensorFlow", ("eager", "graph", "XLA")

  def __init__(self) -> None:
    self.module = tf = importlib.import_module("tensorflow")
    self.namespaces = tf.math, tf.nn, tf, tf.experimental.numpy
    self.functions = {
      **{
        name: getattr(tf, f"reduce_{name}")
        for name in ("sum", "mean", "prod", "max", "min")
      },
      "astype": tf.cast,
      "take": tf.gather,
    }

  def tensor(self, array: Any) -> Any:
    return self.module.constant(array)

  def on_cpu(self, is_wide: bool) -> Any:
    return self.module.device("CPU:0")

  def _library(self, path: str) -> Any:
    return importlib.import_module("tf_opkit").load_library(path)

  def _with_gradients(self, function: Function, backward: Backward) -> Function:
    tf = self.module

    def both(inputs: Sequence[Any], weights: Sequence[Any]) -> Any:
      sources = [inputs[i] for i in backward.sources]
      with tf.GradientTape() as tape:
        tape.watch(sources)
        outputs = leaves(function(*inputs))
      targets = [outputs[i] for i in backward.weights]
      slopes = tape.gradient(targets, sources, list(weights), "zero")
      return outputs, list(map(tf.convert_to_tensor, slopes))

    return both

  def _bound(self, function: Function, mode: str, inputs: Sequence[Any]) -> Any:
    if mode != "eager":
      function = self.module.function(
        function, jit_compile=mode == "XLA", autograph=False
      ).get_concrete_function(*inputs)
    if mode == "graph":
      # The executor takes about 100 calls to learn which kernels need no thread.
      function(*inputs)
      deadline = time.process_time() + 0.04
      for _ in range(150):
        if time.process_time() < deadline:
          function(*inputs)
    return functools.partial(function, *inputs)


class _Jax(Host):
  name, title, modes = "jax", "JAX", ("eager", "XLA")

  def __init__(self) -> None:
    self.module = jax = importlib.import_module("jax")
    self.namespaces = jax.numpy, jax.nn, jax.lax
    self.functions = {}

  def tensor(self, array: Any) -> Any:
    return self.module.numpy.array(array)

  @contextlib.contextmanager
  def on_cpu(self, is_wide: bool) -> Iterator[None]:
    jax = self.module
    owner = jax if hasattr(jax, "enable_x64") else jax.experimental
    with jax.default_device(jax.devices("cpu")[0]), owner.enable_x64(is_wide):
      yield

  def _with_gradients(self, function: Function, backward: Backward) -> Function:
    def both(inputs: Sequence[Any], weights: Sequence[Any]) -> Any:
      def of_sources(*some: Any) -> Any:
        given = dict(zip(backward.sources, some, strict=True))
        found = leaves(function(*(given.get(*x) for x in enumerate(inputs))))
        return [found[i] for i in backward.weights], found

      _, pull_back, outputs = self.module.vjp(
        of_sources, *(inputs[i] for i in backward.sources), has_aux=True
      )
      return outputs, pull_back(list(weights))

    return both

  def _bound(self, function: Function, mode: str, inputs: Sequence[Any]) -> Any:
    function = self.module.jit(function) if mode == "XLA" else function
    wait = self.module.block_until_ready
    return lambda: wait(function(*inputs))


class _Torch(Host):
  name, title, modes = "torch", "PyTorch", ("eager",)
  slow_modes = ("torch.compile",)

  def __init__(self) -> None:
    self.module = torch = importlib.import_module("torch")
    self.namespaces = torch, torch.nn.functional
    self.functions = {
      "astype": lambda x, name: x.to(getattr(torch, name)),
      "max": torch.amax,
      "stop_gradient": torch.detach,
      "min": torch.amin,
      "take": lambda x, ids, axis: x[(*[slice(None)] * axis, ids)],
      "transpose": torch.permute,
    }

  def tensor(self, array: Any) -> Any:
    if array.dtype.name == "bfloat16":
      return self.module.tensor(array.astype(np.float32)).bfloat16()
    return self.module.tensor(array)

  def array(self, tensor: Any) -> Any:
    if tensor.dtype == self.module.bfloat16:
      bfloat16 = importlib.import_module("ml_dtypes").bfloat16
      return tensor.float().numpy(force=True).astype(bfloat16)
    return tensor.numpy(force=True)

  def _watched(
    self, inputs: Sequence[Any], backward: Backward
  ) -> Sequence[Any]:
    return [
      x.detach().requires_grad_(i in backward.sources)
      for i, x in enumerate(inputs)
    ]

  def _with_gradients(self, function: Function, backward: Backward) -> Function:
    grad = self.module.autograd.grad

    def both(inputs: Sequence[Any], weights: Sequence[Any]) -> Any:
      outputs = leaves(function(*inputs))
      targets = [outputs[i] for i in backward.weights]
      sources = [inputs[i] for i in backward.sources]
      return outputs, grad(targets, sources, weights, materialize_grads=True)

    return both

  def work(self, function: Function, mode: str, *rest: Any) -> Any:
    if (
      mode != "eager"
    ):  # It compiles the backward pass along with the forward one.
      function = self.module.compile(function, dynamic=False)
    return super().work(function, mode, *rest)

  def _bound(self, function: Function, mode: str, inputs: Sequence[Any]) -> Any:
    return functools.partial(function, *inputs)


class _OnnxRuntime(_TensorFlow):
  name, title, modes = "onnxruntime", "ONNX Runtime", ("graph",)  # type: ignore[assignment]
  has_gradients = False

  def __init__(self) -> None:
    in_onnxruntime.require()
    super().__init__()
    self._paths: set[str] = set()

  def _library(self, path: str) -> Any:
    self._paths.add(path)
    return super()._library(path)

  def _bound(self, function: Function, mode: str, inputs: Sequence[Any]) -> Any:
    traced = self.module.function(
      lambda *xs: leaves(function(*xs)), autograph=False
    )
    return in_onnxruntime.bound(traced, inputs, self._paths)


HOSTS: dict[str, type[Host]] = {
  x.name: x for x in (_TensorFlow, _Jax, _Torch, _OnnxRuntime)
}
