"""The build plan: turns a target, a compiler and options into commands.

A driver that runs commands asks a `Plan` for them. A driver with its own C++ rules,
such as Bazel, passes the constants in `flags` to those rules.
"""

import dataclasses
import glob
import os
import re
import shlex
from collections.abc import Callable, Sequence

from tf_opkit import _layout
from tf_opkit._toolchain import (
  commands,
  compiler,
  cuda,
  flags,
  includes,
  nvcc,
  precompile,
  preprocessor,
  target,
)
from tf_opkit._toolchain.options import BuildOptions

HERE = "/proc/self/cwd"
_SYSTEM = ("", "/", "/usr")


def _each(flag: str, folders: Sequence[str]) -> list[str]:
  return [word for folder in folders for word in (flag, folder)]


@dataclasses.dataclass(frozen=True)
class Plan:
  """The commands that build one library.

  Attributes:
    tensorflow: What it is built for.
    host: The C++ compiler.
    options: The user's sources and options.
    toolkit: The CUDA toolkit, in a CUDA build.
    project: The project's folder, when a wheel is being built. The binary must then
      contain no path of the build machine.
  """

  tensorflow: target.Target
  host: compiler.Compiler
  options: BuildOptions
  toolkit: cuda.Toolkit | None = None
  project: str = ""

  def _prefix_maps(self, with_project: bool) -> list[str]:
    """Returns the flags that keep this machine's folders out of __FILE__."""
    if not self.project:
      return []
    names = {str(_layout.WORKSPACE): "opkit", str(_layout.PACKAGE): "opkit"}
    for index, folder in enumerate(self.tensorflow.include_dirs[1:]):
      names[folder] = f"tensorflow/include{index or ''}"
    for tool in (*self.host.command[:1], self.toolkit and self.toolkit.nvcc):
      if (
        prefix := os.path.dirname(os.path.dirname(tool or ""))
      ) not in _SYSTEM:
        names[prefix] = "toolchain"
    if with_project:
      names[self.project] = "."
    # GCC uses the last mapping that matches, and older clangs use the longest.
    ordered = sorted(names, key=len)
    return [f"-ffile-prefix-map={x}={names[x]}" for x in ordered if x != "/"]

  def _tensorflow_flags(self) -> list[str]:
    defines, folders = self.tensorflow.defines, self.tensorflow.include_dirs
    if self.toolkit:
      defines += flags.CUDA_DEFINES
      folders += self.toolkit.include_dirs(self.tensorflow)
    return [*(f"-D{define}" for define in defines), *_each("-isystem", folders)]

  def _user_flags(self) -> list[str]:
    return [
      *(f"-I{folder}" for folder in self.options.include_dirs),
      *(f"-D{define}" for define in self.options.defines),
    ]

  def _portable_flags(self) -> tuple[str, ...]:
    if not self.host.version:  # The flags must suit any compiler.
      return flags.PORTABLE
    own = flags.PORTABLE_FOR_GCC if self.host.is_gcc else flags.PORTABLE_FOR_CLANG
    return flags.PORTABLE + own

  def _flags(self, language: str, users: Sequence[str]) -> list[str]:
    standard = [] if language == "c" else [self.tensorflow.standard]
    if self.tensorflow.is_portable:
      start = ["-fPIC", *flags.OPTIMIZE, *self._portable_flags(), *standard]
      start += self._tensorflow_flags()  # Only CUDA's, if any.
      return [*start, *users, *flags.PARAMETER_NAMES]
    return [
      *("-fPIC", *flags.OPTIMIZE, *self._tensorflow_flags()),
      *(
        flags.LINE_NUMBERS if self.toolkit and self.toolkit.is_simulated else ()
      ),
      *users,
      *self.tensorflow.abi_flags,
      *flags.SANITIZER_WORKAROUNDS,
      *standard,
    ]

  def compile_flags(self, language: str) -> list[str]:
    """The flags that every source of "c" or "c++" gets, with any compiler."""
    quote_dirs = _each("-iquote", self.options.quote_dirs)
    users = [*quote_dirs, *self._user_flags(), *self.options.copts]
    return self._flags(language, [*self._prefix_maps(True), *users])

  def _host_command(self, language: str) -> list[str]:
    command = [*self.host.command, "-x", language, "-pipe"]
    if self.host.is_gcc:
      # Otherwise GCC resolves symlinks for thousands of paths that it only probes.
      command.append("-fno-canonical-system-headers")
    return command

  def preprocess(self, source: str, with_cuda: bool) -> list[str]:
    """The command for `preprocessor`. It has none of TensorFlow's folders."""
    standard = [] if source.endswith(".c") else [self.tensorflow.standard]
    command = [*self.host.command, *standard]
    command += _each("-iquote", self.options.quote_dirs)
    command += [*self._user_flags(), *self.options.copts]
    if with_cuda:
      command += preprocessor.CUDA_MACROS
      command += nvcc.preprocessor_flags(self.options.nvcc_opts)
    return command

  def _included(self, source: str) -> includes.Included:
    return includes.Included(
      source in self.options.with_op_h,
      source not in self.options.without_tensorflow,
    )

  def surveyed_for_nvcc(self, source: str) -> "Plan":
    """Returns the plan for one CUDA source, for a driver that ran no `survey`."""
    included = preprocessor.classify(
      preprocessor.headers(self.preprocess(source, True), source, commands.run)
    )
    options = dataclasses.replace(
      self.options,
      with_op_h=(source,) * included.op_h,
      without_tensorflow=(source,) * (not included.tensorflow),
    )
    return dataclasses.replace(self, options=options)

  def probed_folders(self, source: str) -> list[str]:
    """The folders whose presence changes the command for a source."""
    return [
      os.path.join(folder, library)
      for folder in includes.searched(self.compile(source, None))
      for library in precompile.LIBRARIES
    ]

  def precompile(self) -> list[str]:
    """The command that compiles `precompile.SOURCE`, without input or output."""
    # One precompiled header serves builds with and without CUDA. GCC accepts a header
    # with line numbers in a build without them, but not the reverse.
    plain = dataclasses.replace(self, toolkit=None)
    # Without -c, conda's GCC would go on to link.
    return [
      *self._host_command("c++-header"),
      *plain._flags("c++", [*plain._prefix_maps(False), *flags.LINE_NUMBERS]),
      "-c",
    ]

  def compile(
    self, source: str, precompiled: Callable[[], str] | None
  ) -> list[str]:
    """The command, without `-o`, that compiles a C or C++ source."""
    language = "c" if source.endswith(".c") else "c++"
    command = self._host_command(language) + self.compile_flags(language)
    return flags.for_source(
      [*command, "-c", source],
      source,
      self._included(source),
      self.options.copts,
      self.tensorflow.include_dirs,
      precompiled if self.host.is_gcc and self.sonames else None,
    )

  def compile_stubs(self, source: str) -> list[str]:
    """The command, without `-o`, that compiles `simulated.stubs_source`."""
    return [*self._host_command("c"), "-fPIC", "-w", "-c", source]

  def compile_cuda(self, source: str) -> nvcc.Job:
    """Returns the job that compiles a CUDA source."""
    assert self.toolkit
    included = self._included(source)
    words = [
      *self._tensorflow_flags(),
      *(f"-I{root}" for root in self.options.quote_dirs),
      *self._user_flags(),
      *nvcc.preprocessor_flags(self.options.copts),
      *(
        f"-Xcompiler={shlex.quote(x)}"
        for x in self._prefix_maps(True)
        if "," not in x
      ),
    ]
    final = list(self.tensorflow.abi_flags)
    if included.op_h or self.tensorflow.is_portable:  # It has CPU kernels too.
      copts = [*flags.OPTIMIZE[1:], *self.options.copts]
      if self.tensorflow.is_portable:
        copts[:0] = self._portable_flags()
      else:
        copts = [x for x in copts if not x.startswith("-std=")]
      words += ["--extended-lambda", *nvcc.for_cpu_code(copts)]
      final += nvcc.for_cpu_code(flags.PARAMETER_NAMES)
    if included.tensorflow:
      words = includes.tensorflows_first(words, self.tensorflow.include_dirs)
    return nvcc.Job(
      self.toolkit,
      self.tensorflow.cuda_version,
      [self.tensorflow.standard, "-ccbin", self.host.path],
      words,
      self.options.nvcc_opts,
      final,
      source,
      self.project and os.path.relpath(source, self.project),
    )

  @property
  def sonames(self) -> list[str]:
    """TensorFlow's libraries that it links to."""
    if self.tensorflow.is_portable:
      return []
    if self.options.tensorflow_cc:
      return [target.FRAMEWORK, target.TENSORFLOW_CC]
    return [target.FRAMEWORK]

  def stand_in(self, soname: str) -> list[str]:
    """The command, without `-o`, that makes an empty library with this soname.

    Linking to TensorFlow's real library, of 800 MB, would take seconds.
    """
    linking = ["-shared", "-nostdlib", f"-Wl,-soname,{soname}"]
    return [*self.host.command, *linking, "-xc", os.devnull]

  def link_flags(self, tensorflow_libraries: Sequence[str]) -> list[str]:
    """The linker flags that follow the user's.

    Args:
      tensorflow_libraries: The arguments that link to the libraries of `sonames`.
    """
    runtime = []
    if self.toolkit and not self.toolkit.is_simulated:
      runtime = [self.toolkit.runtime, *cuda.RUNTIME_LINK_FLAGS]
    if self.tensorflow.is_portable:
      return [*runtime, *flags.PORTABLE_LINK, *flags.LINK]
    return [*runtime, "-Wl,--no-as-needed", *tensorflow_libraries, *flags.LINK]

  def link(self, objects: Sequence[str], stand_ins: Sequence[str]) -> list[str]:
    """The command, without `-o`, that links the library."""
    linkopts = self.options.linkopts
    command = [*self.host.command, "-shared", *objects]
    command += [
      f for f in self.options.copts if f.startswith(flags.ALSO_FOR_LINKER)
    ]
    command += [*linkopts, *self.link_flags(stand_ins)]
    # The library is loaded from another folder, so add an rpath for each library that
    # it links to.
    for flag, after in zip(linkopts, [*linkopts[1:], ""], strict=False):
      if flag.startswith("-L"):
        folder = flag[2:] or after
      elif re.search(r"^[^-].*\.so[.\d]*$", flag):
        folder = os.path.dirname(flag)
      else:
        continue
      folder = os.path.abspath(os.path.join(self.options.root, folder))
      if glob.glob("*.so*", root_dir=folder):
        # The rpath is erased for a wheel, but its length would still affect the binary.
        if self.project == os.getcwd():
          folder = f"{HERE}/{os.path.relpath(folder)}"
        command += ["-Xlinker", f"-rpath={folder}"]
    return command
