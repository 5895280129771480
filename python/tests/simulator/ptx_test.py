"""The parser of PTX, and the order that the translator gives to blocks."""

import contextlib
import random

from absl.testing import absltest

from tf_opkit._toolchain import simulated
from tf_opkit._toolchain.ptx import flow, parser, resources, syntax, translator

TEXT = r"""
.version 8.8
.target sm_80  // A comment; with a semicolon.
.address_size 64
.global .align 4 .u32 table[3] = {1, 0x10, -1};
.extern .shared .align 16 .b8 rest[];
.visible .entry kernel(.param .u64 p, .param .align 8 .b8 q[12]) .maxntid 32, 2, 1
{
  .reg .pred %p<2>;
  .reg .b32 %r<3>;
  .loc 1 7 3
  ld.param.u32 %r1, [q+8];
again:
  { .reg .b32 %r1; /* hides the other */ mov.b32 %r1, 0f3F800000; }
  .loc 2 1 1, function_name $L__name, inlined_at 1 7 3
  @!%p1 bra again;
  tex.1d.v4.s32.s32 {%r1, _, _, _}, [t, {%r2}];
}
.file 1 "a b/caf\303\251 // \"x\".cu"
.file 2 "other.h"
"""

REPORT = """\
ptxas warning : Stack
ptxas info    : 0 bytes gmem
ptxas info    : Compiling entry function 'kernel' for 'sm_80'
ptxas info    : Function properties for kernel
    40 bytes stack frame, 4 bytes spill stores, 12 bytes spill loads
ptxas info    : Used 24 registers, 48 bytes cumulative stack size, 403 bytes smem
ptxas info    : Function properties for callee
    120 bytes stack frame, 24 bytes spill stores, 24 bytes spill loads
"""


class ParserTest(absltest.TestCase):
  def test_gives_the_typed_form(self):
    module = parser.parse(TEXT)
    self.assertEqual(module.files[1], 'a b/café // "x".cu')
    self.assertEqual(module.variables[0].values, (1, 16, -1))
    kernel = module.functions["kernel"]
    self.assertEqual(
      (kernel.max_threads, kernel.parameters[1].length), (64, 12)
    )
    load, _, inner, branch, _ = kernel.body.statements[2:]
    self.assertEqual(load.operands[1], syntax.Address(syntax.Name("q"), 8))
    self.assertEqual(
      inner.statements[1].operands[1], syntax.Float(0x3F800000, 4)
    )
    self.assertEqual(branch.guard, syntax.Name("%p1", negated=True))
    self.assertEqual(branch.location, (2, 1, (1, 7, None)))

  def test_an_unknown_operand_spoils_only_its_instruction(self):
    program = translator.translate(parser.parse(TEXT), {}).decode()
    self.assertIn("\ntex.1d.v4.s32.s32.with:[t,{%r2}] ", program)
    self.assertIn("\nld.argument.u32 ", program)

  def test_text_that_is_cut_short_is_refused_or_whole(self):
    refused = 0
    for end in range(len(TEXT)):
      with contextlib.suppress(parser.PtxError):
        kernel = parser.parse(TEXT[:end]).functions.get("kernel")
        self.assertTrue(not kernel or len(kernel.body.statements) == 7, end)
        continue
      refused += 1
    self.assertGreater(refused, len(TEXT) / 2)


class FlowTest(absltest.TestCase):
  def test_only_a_latch_leads_back(self):
    seeded = random.Random(0)
    for _ in range(500):
      size = seeded.randint(1, 12)
      graph = {
        block: seeded.choices(range(size), k=seeded.randint(0, 2))
        for block in range(size)
      }
      order, back = flow.order(graph, 0)
      self.assertEqual((order[0], len(order)), (0, len(set(order))))
      for block in set(order) & set(graph):
        for to in graph[block]:
          to = flow.Latch(to) if (block, to) in back else to
          self.assertGreater(order.index(to), order.index(block), graph)

  def test_what_follows_a_loop_comes_after_all_of_it(self):
    graph = {"head": ["after", "body"], "body": ["head"], "after": []}
    self.assertEqual(
      flow.order(graph, "head")[0],
      ["head", "body", flow.Latch("head"), "after"],
    )


class ResourcesTest(absltest.TestCase):
  def test_reads_the_report_and_keeps_the_warnings(self):
    self.assertEqual(
      resources.parse(REPORT),
      {"kernel": (403, 24, 48, 4, 12), "callee": (0, 0, 120, 24, 24)},
    )
    self.assertEqual(
      resources.without_report(REPORT), "ptxas warning : Stack\n"
    )


class FlagsTest(absltest.TestCase):
  def test_one_architecture_replaces_the_users(self):
    for given, number in {
      "": 80,
      "-arch sm_90": 90,
      "-arch=sm_90a": "90a",
      "-gencode=arch=compute_60,code=sm_60 -gencode arch=compute_75,code=sm_90": 75,
      "--gpu-architecture=native": 80,
    }.items():
      self.assertEqual(
        simulated.nvcc_flags(["-O3", *given.split()]),
        ["-O3", f"-gencode=arch=compute_{number},code=sm_{number}"],
      )


if __name__ == "__main__":
  absltest.main()
