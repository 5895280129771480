"""The steps that CMake runs: `python steps.py STEP FOLDER ARGUMENT...`.

A list is one argument, with semicolons. `describe` leaves the plan for each
TensorFlow in a subfolder, which is the FOLDER of the other steps.
"""

import contextlib
import dataclasses
import json
import os
import pathlib
import re
import shlex
import sys
import types
from collections.abc import Callable, Sequence

# The package that this file lies in and no other copy, less its slow __init__.
sys.modules["tf_opkit"] = _package = types.ModuleType("tf_opkit")
_package.__path__ = [str(pathlib.Path(os.path.abspath(__file__)).parents[1])]

from tf_opkit._library import finish, picker, probe
from tf_opkit._ship import packing, scrubbing, tensorflows
from tf_opkit._toolchain import (
  compiler,
  cuda,
  errors,
  plan,
  quiet,
  recipe,
  simulated,
  target,
)


def _items(text: str) -> list[str]:
  return list(filter(None, text.split(";")))


def _write(path: pathlib.Path, text: str) -> None:
  """Leaves an unchanged file alone, so that nothing is built again."""
  path.parent.mkdir(parents=True, exist_ok=True)
  if not (path.exists() and path.read_bytes() == os.fsencode(text)):
    path.write_bytes(os.fsencode(text))


def _variables(**values: str | Sequence[str]) -> str:
  def quoted(value: str | Sequence[str]) -> str:
    text = value if isinstance(value, str) else ";".join(value)
    return re.sub(r'[\\"$]', r"\\\g<0>", text)

  return "".join(f'set({name} "{quoted(x)}")\n' for name, x in values.items())


def _describe(
  work: pathlib.Path,
  name: str,
  cxx: str,
  srcs: str,
  gpu_srcs: str,
  nvcc_opts: str,
  wants_cuda: str,
  tensorflow_cc: str,
  portable: str,
  module: str,
  versions: str,
  simulated_gpu: str,
  wheel_of: str,
) -> None:
  if module and not all(map(str.isidentifier, module.split("."))):
    raise errors.BuildError(
      f"MODULE is {module!r}. Write one such as my_ops._ops."
    )
  # Others may be generated, and so not be there yet.
  needed = [x for x in _items(srcs) if x.endswith(recipe.CUDA)]
  optional = [x for x in _items(gpu_srcs) if x.endswith(recipe.CUDA)]
  what = recipe.Recipe(
    srcs=tuple(x for x in _items(srcs) if x not in needed),
    gpu_srcs=tuple(map(os.path.abspath, needed + optional)),
    roots=(os.getcwd(),),
    nvcc_opts=tuple(_items(nvcc_opts)),
    cuda={"on": True, "off": False}.get(
      wants_cuda, True if needed else None if optional else False
    ),
    tensorflow_cc=tensorflow_cc == "TRUE",
    portable=portable == "TRUE",
  ).with_helpers()
  if what.portable and (
    what.cuda is not False or what.tensorflow_cc or versions
  ):
    raise errors.BuildError(
      "PORTABLE fits every TensorFlow and runs only on the CPU, so it goes with "
      "none of TENSORFLOW, TENSORFLOW_CC and CUDA. Those are for classic ops."
    )
  if module and what.gpu_srcs:
    what = dataclasses.replace(what, cuda=packing.wants_cuda(what.cuda))
  with contextlib.ExitStack() as stack:
    if what.portable:
      targets = [target.PORTABLE]
    elif (
      module
      and not target.given()
      and (chosen := tensorflows.chosen(_items(versions)))
    ):
      targets = stack.enter_context(
        tensorflows.obtained(chosen, bool(what.cuda))
      )
    else:
      quiet.import_tensorflow()
      targets = [target.for_building()]
    for tensorflow in targets:
      host = compiler.Compiler([cxx], version="")
      project = wheel_of or os.environ.get(plan.PROJECT_VARIABLE, "")
      how = plan.Plan(tensorflow, host, what, project=project)
      _describe_one(
        work / tensorflow.version,
        name,
        how,
        bool(module),
        simulated_gpu == "TRUE",
      )
  flags = plan.for_rules(targets[0])["also_for_linker"]
  text = _variables(
    sources=what.srcs,
    versions=[tensorflow.version for tensorflow in targets],
    place=module.replace(".", "/"),
    module_files=["__init__.py", "__init__.pyi", *picker.SIBLINGS],
    also_for_linker=f"^({'|'.join(flags)})",
  )
  _write(work / "library.cmake", text)


def _describe_one(
  work: pathlib.Path,
  name: str,
  how: plan.Plan,
  is_module: bool,
  is_simulated: bool,
) -> None:
  tensorflow = how.tensorflow
  toolkit = cuda.choose(how.what.cuda, tensorflow, compiler.run, is_simulated)
  how = dataclasses.replace(how, toolkit=toolkit)
  kernels = "with GPU kernels" if toolkit else "without CUDA"
  print(f"-- {name}: {tensorflow.name}, {kernels}")
  request = {"plan": dataclasses.asdict(how), "name": name, "module": is_module}
  _write(work / "plan.json", json.dumps(request))
  commands = {work / soname: how.stand_in(soname) for soname in how.sonames}
  stubs = []
  if toolkit and is_simulated:
    _write(work / "stubs.c", simulated.stubs_source(toolkit.runtime))
    commands[work / "stubs.o"] = how.compile_stubs(str(work / "stubs.c"))
    stubs.append(str(work / "stubs.o"))
  for output, command in commands.items():
    if (result := compiler.run([*command, "-o", str(output)])).returncode:
      raise errors.BuildError(
        f"{how.host.command[0]} cannot link:\n{result.stdout}"
      )
  optimize = plan.for_rules(tensorflow)["optimize"]
  text = _variables(
    flags=shlex.join(x for x in how.compile_flags("c") if x not in optimize),
    framework=[os.path.join(tensorflow.root, x) for x in how.sonames[:1]],
    gpu_sources=how.what.gpu_srcs if toolkit else (),
    link_flags=[*stubs, *how.link_flags([f"-l:{x}" for x in how.sonames])],
    optimize=optimize,
    standard=tensorflow.standard,
    stem=picker.binary_name(tensorflow.version, tensorflow.root)[: -len(".so")],
  )
  _write(work / "version.cmake", text)


def _compile_cuda(
  work: pathlib.Path, source: str, output: str, include_dirs: str, defines: str
) -> None:
  saved = json.loads((work / "plan.json").read_bytes())["plan"]
  saved["what"]["include_dirs"][:0] = _items(include_dirs)
  how = plan.Plan(
    target.Target(**saved["tensorflow"]),
    compiler.Compiler(**saved["host"]),
    recipe.Recipe(**saved["what"] | {"defines": _items(defines)}),
    cuda.Toolkit(**saved["toolkit"]),
    saved["project"],
  )
  job = how.compile_cuda(source)
  sys.stderr.write(job.run(output, compiler.run, depfile=f"{output}.d"))


def _finish(work: pathlib.Path, library: str) -> None:
  """Checks a library in place. One that fails the check is removed."""
  request = json.loads((work / "plan.json").read_bytes())
  os.replace(library, linked := f"{library}.linked")
  try:
    with probe.Probe(target.Target(**request["plan"]["tensorflow"])) as prober:
      finish.library(
        linked,
        library,
        prober,
        name=f"{request['name']} for {prober.tensorflow.name}",
        rebuild="cmake --build, in a new folder and with this Python",
        objcopy="objcopy",
      )
  finally:
    os.unlink(linked)
  if request["plan"]["project"]:
    scrubbing.scrub(pathlib.Path(library))
  if request["module"]:
    packing.add_module(pathlib.Path(library))


_STEPS: dict[str, Callable[..., None]] = {
  "compile-cuda": _compile_cuda,
  "describe": _describe,
  "finish": _finish,
}

if __name__ == "__main__":
  try:
    _STEPS[sys.argv[1]](pathlib.Path(sys.argv[2]), *sys.argv[3:])
  except errors.OpLibraryError as error:
    sys.exit(f"tf_opkit: {error}")
