"""Runs the Python examples of the docs. //tools/e2e builds those that are files."""

import re

from absl.testing import absltest, parameterized

from tests import support

EXAMPLES = {
  page.name: blocks
  for page in [support.ROOT / "README.md", *support.ROOT.glob("docs/*.md")]
  if (blocks := re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
}


class DocsTest(parameterized.TestCase):
  @parameterized.parameters(*sorted(EXAMPLES))
  def test_examples_print_what_they_say(self, page):
    """A comment after a print() is its output."""
    code = "\n".join(EXAMPLES[page])
    output = support.in_new_process(
      f"import os; os.chdir(folder)\n{code}",
      env={"OPKIT_CACHE_MB": "500"},  # Too small for a precompiled header.
      folder=self.create_tempdir().full_path,
    )
    promised = re.findall(r"print\(.*\)  # (.*)", code)
    self.assertEqual(output.splitlines(), promised)


if __name__ == "__main__":
  absltest.main()
