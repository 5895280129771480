"""The steps that CMake runs, whose arguments are `STEP FOLDER ARGUMENT...`.

A list is one argument, with semicolons. `describe` leaves the plan for each
TensorFlow in a subdirectory, which is the FOLDER of the other steps.
"""

import contextlib
import dataclasses
import json
import os
import pathlib
import re
import shlex
import subprocess
import sys
from collections.abc import Callable, Sequence

from tf_opkit._binary import finish, probe
from tf_opkit._build import bundled, tensorflows
from tf_opkit._build.config import BuildConfig
from tf_opkit._errors import BuildError, OpLibraryError
from tf_opkit._runtime import filenames
from tf_opkit._ship import op_module, scrubbing
from tf_opkit._toolchain import (
  commands,
  compiler,
  cuda,
  flags,
  platforms,
  simulated,
  streams,
  stripping,
  target,
)
from tf_opkit._toolchain.options import CUDA_SUFFIXES, BuildOptions
from tf_opkit._toolchain.plan import Plan

_IF_WITHOUT_NVCC = "List it in both SOURCES and GPU_SOURCES, or pass CUDA OFF."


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
    raise BuildError(f"MODULE is {module!r}. Write one such as my_ops._ops.")
  if module and (platform := platforms.given()):
    raise BuildError(
      f"{module} cannot be built for {platform.name}, as CMake builds for this "
      "machine. Use the hatchling hook, as `opkit new --build pip` does, or unset "
      f"{platforms.VARIABLE}."
    )
  # By suffix and not by content, as a generated source may not exist yet.
  needed = [x for x in _items(srcs) if x.endswith(CUDA_SUFFIXES)]
  optional = [
    x
    for x in _items(gpu_srcs)
    if x.endswith(CUDA_SUFFIXES) or x in _items(srcs)
  ]
  options = BuildOptions(
    srcs=tuple(x for x in _items(srcs) if x not in needed),
    gpu_srcs=tuple(map(os.path.abspath, needed + optional)),
    quote_dirs=(os.getcwd(),),
    nvcc_opts=tuple(_items(nvcc_opts)),
    cuda={"on": True, "off": False}.get(
      wants_cuda, True if needed else None if optional else False
    ),
    tensorflow_cc=tensorflow_cc == "TRUE",
    portable=portable == "TRUE",
  ).with_our_headers()
  if options.portable and (options.tensorflow_cc or versions):
    raise BuildError(
      "PORTABLE fits every TensorFlow, so it goes with neither TENSORFLOW nor "
      "TENSORFLOW_CC. Those are for classic ops."
    )
  if module and options.gpu_srcs:
    options = dataclasses.replace(
      options, cuda=op_module.wants_cuda(options.cuda)
    )
  with contextlib.ExitStack() as stack:
    if options.portable:
      targets = [target.PORTABLE]
    elif (
      module
      and not target.given()
      and (chosen := tensorflows.chosen(_items(versions)))
    ):
      targets = stack.enter_context(
        tensorflows.obtained(chosen, bool(options.cuda))
      )
    else:
      targets = [target.for_building()]
    for tensorflow in targets:
      host = compiler.identified([cxx])
      project = wheel_of or target.given_project()
      plan = Plan(tensorflow, host, options, project=project)
      has_cuda = _describe_one(
        work / tensorflow.version,
        name,
        plan,
        bool(module),
        simulated_gpu == "TRUE",
        lacks_gpu_sources=wants_cuda != "off" and not options.gpu_srcs,
      )
  ours = [*streams.SOURCES, *[streams.FOR_TENSORFLOW] * (not options.portable)]
  text = _variables(
    sources=[x for x in options.srcs if not (has_cuda and x in optional)],
    our_sources=ours if has_cuda else [],
    versions=[tensorflow.version for tensorflow in targets],
    place=module.replace(".", "/"),
    # CMake installs those of them that `_finish` writes.
    module_files=[
      "__init__.pyi",
      *op_module.python_files(
        is_portable=options.portable is True, has_portable_ops=True
      ),
      *map(filenames.adapter, filenames.ADAPTERS if options.portable else ()),
    ],
    also_for_linker=f"^({'|'.join(flags.ALSO_FOR_LINKER)})",
  )
  _write(work / "library.cmake", text)


def _describe_one(
  work: pathlib.Path,
  name: str,
  plan: Plan,
  is_module: bool,
  is_simulated: bool,
  lacks_gpu_sources: bool,
) -> bool:
  """Returns whether the build has CUDA."""
  tensorflow = plan.tensorflow
  toolkit = cuda.choose(
    plan.options.cuda, tensorflow, commands.run, is_simulated
  )
  plan = dataclasses.replace(plan, toolkit=toolkit)
  kernels = "with GPU kernels" if toolkit else "without CUDA"
  print(f"-- {name}: {tensorflow.name}, {kernels}")
  own_flags = shlex.join(
    x for x in plan.compile_flags("c") if x not in flags.LEVEL
  )
  request = {
    "own_flags": own_flags,
    "plan": dataclasses.asdict(plan),
    "name": name,
    "module": is_module,
    "if_without_nvcc": _IF_WITHOUT_NVCC * bool(toolkit or lacks_gpu_sources),
  }
  _write(work / "plan.json", json.dumps(request))
  stand_ins = {work / soname: plan.stand_in(soname) for soname in plan.sonames}
  for_cuda = [streams.link_flag()] if toolkit else []
  if toolkit and is_simulated:
    _write(work / "stubs.c", simulated.stubs_source(toolkit.runtime))
    stand_ins[work / "stubs.o"] = plan.compile_stubs(str(work / "stubs.c"))
    for_cuda.append(str(work / "stubs.o"))
  for output, command in stand_ins.items():
    if (result := commands.run([*command, "-o", str(output)])).returncode:
      raise BuildError(f"{plan.host.command[0]} cannot link:\n{result.stdout}")
  text = _variables(
    flags=own_flags,
    framework=[os.path.join(tensorflow.root, x) for x in plan.sonames[:1]],
    gpu_sources=plan.options.gpu_srcs if toolkit else (),
    link_flags=[*for_cuda, *plan.link_flags([f"-l:{x}" for x in plan.sonames])],
    optimize=flags.LEVEL,
    standard=tensorflow.standard,
    stem=tensorflow.binary_name.removesuffix(".so"),
  )
  _write(work / "version.cmake", text)
  return bool(toolkit)


def _compile_cuda(
  work: pathlib.Path,
  source: str,
  output: str,
  include_dirs: str,
  defines: str,
  options_file: str,
  build_flags: str,
) -> None:
  request = json.loads((work / "plan.json").read_bytes())
  saved = request["plan"]
  saved["options"]["include_dirs"][:0] = _items(include_dirs)
  copts = shlex.split(build_flags)
  for item in _items(os.fsdecode(pathlib.Path(options_file).read_bytes())):
    if not item.startswith("SHELL:"):
      copts.append(item)
    elif (line := item.removeprefix("SHELL:")) != request["own_flags"]:
      copts += shlex.split(line)
  plan = Plan(
    target.Target(**saved["tensorflow"]),
    compiler.Compiler(**saved["host"]),
    BuildOptions(
      **saved["options"] | {"defines": _items(defines), "copts": copts}
    ),
    cuda.Toolkit(**saved["toolkit"]),
    saved["project"],
  )
  job = plan.surveyed_for_nvcc(source).compile_cuda(source)
  sys.stderr.write(job.run(output, commands.run, depfile=f"{output}.d"))


def _link(work: pathlib.Path, *command: str) -> None:
  """Runs CMake's link, but leaves any stripping to `_finish`."""
  words, strip = stripping.split(command)
  _write(work / "strip.json", json.dumps(strip))
  sys.exit(subprocess.call(words))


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
        strip=json.loads((work / "strip.json").read_bytes()),
        if_without_nvcc=request["if_without_nvcc"],
      )
  finally:
    os.unlink(linked)
  if request["plan"]["project"]:
    scrubbing.scrub(pathlib.Path(library))
  if request["module"]:
    op_module.add_python_files(pathlib.Path(library))
    if prober.tensorflow.is_portable:
      config = BuildConfig(
        target.PORTABLE, "", project=request["plan"]["project"]
      )
      for file in bundled.copy_adapters(pathlib.Path(library).parent, config):
        scrubbing.scrub(file)


_STEPS: dict[str, Callable[..., None]] = {
  "compile-cuda": _compile_cuda,
  "describe": _describe,
  "finish": _finish,
  "link": _link,
}


def main() -> None:
  """Runs the step that the command line names."""
  try:
    _STEPS[sys.argv[1]](pathlib.Path(sys.argv[2]), *sys.argv[3:])
  except OpLibraryError as error:
    sys.exit(f"tf_opkit: {error}")
