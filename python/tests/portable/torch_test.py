"""Portable ops in PyTorch."""

import dataclasses
import importlib.util
import os
import re

import numpy as np
from absl.testing import absltest, parameterized

import tf_opkit.torch
from tests.portable import expected, library
from tests.portable.expected import W, X, Z
from tf_opkit._runtime.portable.portable_op import Kernel

if HAS_TORCH := importlib.util.find_spec("torch"):
  import torch
  from torch.autograd import forward_ad
  from torch.utils import checkpoint

  from tf_opkit._runtime.hosts import torch_host, torch_op


def close(found, wanted):
  expected.close(found.detach().resolve_conj().numpy(), wanted)


def leaf(array):
  return torch.tensor(array, requires_grad=True)


def gradient(function, array):
  return torch.autograd.grad(function(x := leaf(array)).sum(), x)[0]


@absltest.skipUnless(HAS_TORCH, "this Python lacks PyTorch")
class TorchTest(parameterized.TestCase):
  @classmethod
  def setUpClass(cls):
    super().setUpClass()
    cls.ops = tf_opkit.torch.load_library(library.path("everywhere"))
    cls.more = tf_opkit.torch.load_library(library.path())

  def setUp(self):
    super().setUp()
    torch.compiler.reset()

  def function(self, name):
    ops, case = self.ops, expected.CASES[name][0]
    return lambda x: case(ops, x, torch.from_numpy)

  @parameterized.parameters(*expected.CASES)
  def test_values_and_gradients(self, name):
    function, x = self.function(name), torch.tensor(X)
    _, value, slope = expected.CASES[name]
    close(function(x), value)
    close(function(x.T.contiguous().T), value)
    close(gradient(function, X), slope)
    close(torch.vmap(function, 1)(torch.stack([x, x], 1))[1], value)
    per_item = torch.vmap(torch.func.grad(lambda x: function(x).sum()))
    close(per_item(torch.stack([x, x]))[1], slope)
    close(gradient(torch.vmap(function), X[None])[0], slope)
    compiled = torch.compile(
      function, fullgraph=True, dynamic=True, backend="aot_eager"
    )
    close(gradient(compiled, X), slope)

  def test_types_lists_and_empty_tensors(self):
    ops, x = self.more, torch.arange(6)
    for name in [
      "bool",
      "uint8",
      "int8",
      "int16",
      "int32",
      "int64",
      "half",
      "bfloat16",
      "float",
      "double",
      "cfloat",
      "cdouble",
    ]:
      typed = x.to(getattr(torch, name))
      self.assertEqual(ops.flip(typed).tolist(), typed.flip(0).tolist())
    self.assertEqual(ops.total([x.int(), torch.tensor(0.5)]), 15.5)
    self.assertEqual(ops.convert(x.float(), torch.half).dtype, torch.half)
    self.assertEqual(ops.times(torch.ones(2, 0)).shape, (2, 0))
    self.assertEqual(ops.times([1, 2]).tolist(), [2, 4])
    self.assertLen(ops.accumulate([x.float()] * 20), 20)
    self.assertEqual(ops.pool(x.float()[None], 3).tops.tolist(), [[2, 5]])
    close(ops.flip(torch.tensor(Z).conj()), Z.conj()[::-1, ::-1])
    close(self.ops.positive(torch.tensor(X[0])), X[0][X[0] > 0])

  def test_each_order_that_is_declared_and_no_more(self):
    x = leaf(X.astype(float))
    self.assertTrue(torch.autograd.gradgradcheck(self.ops.cube, [x]))
    grad = torch.func.grad
    with self.assertRaisesRegex(
      NotImplementedError, "CubeGradGrad has no gradient"
    ):
      grad(grad(grad(self.ops.cube)))(torch.tensor(2.0))

  def test_an_eager_gradient_with_the_rest_of_autograd(self):
    cube = self.ops.cube
    y = cube(x := leaf(X) * 1)
    x.add_(1)
    with self.assertRaisesRegex(RuntimeError, "modified by an inplace"):
      y.sum().backward()
    with torch.autograd.graph.saved_tensors_hooks(lambda x: 2 * x, lambda x: x):
      close(gradient(cube, X), 12 * X**2)
    recomputed = lambda x: checkpoint.checkpoint(cube, x, use_reentrant=False)  # noqa: E731
    close(gradient(recomputed, X), 3 * X**2)
    jacobian = torch.autograd.functional.jacobian(
      cube, leaf(X[0]), vectorize=True
    )
    close(jacobian, np.diag(3 * X[0] ** 2))
    y = cube(x := leaf(X)).sum()
    with torch._dynamo.compiled_autograd._enable(
      torch.compile(backend="eager")
    ):
      y.backward()
    close(x.grad, 3 * X**2)

  def test_a_tensor_that_left_a_transform_keeps_its_gradient(self):
    def escaped(x):
      found = []
      torch.func.grad(lambda x: found.append(2 * x) or x.sum())(x)
      return self.ops.cube(found[0])

    close(gradient(escaped, X), 24 * X**2)

  def test_complex_numbers_as_pytorchs_own(self):
    def slope(scale):
      return gradient(lambda z: (scale(z) + 1).abs(), Z)

    close(slope(lambda z: self.ops.sums([z])[0]), slope(lambda z: (2 + 1j) * z))

  def test_what_is_not_declared_is_never_zero(self):
    ops, w = self.ops, torch.tensor(W)
    old = tf_opkit.torch.load_library(library.with_a_partial_gradient())
    for function, message in [
      (lambda x: old.old_weigh(w, x).y, "no gradient for w"),
      (lambda x: old.old_weigh(x, w).factor, "no gradient from factor"),
      (ops.turn, "Turn has no gradient"),
      (ops.turn.operator, "Turn has no gradient"),
      (
        torch.fx.experimental.proxy_tensor.make_fx(lambda x: ops.turn(x))(w),
        "Turn has no",
      ),
    ]:
      with self.assertRaisesRegex(NotImplementedError, message):
        gradient(function, X)
    for function in ops.cube, ops.turn, ops.turn.operator:
      with self.assertRaises((NotImplementedError, RuntimeError)):
        torch.func.jvp(function, (w,), (w,))
      with (
        forward_ad.dual_level(),
        self.assertRaisesRegex(NotImplementedError, "forward mode"),
      ):
        function(forward_ad.make_dual(w, w))

  def test_opcheck(self):
    ops, x = self.ops, leaf(X)
    for function, arguments in [
      (ops.cube, (x, 2.0)),
      (ops.cube, (x.T, 2.0)),
      (ops.sums, ([x, leaf(W)],)),
      (ops.windows, (x, 2)),
      (ops.spread, (x, [2, 5], 3)),
      (ops.positive, (torch.tensor(X[0]),)),
    ]:
      found = torch.library.opcheck(function.operator, arguments)
      self.assertEqual(set(found.values()), {"SUCCESS"})

  def test_inductor_compiles_once_for_all_sizes(self):
    ops = self.ops
    compiled = torch.compile(
      lambda x: ops.windows(ops.cube(x.T) + 1), fullgraph=True, dynamic=True
    )
    with torch._dynamo.config.patch(error_on_recompile=True):
      for shape in (4, 3), (6, 5), (10, 7):
        x = np.random.default_rng(1).normal(size=shape).astype(np.float32)
        close(compiled(leaf(x)), (x.T**3 + 1).reshape(shape[1], -1, 2).sum(2))
        close(gradient(compiled, x), 3 * x**2)

  @parameterized.parameters("signed", "bounds", "branch", "same", "value")
  def test_arithmetic_on_symbols(self, how):
    ops = self.ops
    compiled = torch.compile(
      lambda x: torch.ones(ops.formula(x, how).shape),
      fullgraph=True,
      dynamic=True,
      backend="eager",
    )
    for a, b in (2, 5), (9, 4), (4, 4), (10, 11), (3, 8):
      self.assertLen(compiled(torch.zeros(a, b)), expected.formula(how, a, b))

  def test_export(self):
    ops = self.ops

    class Model(torch.nn.Module):
      def forward(self, x):
        return ops.windows(ops.cube(x))

    batch = {"x": {0: torch.export.Dim("batch")}}
    program = torch.export.export(
      Model(), (torch.ones(2, 4),), dynamic_shapes=batch
    )
    close(gradient(program.module(), X), 3 * X**2)

  def test_attrs_of_every_kind(self):
    ops = self.ops
    for call, said in [
      (ops.echo, expected.DEFAULT_ECHO),
      (lambda x: ops.echo(x, type="int32", **expected.ATTRS), expected.ECHO),
      (ops.echo_more, "<unknown >"),
      (lambda x: ops.echo_more(x, types=[torch.int32], **expected.MORE_ATTRS), expected.MORE_ECHO),
    ]:  # fmt: skip
      with self.assertRaisesRegex(RuntimeError, re.escape(said)):
        call(torch.ones(1))
      self.assertTrue(call(torch.ones(1, device="meta")).is_meta)

  @parameterized.parameters(
    (lambda ops, x: ops.cube(x, 0), "Cube: Need k != 0"),
    (lambda ops, x: ops.cube(x.int()), "T is int32, and must be one of float16, float32"),
    (lambda ops, x: ops.turn(x.double()), "x is of float64, and must be of float32"),
    (lambda ops, x: ops.turn(x.to(torch.float8_e5m2)), "x is of float8_e5m2"),
    (lambda ops, x: ops.turn(x.to_sparse()), "Turn"),
    (lambda ops, x: ops.sums([x, x.cfloat()]), "xs is of complex64, and must be of float32"),
    (lambda ops, x: ops.sums([x, x.to("meta")]), "xs is on cpu, and xs is on meta"),
    (lambda ops, x: ops.sums([]), "what T is"),
    (lambda ops, x: ops.windows(x, 0), "width is 0, and must be at least 1"),
    (lambda ops, x: ops.windows(x, 3), r"Need whole windows \(given x of shape \[3, 4\]"),
    (lambda ops, x: ops.formula(x, "other"), "how is 'other', and must be one of 'signed'"),
    (lambda ops, x: ops.spread(x, [2**32], 1), "size cannot hold 4294967296"),
    (lambda ops, x: ops.spread(x, [2**30], 2**20), "Spread: .*tried to allocate|Out of memory"),
    (lambda ops, x: ops.cube(torch.ones([1] * 17)), "up to 16 axes"),
    (lambda ops, x: torch.vmap(ops.positive)(x), "size of y differs between the items"),
  )  # fmt: skip
  def test_a_mistake_is_named(self, call, message):
    with self.assertRaisesRegex((RuntimeError, TypeError, ValueError), message):
      call(self.ops, torch.tensor(X))

  def test_tensors_in_a_list_for_one_input_keep_their_gradients(self):
    def function(x):
      return self.ops.cube([[x[0, 0], 2.0], x[1, :2]])

    wanted = 3 * X**2 * [[1, 0, 0, 0], [1, 1, 0, 0], [0] * 4]
    close(gradient(function, X), wanted)

  def test_an_empty_batch_and_one_of_the_highest_rank(self):
    self.assertEqual(
      torch.vmap(self.ops.turn)(torch.ones(0, 2, 3)).shape, (0, 3, 2)
    )
    x = torch.full([2, *[1] * 16], 2.0)
    self.assertEqual(torch.vmap(self.ops.cube)(x).flatten().tolist(), [8, 8])

  @parameterized.parameters("eager", "gradient", "inference", "compiled")
  def test_autocast_gives_inputs_a_type_that_a_kernel_takes(self, mode):
    x = torch.tensor(W, requires_grad=mode in ("gradient", "compiled"))

    def function(x):
      half = x @ torch.eye(4)
      return self.ops.cube([*half.unbind()]) + self.ops.sums([half, x])[1]

    if mode == "compiled":
      function = torch.compile(function, fullgraph=True, backend="aot_eager")
    with torch.autocast("cpu"), torch.inference_mode(mode == "inference"):
      y = function(x)
    close(y, W**3 + 4 * W)
    if x.requires_grad:
      close(torch.autograd.grad(y.sum(), x)[0], 3 * W**2 + 4)

  def test_a_rule_for_autocast_is_followed(self):
    rules = torch.library.Library("opkit", "FRAGMENT")
    self.addCleanup(rules._destroy)
    torch.library.register_autocast(
      self.ops.cube.operator, "cpu", torch.half, lib=rules
    )
    with torch.autocast("cpu"):
      for x in torch.tensor(W), leaf(W):
        self.assertEqual(self.ops.cube(x).dtype, torch.half)

  @parameterized.parameters(*expected.CASES)
  def test_fx_traces_it(self, name):
    traced = torch.fx.symbolic_trace(self.function(name))
    close(traced(torch.tensor(X)), expected.CASES[name][1])

  def test_torch_func_over_the_operator_and_inside_a_compile(self):
    x, cube = torch.tensor(X), self.ops.cube

    class Model(torch.nn.Module):
      def forward(self, x):
        return self.function(x)

    def exported(function):
      (model := Model()).function = function
      return torch.export.export(model, (x,)).module()

    def slope(function):
      return torch.func.grad(lambda x: function(x).sum())

    close(exported(torch.vmap(cube))(x), X**3)
    close(slope(exported(cube))(x), 3 * X**2)
    compiled = torch.compile(slope(cube), fullgraph=True, backend="aot_eager")
    close(compiled(x), 3 * X**2)
    close(slope(slope(cube.operator))(x), 6 * X)

  def test_torchscript_and_a_call_by_name_keep_the_gradient(self):
    traced = torch.jit.trace(lambda x: self.ops.cube(x), torch.tensor(W))
    traced.save(file := self.create_tempfile().full_path)
    for function in torch.jit.load(file), torch.ops.opkit.Cube:
      close(gradient(function, X), 3 * X**2)

  def test_an_op_with_no_input_follows_the_default_device(self):
    self.assertEqual(self.ops.steps(3).tolist(), [0, 1, 2])
    with torch.device("meta"):
      self.assertTrue(self.ops.steps(3).is_meta)

  def test_a_profiler_shows_the_ops_name(self):
    with torch.profiler.profile() as profile:
      gradient(self.ops.cube, X)
    names = {event.name for event in profile.events()}
    self.assertContainsSubset({"opkit::Cube", "opkit::CubeGrad"}, names)

  def test_an_export_may_return_several_outputs(self):
    class Model(torch.nn.Module):
      def forward(self, x):
        return pool(x)

    pool, file = self.more.pool, self.create_tempfile("a.pt2").full_path
    torch.export.save(torch.export.export(Model(), (torch.tensor(W),)), file)
    close(torch.export.load(file).module()(torch.tensor(W)).tops, W[:, 1::2])

  def test_an_op_that_it_cannot_run_says_why(self):
    with self.assertRaisesRegex(
      NotImplementedError, "cannot run Count, as it is stateful"
    ):
      self.more.count()
    with self.assertRaisesRegex(NotImplementedError, "a string tensor"):
      self.more.words("a")

  def test_state_is_made_once_for_each_choice_of_attrs(self):
    found = [float(self.ops.which(1.0, key)) for key in (0, 1, 0, 1)]
    self.assertEqual(found, [found[0], found[0] + 1] * 2)

  def test_an_op_that_may_copy_to_the_cpu_stays_out_of_cuda_graphs(self):
    self.assertIn(torch.Tag.cudagraph_unsafe, self.ops.cube.operator.tags)
    op = next(iter(torch_host._served["Cube"].values())).operator.op
    on_gpu = [x._replace(device="GPU") for x in op.kernels]
    for more, dynamic, waits in [
      (on_gpu, [], False),
      ([Kernel("GPU", {})], [], False),
      (on_gpu[1:], [], True),
      (on_gpu, ["y"], True),
    ]:
      other = dataclasses.replace(
        op, kernels=op.kernels + more, dynamic=dynamic
      )
      self.assertEqual(torch_op.waits_for_gpu(other), waits)

  def test_parallel_for_has_threads(self):
    if len(os.sched_getaffinity(0)) < 2:
      self.skipTest("there is one core")
    torch.set_num_threads(2)
    self.assertLen(self.ops.workers(torch.zeros(64)).unique(), 2)
    x = np.random.default_rng(2).normal(size=2**20 + 3).astype(np.float32)
    close(self.more.times(torch.tensor(x)), 2 * x)

  def test_imports_no_other_framework(self):
    program = (
      "import sys, tf_opkit.torch\n"
      "print(tf_opkit.torch.load_library(sys.argv[1]).times(2.0))\n"
      "assert not {'tensorflow', 'jax', 'keras'} & set(sys.modules)"
    )
    self.assertEqual(
      library.python("-c", program, library.path()), "tensor(4.)\n"
    )


if __name__ == "__main__":
  absltest.main()
