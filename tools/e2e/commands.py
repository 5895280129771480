"""Starts each command that the docs give, and fails if one cannot start.

Run it in a clone, with a Python that has TensorFlow, click and pytest:
PYTHONPATH=python python -m tools.e2e.commands
"""

import functools
import pathlib
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator

_ROOT = pathlib.Path(__file__).absolute().parents[2]
_BLOCK = re.compile(r"(?ms)^```(\w*)\n(.*?)^```")
_INLINE = re.compile(
  r"`((?:opkit|pytest|tools/bazel) [^`]*|\.ci/[\w-]+(?: [^`]*)?)`"
)

# Others' programs and the shell's own words. The tests of each page run those
# that can run with no network and no terminal.
_NOT_OURS = {
  *("cd", "cp", "do", "done", "export", "for", "g++", "gcc", "gdb", "git"),
  *("micromamba", "mkdir", "pip", "protoc", "python", "serve", "twine"),
  *("ldd", "tensorflow_model_server", "tritonserver"),
}
# What keeps a program short that would run for minutes.
_SHORTENED = {
  "//python:pytest": ["--collect-only", "-q"],
  "//tf_ops/portable:math_test": ["--sample"],
  "//tools/benchmarks": ["--help"],
  "tools/cuda_tests.py": ["add_one"],
}


def _documented() -> Iterator[tuple[str, ...]]:
  """Yields the words of each command, less the variables that it sets."""
  for page in [_ROOT / "README.md", *sorted(_ROOT.glob("docs/*.md"))]:
    text = page.read_text("utf-8").replace("\\\n", "")
    lines = _INLINE.findall(_BLOCK.sub("", text))
    for language, block in _BLOCK.findall(text):
      lines += block.splitlines() if language == "sh" else []
    for line in lines:
      lines += re.findall(r"\$\((opkit [^)]*)\)", line)
      for part in re.sub(r"\$\(.*\)", "x", line).split("&&"):
        words = shlex.split(part, comments=True)
        while words and re.match(r"[A-Z_]+=", words[0]):
          del words[0]
        if words:
          yield tuple(words)


@functools.cache
def _run(*command: str) -> str:
  done = subprocess.run(
    command, cwd=_ROOT, capture_output=True, text=True, check=False
  )
  if done.returncode:
    raise ValueError((done.stdout + done.stderr)[-3000:])
  return done.stdout


def _require_options(words: tuple[str, ...], *program: str) -> None:
  """Raises unless a program starts, and knows the options among `words`."""
  usage = _run(sys.executable, "-m", *program, "--help")
  for word in words:
    option = word.partition("=")[0]
    if word.endswith(".py") and "debug" in program:
      return  # The rest are the script's.
    if option[0] == "-" and not re.search(
      rf"(?<![\w-]){option}(?![\w-])", usage
    ):
      raise ValueError(f"It has no option {option}.")


def _start_bazel(words: tuple[str, ...]) -> None:
  labels = [x.removeprefix("@opkit") for x in words if "//" in x]
  if not labels:
    _run(*words)
  elif not (_ROOT / re.split(r"[:.]", labels[0][2:])[0]).is_dir():
    return  # A page's own example, which //tools/e2e builds.
  elif words[1] == "run":
    more = _SHORTENED.get(labels[0], [])
    _run(*words, *([] if "--" in words else ["--"]), *more)
  else:
    configs = [x for x in words if x.startswith("--config")]
    _run(words[0], "build", "--nobuild", *configs, *labels)


def _start(words: tuple[str, ...]) -> None:
  program = words[0]
  if program == "opkit":
    _require_options(words[2:], "tf_opkit", words[1])
  elif program == "pytest":
    _require_options(words[1:], "pytest", "-p", "tf_opkit.pytest_plugin")
  elif program == "tools/bazel":
    _start_bazel(words)
  elif program == "python3":  # With none of this process's path.
    _run("env", "-u", "PYTHONPATH", *words, *_SHORTENED.get(words[1], []))
  elif program.startswith(".ci/"):  # They are CI itself, or longer than it.
    _run("bash", "-n", program)
  else:
    raise ValueError(f"{__file__} does not know how to start {program}.")


def main() -> None:
  """Prints each command that fails, and exits with an error if any does."""
  ours = {x for x in _documented() if x[0].rpartition("/")[2] not in _NOT_OURS}
  # Each change of configuration has Bazel analyse again.
  commands = sorted(ours, key=lambda x: ("--config" in str(x), x))
  failed = 0
  for words in commands:
    try:
      _start(words)
    except ValueError as error:
      failed += 1
      print(f"FAILED: {shlex.join(words)}\n{error}", flush=True)
  print(f"Commands: {len(ours) - failed} passed, {failed} failed")
  sys.exit(bool(failed))


if __name__ == "__main__":
  main()
