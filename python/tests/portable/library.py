"""Finds the binaries of testdata's portable ops. It imports no TensorFlow."""

import atexit
import functools
import os
import pathlib
import shutil
import subprocess
import sys
import tempfile

import tf_opkit
from tf_opkit import _layout
from tf_opkit._binary import elf
from tf_opkit._build import builder
from tf_opkit._build.config import BuildConfig
from tf_opkit._toolchain.options import BuildOptions

TESTDATA = pathlib.Path(os.path.abspath(__file__)).parents[1] / "testdata"


@functools.cache
def folder():
  made = tempfile.TemporaryDirectory()
  atexit.register(made.cleanup)
  return pathlib.Path(made.name)


@functools.cache
def path(name="portable"):
  """Returns what Bazel or .ci/every-tensorflow built, or else builds it."""
  if not (file := TESTDATA / f"{name}.so").exists():
    file = folder() / file.name
    tf_opkit.build_library(TESTDATA / f"{name}.cc", file, cuda=False)
  return str(file)


@functools.cache
def with_gpu_kernels():
  """Returns everywhere.cc's binary for this process's kind of GPU."""
  file = TESTDATA / "everywhere.so"
  if file.exists() and ".nv_fatbin" in elf.Elf(str(file)).sections:
    return str(file)
  options = BuildOptions.parse(TESTDATA / "everywhere.cc", cuda=True)
  with builder.built(options, BuildConfig.for_this_process("", True)) as built:
    return shutil.copy(built.file, folder() / "gpu.so")


@functools.cache
def with_a_partial_gradient():
  """Returns a binary that a build would refuse, as users have from older releases."""
  file = str(folder() / "partial.so")
  headers = _layout.WORKSPACE / "tf_ops/portable"
  flags = [
    "-std=c++17",
    "-shared",
    "-fPIC",
    "-fvisibility=hidden",
    f"-I{headers}",
  ]
  subprocess.check_call(["g++", *flags, TESTDATA / "partial.cc", "-o", file])
  return file


def python(*arguments, folder=None, **env):
  """Returns what a new process prints, which must succeed."""
  result = subprocess.run(
    [sys.executable, *map(str, arguments)],
    cwd=folder,
    env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), **env},
    capture_output=True,
    text=True,
    check=False,
  )
  assert not result.returncode, result.stdout + result.stderr
  return result.stdout
