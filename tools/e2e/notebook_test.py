"""Runs the tutorial, and some mistakes, in a real Jupyter kernel.

It needs a Python with tf-opkit, TensorFlow and .ci/optional.txt.
"""

import pathlib
import re

import nbclient
import nbformat
from absl.testing import absltest

TUTORIAL = pathlib.Path(__file__).parents[2] / "docs/tutorial.ipynb"
TALKS = """%%opkit talks -D 'WORD="two words"'
#include "tensorflow/core/framework/op_kernel.h"
struct Talk : tensorflow::OpKernel {
  using OpKernel::OpKernel;
  void Compute(tensorflow::OpKernelContext*) override {
    printf("printed %s", WORD);
    LOG(WARNING) << "logged";
  }
};
REGISTER_OP("Talk").SetIsStateful();
REGISTER_KERNEL_BUILDER(Name("Talk").Device("CPU"), Talk);
"""
MORE = {
  "talks": TALKS,
  "talk": "talks.talk()",
  "wrong": "%%opkit talks\n\nint x = y;",
  "still": "talks.talk()",
  "no name": "%%opkit\nint x;",
  "bad name": "%%opkit a-b\nint x;",
  "bad option": "%%opkit a --nope\nint x;",
}


def _text(cell):
  return "".join(
    output.get("text", "") + "\n".join(output.get("traceback", []))
    for output in cell.get("outputs", [])
  )


class NotebookTest(absltest.TestCase):
  @classmethod
  def setUpClass(cls):
    super().setUpClass()
    notebook = nbformat.read(TUTORIAL, as_version=4)
    cls.tutorial = list(notebook.cells)
    more = {
      name: nbformat.v4.new_code_cell(code) for name, code in MORE.items()
    }
    notebook.cells += more.values()
    nbclient.NotebookClient(notebook, timeout=600, allow_errors=True).execute()
    cls.said = {name: _text(cell) for name, cell in more.items()}

  def test_the_tutorial_learns_only_after_its_edit(self):
    outputs = [x for cell in self.tutorial for x in cell.get("outputs", [])]
    self.assertEmpty([x for x in outputs if x.output_type == "error"])
    self.assertTrue(any("image/png" in x.get("data", {}) for x in outputs))
    text = "".join(map(_text, self.tutorial))
    before, after = map(float, re.findall(r"Loss \w+ the edit: (.*)", text))
    self.assertGreater(before, 0.3)
    self.assertLess(after, 0.05)
    self.assertIn("reloaded Bend", text)
    self.assertNotIn("old kernel", text)

  def test_a_kernels_output_is_in_its_cell(self):
    for cell in "talk", "still":
      self.assertIn("printed two words", self.said[cell])
      self.assertRegex(self.said[cell], r"talks.cc:7\] logged")

  def test_an_error_has_the_cells_line_and_no_python_stack(self):
    self.assertRegex(self.said["wrong"], r"BuildError: talks.cc:3:9: error")
    self.assertNotIn("Traceback", self.said["wrong"])

  def test_a_wrong_first_line_is_named(self):
    self.assertIn("Missing argument 'NAME'", self.said["no name"])
    self.assertIn("'a-b' cannot name a variable", self.said["bad name"])
    self.assertIn("--nope", self.said["bad option"])


if __name__ == "__main__":
  absltest.main()
