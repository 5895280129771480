"""The flags that every driver passes. Bazel imports this for each compile."""

from collections.abc import Callable, Sequence

from tf_opkit._toolchain import includes, precompile

LEVEL = ("-O2", "-ftree-vectorize")  # Under CMake, a build type replaces these.
# The last two let loops with conditions and square roots be vectorized. Unlike
# -ffast-math they change no value: only errno and the CPU's exception flags may differ.
OPTIMIZE = (*LEVEL, "-fno-trapping-math", "-fno-math-errno")
CUDA_DEFINES = ("GOOGLE_CUDA=1",)
LINK = (
  "-Wl,-z,relro,-z,now",
  "-Wl,-rpath,$ORIGIN",
  # Otherwise, under -static-libstdc++, parts of the static copy would bind to the
  # process's libstdc++, and iostreams would silently drop numbers.
  "-Wl,--exclude-libs,libstdc++.a",
)

# Hidden visibility keeps calls within opkit/op.h from going through the PLT. Turning
# off contraction keeps results from depending on the CPU's vector instructions.
PORTABLE = ("-fvisibility=hidden", "-ffp-contract=off")
# By default, GCC gives up on vectorizing an inner loop that has five or more tensors,
# or a long one with a condition that does not change.
PORTABLE_FOR_GCC = (
  "--param=vect-max-version-for-alias-checks=40",
  "--param=max-unswitch-insns=400",
)
# Clang has such a limit too. It also inlines only one level of calls into a loop's copy
# for AVX2 or AVX-512, unless the rest is below a threshold.
PORTABLE_FOR_CLANG = (
  *("-mllvm", "-runtime-memory-check-threshold=40"),
  *("-mllvm", "-inline-threshold=10000"),
)
# The build compares a portable kernel's parameter names with the op's declaration, and
# reads them from debug information. Variable tracking would add 10% to the compile.
PARAMETER_NAMES = ("-gdwarf-4", "-g2", "-gno-split-dwarf", "-fno-var-tracking")
PORTABLE_LINK = ("-ldl",)

# TensorFlow is built without sanitizers, so its headers must not detect one: some would
# change the layout of their classes. It also lacks the type information that `vptr`
# needs. The null checks break absl's constant expressions.
SANITIZER_WORKAROUNDS = (
  "-U__SANITIZE_ADDRESS__",
  "-Daddress_sanitizer=opkit_hidden",  # Hides it from __has_feature too.
  "-fno-sanitize=vptr,null,nonnull-attribute,returns-nonnull-attribute",
)

# With DWARF 5, addr2line attributes some lines of headers to the main source file.
LINE_NUMBERS = ("-gdwarf-4", "-g1")
_CHECKED = "-DOPKIT_CHECKED"  # Turns on bounds checks in opkit/op.h.
DEBUGGING = (*LINE_NUMBERS, _CHECKED, "-fno-optimize-sibling-calls")
# Coverage instrumentation for the fuzzer. _check/fuzz/native/trace.c has the callbacks.
TRACING = (
  *LINE_NUMBERS,
  _CHECKED,
  "-fsanitize-coverage=trace-pc,trace-cmp",
  "-fno-builtin-memcmp",
)
TRACING_LINK = ("-Wl,--wrap=memcmp,--wrap=strcmp,--wrap=strncmp",)

# Compiler flags with these prefixes need a runtime library, so the linker gets them
# too.
ALSO_FOR_LINKER = (
  "--coverage",
  "-flto",
  "-fopenacc",
  "-fopenmp",
  "-fprofile-arcs",
  "-fprofile-generate",
  "-fprofile-instr-generate",
  "-fsanitize=",
  "-ftree-parallelize-loops",
  "-pthread",
)


def for_source(
  command: Sequence[str],
  source: str,
  included: includes.Included,
  copts: Sequence[str],
  tensorflow_dirs: Sequence[str],
  precompiled: Callable[[], str] | None,
) -> list[str]:
  """Returns a compile command with the flags that depend on the source's text.

  Args:
    command: The command that every source gets.
    source: The source's path.
    included: What it includes.
    copts: The flags in `command` that came from the user.
    tensorflow_dirs: TensorFlow's include folders, as `command` spells them.
    precompiled: Returns the precompiled header's folder. None if it cannot be used.
  """
  if included.op_h:
    command = [*command, *PARAMETER_NAMES]
  elif precompiled and precompile.fits(command, source, copts, tensorflow_dirs):
    return [*command, *precompile.flags(command, source, precompiled())]
  if included.tensorflow:
    return includes.tensorflows_first(command, tensorflow_dirs)
  return list(command)
