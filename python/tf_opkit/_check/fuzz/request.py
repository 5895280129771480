"""What the checker is asked to do. It crosses processes as a pickle."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Literal

from tf_opkit._toolchain.options import BuildOptions

Gpu = Literal["", "real", "simulated"]


@dataclasses.dataclass(frozen=True)
class Request:
  """The options of `opkit check`, which documents them.

  Attributes:
    library: Its absolute path, or "" to build one, or to check `ops` of TensorFlow.
    only_call: If set, the arguments of the one call to check.
    options: What to build the library from, instrumented.
    folder: The user's working directory.
    progress: Whether to show it on standard error.
    gpu: Where the library's GPU kernels run, if anywhere.
    simulator: The simulated GPU's library, if they run there.
    device: The device whose kernels a campaign runs.
    compares: Whether a GPU's campaign compares its results with the CPU's.
  """

  library: str
  ops: Sequence[str] = ()
  imports: Sequence[str] = ()
  samples: str = ""
  seed: int = 0
  timeout: float = 5
  memory_mb: int = 2000
  only_call: dict[str, Any] | None = None
  budget: float = 20
  ignore: Sequence[str] = ()
  options: BuildOptions | None = None
  asan: bool = False
  folder: str = ""
  progress: bool = False
  gpu: Gpu = ""
  simulator: str = ""
  device: Literal["CPU", "GPU"] = "CPU"
  compares: bool = False
