"""How to build and run an op library with AddressSanitizer."""

import dataclasses
import os

from tf_opkit._errors import BuildError
from tf_opkit._toolchain import commands, compiler
from tf_opkit._toolchain.options import BuildOptions

# Our own signal handlers take precedence. Python leaks by design. The other checks that
# are off would give false positives, as TensorFlow is not instrumented.
SETTINGS = {
  "ASAN_OPTIONS": "verify_asan_link_order=0:handle_segv=0:handle_sigbus=0"
  ":handle_sigfpe=0:abort_on_error=1:symbolize=0:detect_leaks=0"
  ":detect_container_overflow=0:detect_odr_violation=0:alloc_dealloc_mismatch=0"
  ":new_delete_type_mismatch=0:allocator_may_return_null=1:quarantine_size_mb=32"
}
# Preload this after the sanitizer's runtime, which otherwise cannot intercept `throw`.
CXX_LIBRARY = "libstdc++.so.6"


def added(
  options: BuildOptions, host: compiler.Compiler, kinds: str
) -> BuildOptions:
  """Returns options with -fsanitize=KINDS."""
  linkopts = options.linkopts
  if not host.is_gcc:
    # clang's runtime is not on the dynamic linker's search path.
    folder = os.path.dirname(runtimes(host)[0])
    linkopts += ("-shared-libsan", "-Xlinker", f"-rpath={folder}")
  return dataclasses.replace(
    options,
    copts=(*options.copts, f"-fsanitize={kinds}", "-fno-sanitize-recover=all"),
    linkopts=linkopts,
  )


def runtimes(host: compiler.Compiler) -> list[str]:
  """Returns what to preload for the libraries that a compiler will build."""
  name = (
    "libasan.so" if host.is_gcc else f"libclang_rt.asan-{os.uname().machine}.so"
  )
  path = commands.run(
    [*host.command, f"-print-file-name={name}"]
  ).stdout.strip()
  if not os.path.isabs(path):
    raise BuildError(
      f"{host.path} has no {name}. Install its AddressSanitizer runtime (on Debian "
      "or Ubuntu: libasan or libclang-rt-dev), or leave out --asan."
    )
  return [os.path.realpath(path), CXX_LIBRARY]
