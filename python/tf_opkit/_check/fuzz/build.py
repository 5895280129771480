"""Builds what a check needs: the preloaded guard, and an instrumented library."""

import contextlib
import dataclasses
import pathlib
import tempfile
from collections.abc import Iterator, Sequence

from tf_opkit._binary import dynamic_linker, elf
from tf_opkit._build import builder
from tf_opkit._build.cache import store
from tf_opkit._build.config import BuildConfig
from tf_opkit._check.fuzz import gpus
from tf_opkit._check.fuzz.request import Gpu
from tf_opkit._toolchain import compiler, cuda, sanitizers, tracing
from tf_opkit._toolchain.options import BuildOptions

_NATIVE = pathlib.Path(__file__).with_name("native")


def _compiled(words: Sequence[str], *names: str) -> bytes:
  with tempfile.TemporaryDirectory() as folder:
    output = pathlib.Path(folder, "output.o")
    compiler.find().compile_c([_NATIVE / name for name in names], output, words)
    return output.read_bytes()


def runtimes_of(library: str) -> list[str]:
  """Returns the runtimes that must be preloaded for a library."""
  needed = dynamic_linker.dependencies(elf.Elf(library)) if library else {}
  found = [x or name for name, x in dynamic_linker.sanitizers(needed).items()]
  return found and [*found, sanitizers.CXX_LIBRARY]


def guard(runtimes: Sequence[str]) -> bytes:
  """Returns the library to preload before `runtimes`, or raises BuildError."""
  words = ["-shared", "-fexceptions", "-ldl", "-pthread"]
  if any("asan" in runtime for runtime in runtimes):
    words.append("-DOPKIT_ASAN")
  return _compiled(
    words, "guard.c", "kernels.c", "loops.c", "stagger.c", "watch.c"
  )


@contextlib.contextmanager
def instrumented(
  plain: BuildOptions, asan: bool
) -> Iterator[tuple[pathlib.Path, Gpu]]:
  """Yields a library that is built to report what it does, and its GPU."""
  plain = builder.surveyed(plain)
  if asan:
    plain = sanitizers.added(plain, compiler.find(), "address")
  callbacks = _compiled(["-r", "-nostdlib"], "accesses.c", "trace.c")
  with store.kept("trace.o", callbacks) as trace:
    traced = dataclasses.replace(
      plain,
      copts=(
        *plain.copts,
        *tracing.compile_flags(compiler.find(), plain.copts),
      ),
      linkopts=(*plain.linkopts, str(trace), *tracing.LINK_FLAGS),
    )
    config = BuildConfig.for_this_process("opkit check", traced.portable)
    is_optional = plain.cuda is None and plain.gpu_srcs
    gpu = gpus.for_sources(
      bool(plain.cuda or (is_optional and cuda.candidates()))
    )
    config = dataclasses.replace(config, simulated=gpu == "simulated")
    with builder.built(traced, config) as built:
      yield built.file, gpu
