"""Builds what a check needs: the preloaded guard, and an instrumented library."""

import contextlib
import dataclasses
import pathlib
import tempfile
from collections.abc import Iterator, Sequence

from tf_opkit._build import builder, cache, orders
from tf_opkit._check import gpus, request
from tf_opkit._library import dynamic_linker, elf
from tf_opkit._toolchain import compiler, cuda, plan, quiet, recipe, sanitizers

_NATIVE = pathlib.Path(__file__).with_name("native")


def _compiled(flags: Sequence[str], *names: str) -> bytes:
  with tempfile.TemporaryDirectory() as folder:
    output = pathlib.Path(folder, "output.o")
    compiler.find().compile_c([_NATIVE / name for name in names], output, flags)
    return output.read_bytes()


def runtimes_of(library: str) -> list[str]:
  """Returns the runtimes that must be preloaded for a library."""
  needed = dynamic_linker.dependencies(elf.Elf(library)) if library else {}
  found = [x or name for name, x in dynamic_linker.sanitizers(needed).items()]
  return found and [*found, sanitizers.CXX_LIBRARY]


def guard(runtimes: Sequence[str]) -> bytes:
  """Returns the library to preload before `runtimes`, or raises BuildError."""
  flags = ["-shared", "-fexceptions", "-ldl"]
  flags += ["-DOPKIT_ASAN"] * any("asan" in runtime for runtime in runtimes)
  return _compiled(flags, "guard.c", "stagger.c", "watch.c")


@contextlib.contextmanager
def instrumented(
  what: request.Request,
) -> Iterator[tuple[pathlib.Path, request.Gpu]]:
  """Yields the library of `what.sources`, built to report what it does, and its GPU."""
  plain = recipe.make(what.sources, **what.build)
  quiet.import_tensorflow()
  if what.asan:
    plain = sanitizers.added(plain, compiler.find(), "address")
  with cache.kept("trace.o", _compiled(["-c"], "trace.c")) as trace:
    traced = dataclasses.replace(
      plain,
      copts=(*plain.copts, *plan.TRACING_FLAGS),
      linkopts=(*plain.linkopts, str(trace), *plan.TRACING_LINK_FLAGS),
    )
    order = orders.for_this_process("opkit check", traced.portable)
    is_optional = plain.cuda is None and plain.gpu_srcs
    gpu = gpus.for_sources(
      bool(plain.cuda or (is_optional and cuda.candidates()))
    )
    order = dataclasses.replace(order, simulated=gpu == "simulated")
    with builder.built(traced, order) as built:
      yield built.file, gpu
