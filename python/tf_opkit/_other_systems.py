"""What the package does on a system other than Linux.

Its import must not fail there. pytest and build tools import it through its entry
points, whatever the project.
"""

import sys

# These work anywhere.
_MODULES = ("__main__", "_errors", "_forks", "pytest_plugin")


def explanation() -> str:
  """Says what runs on this system, and what does not."""
  return (
    f"TF OpKit's tools and bundled ops run only on Linux, and this is {sys.platform}, "
    "where you can use a portable op's wheel that was built on Linux with "
    "OPKIT_PLATFORM."
  )


class _Refusal:
  """A finder that stops the import of every other module of the package."""

  def find_spec(self, name: str, *_: object) -> None:
    package, _dot, module = name.partition(".")
    if package == "tf_opkit" and module and module not in _MODULES:
      raise ImportError(explanation(), name=name)


def refuse_the_rest() -> None:
  """Prints the explanation, and has it be the error of any later use."""
  print(explanation(), file=sys.stderr)
  sys.meta_path.insert(0, _Refusal())
