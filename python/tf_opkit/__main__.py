"""The `opkit` command, which is also `python -m tf_opkit`."""

import sys


def main() -> None:
  """Runs the command."""
  if sys.platform != "linux":
    sys.exit(1)  # The package's import has said why.
  from tf_opkit._cli.main import opkit

  opkit(prog_name="opkit")


if __name__ == "__main__":
  main()
