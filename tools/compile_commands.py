"""Writes compile_commands.json for a workspace. Arguments go to `bazel aquery`."""

import json
import os
import pathlib
import re
import subprocess
import sys


def _bazel(*arguments: str) -> str:
  program = "tools/bazel" if os.path.exists("tools/bazel") else "bazel"
  try:
    return subprocess.check_output([program, *arguments], encoding="utf-8")
  except (OSError, subprocess.CalledProcessError) as error:
    sys.exit(f"compile_commands.json was not written: {error}")


def main() -> None:
  """Asks Bazel how it compiles each C++ file."""
  os.chdir(os.environ["BUILD_WORKSPACE_DIRECTORY"])
  query = [
    "aquery",
    "--output=jsonproto",
    "--noinclude_artifacts",
    *sys.argv[1:],
  ]
  actions = json.loads(_bazel(*query, "mnemonic(CppCompile, //...)")).get(
    "actions", []
  )
  execution_root = pathlib.Path(
    _bazel("info", *sys.argv[1:], "execution_root").strip()
  )
  # The symlinks in the execution root change with each build, but these folders are
  # stable.
  homes = {"external": execution_root.parents[1], "bazel-out": execution_root}
  commands = {}
  for action in actions:
    words = [
      re.sub(
        r"^(-I|)(external|bazel-out)/",
        lambda m: f"{m[1]}{homes[m[2]]}/{m[2]}/",
        word,
      )
      for word in action["arguments"]
      if word != "-fno-canonical-system-headers"  # clangd does not know it.
    ]
    for flag in {"-MF", "-o", "-wrapper"}.intersection(words):
      del words[words.index(flag) : words.index(flag) + 2]
    words.remove("-MD")
    file = words[words.index("-c") + 1]
    commands[file] = {
      "directory": os.getcwd(),
      "file": file,
      "arguments": words,
    }
  partial = pathlib.Path("compile_commands.json.partial")
  partial.write_text(
    json.dumps(list(commands.values()), indent=1), encoding="utf-8"
  )
  partial.replace("compile_commands.json")
  print(f"Wrote compile_commands.json, with {len(commands)} files.")


if __name__ == "__main__":
  main()
