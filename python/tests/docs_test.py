"""Runs the Python examples of the docs. //tools/e2e builds those that are files."""

import os
import pathlib
import re

from absl.testing import absltest, parameterized

from tests import pages, support

EXAMPLES = {
  page.name: blocks
  for page in pages.ALL
  if (blocks := re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
}


def anchors(page):
  headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
  return [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings]


class DocsTest(parameterized.TestCase):
  @parameterized.parameters(*sorted(EXAMPLES))
  def test_examples_print_what_they_say(self, page):
    """A comment after a print() is its output."""
    code, folder = (
      "\n".join(EXAMPLES[page]),
      pathlib.Path(self.create_tempdir()),
    )
    pages.write_files(folder, "first-op.md", "fast.md")
    output = support.in_new_process(
      f"import os; os.chdir(folder)\n{code}", folder=folder
    )
    promised = re.findall(r"print\(.*\)  # (.*)", code)
    self.assertEqual(output.splitlines(), promised)

  @parameterized.named_parameters((page.stem, page) for page in pages.ALL)
  def test_links_lead_somewhere(self, page):
    folder = page.resolve().parent  # In the checkout.
    for path, anchor in re.findall(
      r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()
    ):
      self.assertTrue(os.path.exists(folder / path), path)
      if anchor:
        self.assertIn(anchor, anchors(folder / (path or page.name)))


if __name__ == "__main__":
  absltest.main()
