"""Reads the docs, whose examples the tests run."""

import os
import pathlib
import re

ROOT = pathlib.Path(os.path.abspath(__file__)).parents[2]
ALL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def files_of(*names):
  """Returns the code blocks that follow a path in bold, of some pages or of all."""
  pages = [ROOT / "docs" / name for name in names] or ALL
  text = "".join(page.read_text() for page in pages)
  return dict(re.findall(r"(?s)\*\*`(\S+)`\*\*\n\n```\w*\n(.*?)```", text))


def write_files(folder, *names):
  for name, text in files_of(*names).items():
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(text)
