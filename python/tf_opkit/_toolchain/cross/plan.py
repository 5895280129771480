"""The plan of a portable library for another platform, which zig carries out."""

import dataclasses
import os
import pathlib
import re
from collections.abc import Sequence

from tf_opkit._errors import BuildError
from tf_opkit._toolchain import flags
from tf_opkit._toolchain.options import BuildOptions
from tf_opkit._toolchain.plan import Plan
from tf_opkit._toolchain.platforms import Platform

_FOLDER = pathlib.Path(__file__).parent
FILES = [_FOLDER / x for x in ("exports.map", "private_new.cc", "record.c")]

# Link options that ask for what a cross-compiled library always has.
_IMPLIED = re.compile(
  r"-l(c|dl|m|pthread|rt|stdc\+\+)|-pthread|-static-lib(gcc|stdc\+\+)"
  r"|(-Wl,)?(-s|-S|--strip-all|--strip-debug)"
)


def _refuse_what_needs_this_machine(
  options: BuildOptions, platform: Platform
) -> None:
  start = f"{options.name} cannot be built for {platform.name}, as"
  if not options.portable:
    raise BuildError(
      f"{start} it has classic ops, which link to TensorFlow. Write them with "
      "opkit/op.h, and include nothing of TensorFlow's."
    )
  if options.gpu_srcs and options.cuda is not False:
    raise BuildError(
      f"{start} {os.path.basename(options.gpu_srcs[0])} has GPU kernels, which are "
      "not cross-compiled. To leave them out, set OPKIT_CUDA=0 for a wheel, or "
      "give `opkit build` the option --no-cuda."
    )
  linked = [x for x in options.linkopts if not _IMPLIED.fullmatch(x)]
  linked += [
    x
    for x in options.copts
    if x.startswith(flags.ALSO_FOR_LINKER)
    and not x.startswith(("-flto", "-pthread"))
  ]
  if linked:
    raise BuildError(
      f"{start} it is linked with {' '.join(linked)}, which is for this machine's "
      "linker and libraries. Remove that, and list any library's sources in srcs."
    )


def options_for(options: BuildOptions, platform: Platform) -> BuildOptions:
  """Returns the options of a cross-compile and of its twin, or raises BuildError."""
  _refuse_what_needs_this_machine(options, platform)
  if not options.srcs:
    raise BuildError(
      "Without CUDA there is nothing to compile. List a .cc file."
    )
  return dataclasses.replace(
    options,
    defines=(*options.defines, "OPKIT_HAS_TWIN"),
    copts=(*options.copts, "-fno-lto"),  # The build reads the object files.
    linkopts=(),
  )


def twin_of(options: BuildOptions) -> BuildOptions:
  """Returns the options of the build for this machine, which only describes ops."""
  return dataclasses.replace(options, copts=(*options.copts, "-O0"))


@dataclasses.dataclass(frozen=True, kw_only=True)
class CrossPlan(Plan):
  """A `Plan` whose `host` is zig.

  Attributes:
    platform: What it is built for.
  """

  platform: Platform

  def _portable_flags(self) -> tuple[str, ...]:
    # These undo the differences between zig's defaults and GCC's on x86-64.
    same = ("-UNDEBUG", "-fno-sanitize=undefined", "-fsigned-char")
    # 1L << 40 is a mistake only on Windows.
    return (*super()._portable_flags(), *same, "-Werror=shift-count-overflow")

  def compile_for_platform(self, source: str) -> list[str]:
    """The command, without `-o`, that compiles a C or C++ source."""
    return [*self.compile(source, None), "-g0"]

  def runtime_parts(self) -> list[list[str]]:
    """The commands, without `-o`, for our objects that no library changes."""
    if self.platform.system != "macos":
      return []
    hidden = (
      "-fvisibility=hidden",
      "-fvisibility-global-new-delete=force-hidden",
      "-D_LIBCPP_OVERRIDABLE_FUNC_VIS=",
    )
    source = str(_FOLDER / "private_new.cc")
    return [[*self.host.command, "-O2", "-g0", "-fPIC", *hidden, "-c", source]]

  def compile_record(self, folder: str) -> list[str]:
    """The command, without `-o`, that embeds the files of a folder. See record.c."""
    search = [f"--embed-dir={folder}", f"-I{folder}"]
    source = ["-xc", "-c", str(_FOLDER / "record.c")]
    return [*self.host.command, "-O2", "-g0", "-fPIC", "-w", *search, *source]

  def link_for_platform(self, objects: Sequence[str], output: str) -> list[str]:
    """The command that links and strips the library."""
    own = {
      "linux": [
        *("-Xlinker", f"--version-script={_FOLDER / 'exports.map'}"),
        "-Wl,-z,defs",
      ],
      # By default a library is named after its whole path.
      "macos": [
        "-Wl,-dead_strip",
        f"-Wl,-install_name,@rpath/{os.path.basename(output)}",
      ],
      "windows": [],
    }[self.platform.system]
    # zig builds its runtime again for each other level, and without -s.
    return [
      *self.host.command,
      "-O2",
      "-s",
      "-shared",
      *objects,
      *own,
      "-o",
      output,
    ]
