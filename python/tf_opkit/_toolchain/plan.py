"""The one build plan: from a target, a compiler and a recipe to commands.

A driver that runs commands asks a `Plan` for them. One that has C++ rules of its
own, as Bazel does, gives those rules the flags of `for_rules`, and passes each
compile through `for_source`.
"""

import dataclasses
import glob
import os
import re
import shlex
from collections.abc import Callable, Sequence
from typing import Any

from tf_opkit import _layout
from tf_opkit._toolchain import (
  compiler,
  cuda,
  includes,
  nvcc,
  precompile,
  recipe,
  target,
)

_OPTIMIZE = ("-O2", "-ftree-vectorize")
# The wheel hook gives a command its `Plan.project` in this.
PROJECT_VARIABLE = "OPKIT_WHEEL_OF"

HERE = "/proc/self/cwd"
_SYSTEM = ("", "/", "/usr")
_CUDA_DEFINES = ("GOOGLE_CUDA=1",)
_LINK_FLAGS = (
  "-Wl,-z,relro,-z,now",
  "-Wl,-rpath,$ORIGIN",
  # Under -static-libstdc++, parts of that copy would bind to the process's own,
  # and streams would drop numbers in silence.
  "-Wl,--exclude-libs,libstdc++.a",
)

# Without the first, each call within the header would go through a table. With the
# second, no result depends on which vector instructions the processor has.
_PORTABLE_FLAGS = ("-fvisibility=hidden", "-ffp-contract=off")
# The build holds the names of a portable kernel's parameters against the op's.
_PARAMETER_NAMES = ("-gdwarf-4", "-g2")
_PORTABLE_LINK_FLAGS = ("-ldl",)

# TensorFlow has no sanitizer, so its headers must not notice one, as some would
# change their layout; nor has it the type information that `vptr` needs. The null
# checks break absl's constant expressions.
_BESIDE_SANITIZERS = (
  "-U__SANITIZE_ADDRESS__",
  "-Daddress_sanitizer=opkit_hidden",  # They also ask __has_feature, by a macro.
  "-fno-sanitize=vptr,null,nonnull-attribute,returns-nonnull-attribute",
)

# In DWARF 5, addr2line gives some lines of headers the name of the source.
_LINE_NUMBERS = ("-gdwarf-4", "-g1")
_CHECKED = "-DOPKIT_CHECKED"  # Has opkit/op.h check each index.
DEBUGGING_FLAGS = (*_LINE_NUMBERS, _CHECKED, "-fno-optimize-sibling-calls")
# For a library that tells the checker what it does, through _check/native/trace.c.
TRACING_FLAGS = (
  *_LINE_NUMBERS,
  _CHECKED,
  "-fsanitize-coverage=trace-pc,trace-cmp",
  "-fno-builtin-memcmp",
)
TRACING_LINK_FLAGS = ("-Wl,--wrap=memcmp,--wrap=strcmp,--wrap=strncmp",)

# Compiler flags that start so bring a runtime, which the linker must add.
_ALSO_FOR_LINKER = (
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


def _abi_flags(tensorflow: target.Target) -> list[str]:
  """Flags to put after the user's, so that TensorFlow's ABI wins."""
  return [
    flag
    for define in tensorflow.abi_defines
    for flag in (f"-U{define.partition('=')[0]}", f"-D{define}")
  ]


def _each(flag: str, folders: Sequence[str]) -> list[str]:
  return [word for folder in folders for word in (flag, folder)]


def for_rules(tensorflow: target.Target) -> dict[str, Any]:
  """Returns the plan's flags, for a build system's own C++ rules."""
  return {
    "also_for_linker": _ALSO_FOR_LINKER,
    "cuda_defines": _CUDA_DEFINES,
    "defines": tensorflow.defines,
    "final_flags": [*_abi_flags(tensorflow), *_BESIDE_SANITIZERS],
    "include_dirs": target.INCLUDE_DIRS,
    "line_numbers": _LINE_NUMBERS,
    "link_flags": _LINK_FLAGS,
    "optimize": _OPTIMIZE,
    "portable_flags": (*_PORTABLE_FLAGS, *_PARAMETER_NAMES),
    "portable_link_flags": _PORTABLE_LINK_FLAGS,
    "precompiled_source": precompile.SOURCE,
    "precompiled_twins": precompile.TWINS,
    "tracing_flags": TRACING_FLAGS,
    "tracing_link_flags": TRACING_LINK_FLAGS,
  }


def for_source(
  command: Sequence[str],
  source: str,
  copts: Sequence[str],
  own: Sequence[str],
  precompiled: Callable[[], str] | None,
) -> list[str]:
  """Returns a compile command with the flags that depend on the source's text.

  Args:
    command: The command that every source gets.
    source: The source's path.
    copts: The user's flags among those of `command`.
    own: TensorFlow's include folders, as `command` spells them.
    precompiled: Gives the precompiled header's folder, if there can be one.
  """
  if "opkit/op.h" in includes.text_of(source) and "-g2" not in command:
    command = [*command, *_PARAMETER_NAMES]  # A classic library's portable op.
  elif precompiled and precompile.fits(command, source, copts, own):
    return [*command, *precompile.flags(source, precompiled())]
  return includes.tensorflows_first(command, source, own)


@dataclasses.dataclass(frozen=True)
class Plan:
  """The commands that build one library.

  Attributes:
    tensorflow: What it is built for.
    host: The C++ compiler.
    what: The user's sources and options.
    toolkit: The CUDA toolkit, in a CUDA build.
    project: For a wheel, the project's folder. No path of this machine may get
      into the binary then.
  """

  tensorflow: target.Target
  host: compiler.Compiler
  what: recipe.Recipe
  toolkit: cuda.Toolkit | None = None
  project: str = ""

  def _hiding(self, with_project: bool) -> list[str]:
    """Returns the flags that keep this machine's folders out of __FILE__."""
    names = {str(_layout.WORKSPACE): "opkit", str(_layout.PACKAGE): "opkit"}
    for index, folder in enumerate(self.tensorflow.include_dirs):
      names[folder] = f"tensorflow/include{index or ''}"
    for tool in (*self.host.command[:1], self.toolkit and self.toolkit.nvcc):
      if (
        prefix := os.path.dirname(os.path.dirname(tool or ""))
      ) not in _SYSTEM:
        names[prefix] = "toolchain"
    if with_project:
      names[self.project] = "."
    # GCC takes the last that fits, and older clangs the longest.
    ordered = sorted(names, key=len) if self.project else []
    return [f"-ffile-prefix-map={x}={names[x]}" for x in ordered if x != "/"]

  def _tensorflow_flags(self) -> list[str]:
    defines, folders = self.tensorflow.defines, self.tensorflow.include_dirs
    if self.toolkit:
      defines += _CUDA_DEFINES
      folders += self.toolkit.include_dirs(self.tensorflow)
    return [*(f"-D{define}" for define in defines), *_each("-isystem", folders)]

  def _user_flags(self) -> list[str]:
    return [
      *(f"-I{folder}" for folder in self.what.include_dirs),
      *(f"-D{define}" for define in self.what.defines),
    ]

  def _flags(self, language: str, users: Sequence[str]) -> list[str]:
    if self.tensorflow.is_portable:
      standard = [self.tensorflow.standard] * (language != "c")
      flags = ["-fPIC", *_OPTIMIZE, *_PORTABLE_FLAGS, *standard]
      return [*flags, *users, *_PARAMETER_NAMES]
    return [
      *("-fPIC", *_OPTIMIZE, *self._tensorflow_flags()),
      *(_LINE_NUMBERS if self.toolkit and self.toolkit.is_simulated else ()),
      *users,
      *_abi_flags(self.tensorflow),
      *_BESIDE_SANITIZERS,
      *[self.tensorflow.standard] * (language != "c"),
    ]

  def compile_flags(self, language: str) -> list[str]:
    """The flags that every source of "c" or "c++" gets, with any compiler."""
    roots = _each("-iquote", self.what.roots)
    users = [*roots, *self._user_flags(), *self.what.copts]
    return self._flags(language, [*self._hiding(True), *users])

  def _host_command(self, language: str) -> list[str]:
    return [
      *(*self.host.command, "-x", language, "-pipe"),
      # Or it resolves the links of thousands of paths that it only tries.
      *["-fno-canonical-system-headers"] * self.host.is_gcc,
    ]

  def consults(self, source: str) -> list[str]:
    """The folders whose presence changes the command for a source."""
    return [
      os.path.join(folder, library)
      for folder in includes.searched(self.compile(source, None))
      for library in precompile.LIBRARIES
    ]

  def precompile(self) -> list[str]:
    """The command, less its files, that compiles `precompile.SOURCE`."""
    # Without -c, conda's GCC would go on to link.
    return [
      *self._host_command("c++-header"),
      *self._flags("c++", self._hiding(False)),
      "-c",
    ]

  def compile(
    self, source: str, precompiled: Callable[[], str] | None
  ) -> list[str]:
    """The command, less `-o`, that compiles a C or C++ source."""
    language = "c" if source.endswith(".c") else "c++"
    command = self._host_command(language) + self.compile_flags(language)
    return for_source(
      [*command, "-c", source],
      source,
      self.what.copts,
      self.tensorflow.include_dirs,
      precompiled if self.host.is_gcc and self.sonames else None,
    )

  def compile_stubs(self, source: str) -> list[str]:
    """The command, less `-o`, that compiles `simulated.stubs_source`."""
    return [*self._host_command("c"), "-fPIC", "-w", "-c", source]

  def compile_cuda(self, source: str) -> nvcc.Job:
    """The work of compiling a CUDA source."""
    assert self.toolkit
    flags = [
      *self._tensorflow_flags(),
      *(f"-I{root}" for root in self.what.roots),
      *self._user_flags(),
      *nvcc.preprocessor_flags(self.what.copts),
      *(
        f"-Xcompiler={shlex.quote(x)}"
        for x in self._hiding(True)
        if "," not in x
      ),
    ]
    return nvcc.Job(
      self.toolkit,
      self.tensorflow.cuda_version,
      [self.tensorflow.standard, "-ccbin", self.host.path],
      includes.tensorflows_first(flags, source, self.tensorflow.include_dirs),
      self.what.nvcc_opts,
      _abi_flags(self.tensorflow),
      source,
      self.project and os.path.relpath(source, self.project),
    )

  @property
  def sonames(self) -> list[str]:
    """TensorFlow's libraries that it links to."""
    if self.tensorflow.is_portable:
      return []
    return [target.FRAMEWORK, *[target.TENSORFLOW_CC] * self.what.tensorflow_cc]

  def stand_in(self, soname: str) -> list[str]:
    """The command, less `-o`, that makes an empty library of one of `sonames`.

    Linking to the real one, of 800 MB, would take seconds.
    """
    flags = ["-shared", "-nostdlib", f"-Wl,-soname,{soname}"]
    return [*self.host.command, *flags, "-xc", os.devnull]

  def link_flags(self, tensorflows: Sequence[str]) -> list[str]:
    """The flags that follow the user's, given the words that link `sonames`."""
    if self.tensorflow.is_portable:
      return [*_PORTABLE_LINK_FLAGS, *_LINK_FLAGS]
    runtime = []
    if self.toolkit and not self.toolkit.is_simulated:
      runtime = [self.toolkit.runtime, *cuda.RUNTIME_LINK_FLAGS]
    return [*runtime, "-Wl,--no-as-needed", *tensorflows, *_LINK_FLAGS]

  def link(self, objects: Sequence[str], stand_ins: Sequence[str]) -> list[str]:
    """The command, less `-o`, that links the library."""
    linkopts = self.what.linkopts
    command = [*self.host.command, "-shared", *objects]
    command += [f for f in self.what.copts if f.startswith(_ALSO_FOR_LINKER)]
    command += [*linkopts, *self.link_flags(stand_ins)]
    # The library runs elsewhere, so it must know where its own libraries are.
    for flag, after in zip(linkopts, [*linkopts[1:], ""], strict=False):
      if flag.startswith("-L"):
        folder = flag[2:] or after
      elif re.search(r"^[^-].*\.so[.\d]*$", flag):
        folder = os.path.dirname(flag)
      else:
        continue
      folder = os.path.abspath(os.path.join(self.what.folder, folder))
      if glob.glob("*.so*", root_dir=folder):
        # A wheel loses this path, but not the room that it took.
        if self.project == os.getcwd():
          folder = f"{HERE}/{os.path.relpath(folder)}"
        command += ["-Xlinker", f"-rpath={folder}"]
    return command
