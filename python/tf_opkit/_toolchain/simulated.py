"""How a build for the simulated GPU differs from one for a real GPU.

nvcc compiles for one GPU, and the translation of its PTX replaces the machine code.
cuda_stubs.c replaces the CUDA runtime.
"""

import ctypes
import pathlib
import re
from collections.abc import Sequence

from tf_opkit import _text

STUBS = pathlib.Path(__file__).with_name("cuda_stubs.c")

# For later architectures, CUB uses instructions that the simulator lacks.
_ARCHITECTURE = 80
ARCHITECTURE_FLAG = re.compile(
  "(-arch|-code|-gencode|--gpu-architecture|--gpu-code|--generate-code)(=|$)"
)

_CALLBACK = "EPN15stream_executor6StreamESt8functionIFvvEE"
# Entry points of NVIDIA's other libraries. A call to one fails with an error that names
# it.
_OTHER_FUNCTIONS = (
  *("cuInit", "cuCtxGetCurrent", "cuLaunchKernel", "cuModuleLoadData"),
  *("cublasCreate_v2", "cublasLtCreate", "cudnnCreate", "cusparseCreate"),
  *(
    "cufftCreate",
    "cufftPlan1d",
    "cufftPlan2d",
    "cufftPlan3d",
    "cufftPlanMany",
  ),
  *("curandCreateGenerator", "cusolverDnCreate", "ncclCommInitRank"),
  "_ZNK15stream_executor6Stream24platform_specific_handleEv",
  # The simulator has these. See _simulator/device/event_manager.cc.
  "_ZN10tensorflow8EventMgr16PopOrCreateEventEv",
  f"_ZN10tensorflow8EventMgr11ThenExecute{_CALLBACK}",
  f"_ZN10tensorflow8EventMgr15EnqueueCallback{_CALLBACK}",
  f"_ZN10tensorflow8EventMgr15EnqueueCallback{_CALLBACK}"
  "St10unique_ptrINS1_5EventESt14default_deleteIS8_EE",
)


def is_on() -> bool:
  """Whether this process has the simulated GPU."""
  return hasattr(ctypes.CDLL(None), "opkit_install_device")


def code() -> list[pathlib.Path]:
  """Returns the translator's source files, on which a translated program depends."""
  folder = pathlib.Path(__file__).with_name("ptx")
  return [pathlib.Path(__file__), *sorted(folder.glob("*.py"))]


def stubs_source(runtime: str) -> str:
  """Returns C that defines each function of a `libcudart_static.a`, and others."""
  with open(runtime, "rb") as archive:
    index = archive.read(int(archive.read(68)[56:66]))  # Its first member.
  found = re.findall(r"\0((?:__)?cuda[A-Z]\w+)(?=\0)", _text.decode(index))
  names = " ".join(f"F({x})" for x in sorted({*found, *_OTHER_FUNCTIONS}))
  return f"#define OPKIT_FUNCTIONS {names}\n{_text.read(STUBS)}"


def nvcc_flags(nvcc_opts: Sequence[str]) -> list[str]:
  """Returns the user's flags, with their GPU targets replaced by one.

  The machine code is never run. Making it applies ptxas's checks, and gives each
  kernel's registers and memory.
  """
  kept, named, words = [], set[tuple[int, str]](), iter(nvcc_opts)
  for word in words:
    if found := ARCHITECTURE_FLAG.match(word):
      value = word if found[2] else next(words, "")
      targets = re.findall(r"(?:sm|compute)_(\d+)([af]?)", value)
      named.update((int(number), suffix) for number, suffix in targets)
    else:
      kept.append(word)
  older = [x for x in named if x[0] <= _ARCHITECTURE]
  number, suffix = (
    max(older) if older else min(named, default=(_ARCHITECTURE, ""))
  )
  name = f"{number}{suffix}"
  return [*kept, f"-gencode=arch=compute_{name},code=sm_{name}"]
