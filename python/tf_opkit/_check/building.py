"""Builds what a check needs: the preloaded guard, and an instrumented library."""

import contextlib
import dataclasses
import pathlib
import tempfile
from collections.abc import Iterator, Sequence

from tf_opkit._build import builder, orders
from tf_opkit._check import request
from tf_opkit._library import dynamic_linker, elf
from tf_opkit._toolchain import compiler, errors, plan, quiet, recipe

_NATIVE = pathlib.Path(__file__).with_name("native")

# The guard comes first, and handles signals. Python leaks by design. The rest would
# misfire between us and the wheel.
SANITIZER_SETTINGS = {
  "ASAN_OPTIONS": "verify_asan_link_order=0:handle_segv=0:handle_sigbus=0"
  ":handle_sigfpe=0:abort_on_error=1:symbolize=0:detect_leaks=0"
  ":detect_container_overflow=0:detect_odr_violation=0:alloc_dealloc_mismatch=0"
  ":new_delete_type_mismatch=0:allocator_may_return_null=1:quarantine_size_mb=32"
}


def _compile(folder: str, flags: Sequence[str], *names: str) -> pathlib.Path:
  output = pathlib.Path(folder, "output.o")
  command = [compiler.find().path, "-O2", "-fPIC", "-o", str(output)]
  # Before each, as g++ takes the next .c file for C++ again.
  sources = [word for name in names for word in ("-xc", str(_NATIVE / name))]
  result = compiler.run([*command, *sources, *flags])
  if result.returncode:
    raise errors.BuildError(
      f"{command[0]} cannot compile the checker's C code: {result.stdout[-300:]}"
    )
  return output


def sanitizers(library: str) -> list[str]:
  """Returns the runtimes that must be preloaded for a library."""
  needed = dynamic_linker.dependencies(elf.Elf(library)) if library else {}
  found = [x or name for name, x in dynamic_linker.sanitizers(needed).items()]
  # The C++ library comes next, or they could not intercept `throw`.
  return found and [*found, "libstdc++.so.6"]


def guard(runtimes: Sequence[str]) -> bytes:
  """Returns the library to preload before `runtimes`, or raises BuildError."""
  flags = ["-shared", "-fexceptions", "-ldl"]
  flags += ["-DOPKIT_ASAN"] * any("asan" in runtime for runtime in runtimes)
  with tempfile.TemporaryDirectory() as folder:
    return _compile(
      folder, flags, "guard.c", "stagger.c", "watch.c"
    ).read_bytes()


@contextlib.contextmanager
def instrumented(what: request.Request) -> Iterator[pathlib.Path]:
  """Yields the library of `what.sources`, built to report what it does."""
  plain = recipe.make(what.sources, **what.build)
  quiet.import_tensorflow()
  asan = ["-fsanitize=address"] * what.asan
  asan += ["-shared-libsan"] * (what.asan and not compiler.find().is_gcc)
  with tempfile.TemporaryDirectory() as folder:
    trace = _compile(folder, ["-c"], "trace.c")
    traced = dataclasses.replace(
      plain,
      copts=(*plain.copts, *plan.TRACING_FLAGS, *asan[:1]),
      linkopts=(*plain.linkopts, str(trace), *plan.TRACING_LINK_FLAGS, *asan),
    )
    with builder.built(traced, orders.for_this_process("opkit check")) as built:
      yield built.file
