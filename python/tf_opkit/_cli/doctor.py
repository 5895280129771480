"""`opkit doctor`."""

import importlib.metadata
import pathlib
import re
import shutil
import sys
import tempfile
from collections.abc import Callable

import click

import tf_opkit
from tf_opkit import _layout, _text
from tf_opkit._errors import BuildError, OpLibraryError
from tf_opkit._toolchain import commands, compiler, cuda, target

# It starts with a C header, which avoids the wait for a precompiled header.
_TRIAL = """\
#include <stddef.h>
#include "tensorflow/core/framework/op_kernel.h"

struct TrialOp : tensorflow::OpKernel {
  using OpKernel::OpKernel;
  void Compute(tensorflow::OpKernelContext* c) override {
    c->set_output(0, tensorflow::Tensor(c->input(0).scalar<int32_t>()() + 1));
  }
};
REGISTER_OP("OpKitTrial").Input("x: int32").Output("y: int32");
REGISTER_KERNEL_BUILDER(Name("OpKitTrial").Device("CPU"), TrialOp);
"""


def _compiler() -> str:
  found = compiler.find()
  return f"{found.version} at {found.path}"


def _tensorflow() -> str:
  target.import_tensorflow(quietly=True)
  found = target.installed()
  names = {
    d.name for d in importlib.metadata.distributions(path=[f"{found.root}/.."])
  }
  if (
    len(copies := names & {"tensorflow", "tensorflow-cpu", "tensorflow_cpu"})
    > 1
  ):
    raise BuildError(
      f"{' and '.join(sorted(copies))} have overwritten each other. Uninstall both, "
      "and then install only one of them."
    )
  built_with = f"CUDA {found.cuda_version}" if found.cuda_version else "no CUDA"
  return f"{found.version}, built with {built_with}, in {sys.executable}"


def _cuda() -> str:
  toolkit = cuda.find(target.installed())
  text = f"{toolkit.version} at {toolkit.nvcc}"
  if toolkit.release != (wanted := cuda.release_of(target.installed())):
    text += (
      f". CUDA sources that include TensorFlow's headers need CUDA {wanted}. Get it "
      "with: opkit install-nvcc"
    )
  return text


def _bazel() -> str:
  pinned = _text.read(_layout.WORKSPACE / ".bazelversion").strip()
  version = "none"
  if present := shutil.which("bazel"):
    # Run it outside any workspace. Otherwise a wrapper such as Bazelisk would run the
    # workspace's tools/bazel.
    printed = commands.run(
      [present, "--version"], "/", USE_BAZEL_VERSION=pinned
    ).stdout
    found = re.search(r"bazel (\d+\.\d+\.\d+)", printed)
    version = found[1] if found else "unknown"
  if version == pinned:
    return f"{version} at {present}"
  return f"{version} on PATH; a project's tools/bazel installs {pinned}"


def _trial_build() -> str:
  with tempfile.TemporaryDirectory() as folder:
    (source := pathlib.Path(folder, "trial.cc")).write_text(_TRIAL)
    if tf_opkit.load_sources(source).op_kit_trial(1) != 2:
      raise BuildError("The op computed a wrong result. Reinstall TensorFlow.")
  return "built, loaded and ran an op"


def _report(title: str, check: Callable[[], str], failure: str) -> bool:
  try:
    click.echo(f"ok       {title}: {check()}")
  except (OpLibraryError, OSError) as error:
    click.echo(f"{failure:8} {title}: {error}")
    return False
  return True


def examine() -> bool:
  """Prints a line for each check. Returns whether ops can be built here."""
  needed = [
    _report("Compiler", _compiler, "PROBLEM"),
    _report("TensorFlow", _tensorflow, "PROBLEM"),
  ]
  _report("CUDA", _cuda, "optional")
  _report("Bazel", _bazel, "optional")
  if not all(needed):
    click.echo("skipped  Trial build: fix the problems above first.")
    return False
  return _report("Trial build", _trial_build, "PROBLEM")
