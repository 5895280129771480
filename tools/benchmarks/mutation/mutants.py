"""Makes small changes to the text of a kernel or of a gradient function."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

Rules = Mapping[str, Sequence[tuple[str, str]]]

END = "// No mutation from here on."

_SIGNS = [
  (r" \+ ", " - "),
  (" - ", " + "),
  (r" \+= ", " -= "),
  (" -= ", " += "),
]

# For each kind, patterns and their replacements. Formatters fix the spaces.
CXX: Rules = {
  "a bound off by one": [
    (" < ", " <= "),
    (" <= ", " < "),
    (" > ", " >= "),
    (" >= ", " > "),
    (r"(for \(\w+ \w+ = )0;", r"\g<1>1;"),
    (r"(; \w+ < [^;]+);", r"\1 - 1;"),
  ],
  "a check removed": [
    (r"(?s)\b(NEED|OP_REQUIRES)\(.*?\);$", ";"),
    (r"\bif \(.*\) (return|continue);", ";"),
    (r"__syncthreads\(\);", ";"),
  ],
  "a write skipped": [
    (r"(?<=  )\w+(\[.*?\])? [-+*/]?= [^;]*;$", ";"),
    (r"(?<=  )(std::fill_n|(cudaM|m)emset\w*|atomicAdd)\([^;]*;$", ";"),
  ],
  "a sign flipped": _SIGNS,
}
PYTHON: Rules = {
  "a sign flipped": [*_SIGNS, (r"(return |^    )(?=tf\.)", r"\1-")],
  "a factor dropped": [
    (r" \* \w+(?![\w.(])", ""),
    (r"\bdy\b(?!:)", "tf.ones_like(dy)"),
  ],
  "a size taken as known": [(r"tf\.shape\((\w+)\)", r"\1.shape")],
}


class Mutant(NamedTuple):
  """A text with one change. `where` is the changed line, before and after."""

  kind: str
  text: str
  line: int
  where: str


def of(text: str, rules: Rules) -> Iterator[Mutant]:
  """Yields each mutant of the part of a text before END."""
  end = len(text.partition(END)[0])
  for kind, changes in rules.items():
    for pattern, replacement in changes:
      for found in re.compile(pattern, re.MULTILINE).finditer(text, 0, end):
        start, stop = found.span()
        changed = text[:start] + found.expand(replacement) + text[stop:]
        index = text.count("\n", 0, start)
        old, new = (x.split("\n")[index].strip() for x in (text, changed))
        if not old.startswith(("//", "#")):
          yield Mutant(kind, changed, index + 1, f"{old} => {new}")
