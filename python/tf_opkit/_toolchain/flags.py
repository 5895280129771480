"""The flags that every driver passes. Bazel imports this for each compile."""

from collections.abc import Callable, Sequence

from tf_opkit._toolchain import includes, precompile

OPTIMIZE = ("-O2", "-ftree-vectorize")
CUDA_DEFINES = ("GOOGLE_CUDA=1",)
LINK = (
  "-Wl,-z,relro,-z,now",
  "-Wl,-rpath,$ORIGIN",
  # Under -static-libstdc++, parts of that copy would bind to the process's own,
  # and streams would drop numbers in silence.
  "-Wl,--exclude-libs,libstdc++.a",
)

# Without the first, each call within the header would go through a table. With the
# second, no result depends on which vector instructions the processor has.
PORTABLE = ("-fvisibility=hidden", "-ffp-contract=off")
# The build holds the names of a portable kernel's parameters against the op's.
# Where their values are would add a tenth to the compile.
PARAMETER_NAMES = ("-gdwarf-4", "-g2", "-gno-split-dwarf", "-fno-var-tracking")
PORTABLE_LINK = ("-ldl",)

# TensorFlow has no sanitizer, so its headers must not notice one, as some would
# change their layout; nor has it the type information that `vptr` needs. The null
# checks break absl's constant expressions.
BESIDE_SANITIZERS = (
  "-U__SANITIZE_ADDRESS__",
  "-Daddress_sanitizer=opkit_hidden",  # They also ask __has_feature, by a macro.
  "-fno-sanitize=vptr,null,nonnull-attribute,returns-nonnull-attribute",
)

# In DWARF 5, addr2line gives some lines of headers the name of the source.
LINE_NUMBERS = ("-gdwarf-4", "-g1")
_CHECKED = "-DOPKIT_CHECKED"  # Has opkit/op.h check each index.
DEBUGGING = (*LINE_NUMBERS, _CHECKED, "-fno-optimize-sibling-calls")
# For a library that tells the checker what it does, through _check/fuzz/native/trace.c.
TRACING = (
  *LINE_NUMBERS,
  _CHECKED,
  "-fsanitize-coverage=trace-pc,trace-cmp",
  "-fno-builtin-memcmp",
)
TRACING_LINK = ("-Wl,--wrap=memcmp,--wrap=strcmp,--wrap=strncmp",)

# Compiler flags that start so bring a runtime, which the linker must add.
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
  own: Sequence[str],
  precompiled: Callable[[], str] | None,
) -> list[str]:
  """Returns a compile command with the flags that depend on the source's text.

  Args:
    command: The command that every source gets.
    source: The source's path.
    included: What it includes.
    copts: The user's flags among those of `command`.
    own: TensorFlow's include folders, as `command` spells them.
    precompiled: Gives the precompiled header's folder, if there can be one.
  """
  if included.op_h:
    command = [*command, *PARAMETER_NAMES]
  elif precompiled and precompile.fits(command, source, copts, own):
    return [*command, *precompile.flags(command, source, precompiled())]
  if included.tensorflow:
    return includes.tensorflows_first(command, own)
  return list(command)
