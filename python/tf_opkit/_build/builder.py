"""Compiles, links and checks a library, as `tf_custom_op_library` does."""

import contextlib
import functools
import os
import pathlib
import re
import sys
from collections.abc import Iterator, Sequence
from concurrent import futures

from tf_opkit._build import cache
from tf_opkit._library import finish
from tf_opkit._toolchain import (
  compiler,
  cuda,
  errors,
  hints,
  precompile,
  recipe,
  target,
)

# Part of every key. Raise it when the same inputs should give another output.
_REVISION = 1
_COMPILER_VARIABLES = (
  "CPATH",
  "CPLUS_INCLUDE_PATH",
  "C_INCLUDE_PATH",
  "LIBRARY_PATH",
)
_PRECOMPILED_MEGABYTES = 1000  # In a smaller cache it would crowd out all else.


@contextlib.contextmanager
def built(what: recipe.Recipe, rebuild: str) -> Iterator[pathlib.Path]:
  """Yields a library in the cache, where it stays for the length of the block.

  Args:
    what: What to build.
    rebuild: How the user can build it for another TensorFlow.
  """
  builder = _Builder(what)
  with builder.cache.in_use():
    yield builder.build(rebuild)


def _run(command: Sequence[str]) -> str:
  result = compiler.run(list(command))
  if result.returncode:
    raise errors.BuildError(
      hints.with_advice(
        result.stdout or f"{command[0]} ended with {result.returncode}."
      )
    )
  return result.stdout


def _dependencies(work: pathlib.Path) -> list[str]:
  """Reads, and removes, the list of headers that a compiler wrote."""
  rules = os.fsdecode((work / "deps").read_bytes())
  (work / "deps").unlink()
  return [
    os.path.join(os.getcwd(), re.sub(r"\\([ #:])|\$(\$)", r"\1\2", header))
    for header in re.findall(r"^(\S.*):$", rules, re.MULTILINE)
  ]


def _list_dependencies(work: pathlib.Path) -> list[str]:
  return ["-MD", "-MP", "-MT", "out", "-MF", str(work / "deps")]


class _Builder:
  def __init__(self, what: recipe.Recipe) -> None:
    self._what = what
    self._host = compiler.find("CXX", "g++")
    self._tensorflow = target.installed()
    self._toolkit = self._find_toolkit()
    self._announced = False
    self.cache = cache.Cache(installed=(self._tensorflow.root, "/usr/", "/lib"))
    self._context = [
      _REVISION,
      self._host.fingerprint,
      self._tensorflow,
      self._toolkit,
      [os.environ.get(name) for name in _COMPILER_VARIABLES],
    ]
    includes = [
      os.path.join(self._tensorflow.root, d) for d in target.INCLUDE_DIRS
    ]
    defines = self._tensorflow.defines
    if self._toolkit:
      defines.append("GOOGLE_CUDA=1")
      includes += {self._toolkit.include} - {"/usr/include"}
    self._base_flags = [f"-D{define}" for define in defines]
    self._base_flags += [
      word for folder in includes for word in ("-isystem", folder)
    ]

  def _find_toolkit(self) -> cuda.Toolkit | None:
    if self._what.cuda or (
      self._what.cuda is None and self._what.gpu_srcs and cuda.nvcc()
    ):
      return cuda.find()
    return None

  def _announce(self) -> None:
    if not self._announced:
      self._announced = True
      print(
        f"tf_opkit: compiling {self._what.name} for TensorFlow "
        f"{self._tensorflow.version}...",
        file=sys.stderr,
      )

  def build(self, rebuild: str) -> pathlib.Path:
    sources = self._what.srcs + (self._what.gpu_srcs if self._toolkit else ())
    if not sources:
      raise errors.BuildError(
        "Without CUDA there is nothing to compile. List a .cc file."
      )
    with futures.ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
      objects = list(pool.map(self._object, sources))
    file = (
      re.sub(r"\W", "_", pathlib.Path(sources[0]).name.partition(".")[0])
      + ".so"
    )
    key = [
      self._context,
      objects,
      self._what.linkopts,
      self._what.tensorflow_cc,
      rebuild,
    ]
    key += [os.getcwd()] if self._what.linkopts else []
    return (
      self.cache.entry(
        key, functools.partial(self._link, objects, file, rebuild)
      )
      / file
    )

  def _object(self, source: str) -> str:
    what = self._what
    key = [
      self._context,
      source,
      what.roots,
      what.include_dirs,
      what.defines,
      what.copts,
    ]
    key += [os.getcwd()] if what.copts else []

    def make(work: pathlib.Path) -> list[str]:
      self._announce()
      step = self._compile_cuda if source in what.gpu_srcs else self._compile
      read = [*step(source, work), source, *_dependencies(work)]
      return read + self._shadows(source, read)

    return str(self.cache.entry(key, make) / "object.o")

  def _shadows(self, source: str, read: Sequence[str]) -> list[str]:
    """Paths where a new header would be found in place of one that was read."""
    folders = [
      os.path.dirname(source),
      *self._what.roots,
      *self._what.include_dirs,
    ]
    names = {
      os.path.relpath(path, folder)
      for path in read
      for folder in folders
      if path.startswith(f"{folder}/")
      and not path.startswith(self._tensorflow.root)
    }
    return [
      os.path.join(folder, name) for folder in folders for name in sorted(names)
    ]

  def _user_flags(self) -> list[str]:
    return [
      *(f"-I{folder}" for folder in self._what.include_dirs),
      *(f"-D{define}" for define in self._what.defines),
    ]

  def _command(
    self, language: str, flags: Sequence[str], work: pathlib.Path
  ) -> list[str]:
    return [
      self._host.path,
      *("-x", language, "-fPIC", "-pipe", *target.OPTIMIZE, *self._base_flags),
      *flags,
      *self._tensorflow.final_flags,
      *([] if language == "c" else [self._tensorflow.standard]),
      *_list_dependencies(work),
    ]

  def _compile(self, source: str, work: pathlib.Path) -> list[str]:
    """Compiles a source, and returns what it read by way of a precompiled header."""
    flags, read = [], []
    if self._fits_precompiled_header(source):
      header = self.cache.entry(
        [self._context, "usual headers"], self._precompile
      )
      flags, read = (
        ["-iquote", str(header), *precompile.FLAGS],
        cache.inputs_of(header),
      )
    flags += [word for root in self._what.roots for word in ("-iquote", root)]
    flags += [*self._user_flags(), *self._what.copts]
    command = self._command(
      "c" if source.endswith(".c") else "c++", flags, work
    )
    sys.stderr.write(
      _run([*command, "-c", source, "-o", str(work / "object.o")])
    )
    return read

  def _compile_cuda(self, source: str, work: pathlib.Path) -> list[str]:
    assert self._toolkit
    flags = [
      self._tensorflow.standard,
      "-ccbin",
      self._host.path,
      *self._base_flags,
    ]
    flags += [*(f"-I{root}" for root in self._what.roots), *self._user_flags()]
    flags += cuda.preprocessor_flags(self._what.copts)
    warnings = cuda.compile_object(
      self._toolkit,
      self._tensorflow.cuda_version,
      [*flags, *self._tensorflow.final_flags],
      source,
      str(work / "object.o"),
      only_when_compiling=_list_dependencies(work),
    )
    sys.stderr.write(warnings)
    return []

  def _fits_precompiled_header(self, source: str) -> bool:
    return (
      precompile.is_plain(source)
      and "clang" not in self._host.version
      and self.cache.megabytes >= _PRECOMPILED_MEGABYTES
      and all(flag.startswith(("-D", "-W")) for flag in self._what.copts)
      and not any(
        os.path.exists(os.path.join(folder, own_copy))
        for folder in self._what.roots + self._what.include_dirs
        for own_copy in (
          "tensorflow/core",
          "absl/base",
          "Eigen",
          "google/protobuf",
        )
      )
    )

  def _precompile(self, work: pathlib.Path) -> list[str]:
    """Lays out the folder that tools/private/precompiled_header.bzl describes."""
    print(
      "tf_opkit: precompiling TensorFlow's headers, once...", file=sys.stderr
    )
    source, output = work / "all.h", work / "all.h.gch"
    source.write_text(
      "".join(f'#include "{h}"\n' for h in target.USUAL_HEADERS)
    )
    _run(
      [*self._command("c++-header", [], work), str(source), "-o", str(output)]
    )
    for header in target.USUAL_HEADERS:
      twin = work / header
      twin.parent.mkdir(parents=True, exist_ok=True)
      twin.write_text(f'#pragma GCC system_header\n#include_next "{header}"\n')
      os.symlink(os.path.relpath(output, twin.parent), f"{twin}.gch")
    return _dependencies(work)

  def _link(
    self, objects: Sequence[str], file: str, rebuild: str, work: pathlib.Path
  ) -> list[str]:
    self._announce()
    linkopts = self._what.linkopts
    linked = str(work.with_name(file))
    command = [self._host.path, "-shared", "-o", linked, *objects, *linkopts]
    if self._toolkit:
      command += [self._toolkit.runtime, *cuda.RUNTIME_LINK_FLAGS]
    command.append("-Wl,--no-as-needed")
    for soname in [target.FRAMEWORK] + [
      target.TENSORFLOW_CC
    ] * self._what.tensorflow_cc:
      command.append(empty := str(work.with_name(soname)))
      _run(
        [
          self._host.path,
          "-shared",
          "-nostdlib",
          f"-Wl,-soname,{soname}",
          "-xc",
          os.devnull,
          "-o",
          empty,
        ]
      )
    # The library runs from the cache, so it must know where its own libraries are.
    folders = [
      a[2:] or b
      for a, b in zip(linkopts, [*linkopts[1:], ""], strict=False)
      if a.startswith("-L")
    ]
    folders += [
      os.path.dirname(f)
      for f in linkopts
      if re.search(r"^[^-].*\.so[.\d]*$", f)
    ]
    for folder in ["$ORIGIN", *map(os.path.abspath, folders)]:
      command += ["-Xlinker", f"-rpath={folder}"]
    trace = _run([*command, "-Wl,-z,relro,-z,now,--trace"])
    finish.library(
      linked,
      str(work / file),
      self._tensorflow,
      name=self._what.name,
      rebuild=rebuild,
      objcopy="objcopy",
    )
    named = [
      *re.split(r"[\n()]", trace),
      *trace.splitlines(),
      *re.split("[,=]", ",".join(linkopts)),
    ]
    return [os.path.abspath(path) for path in named if os.path.isfile(path)]
