"""What the checker is asked to do. It crosses processes as a pickle."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Literal

Gpu = Literal["", "real", "simulated"]


@dataclasses.dataclass(frozen=True)
class Request:
  """The options of `opkit check`, which documents them.

  Attributes:
    library: Its absolute path, or "" to check `sources`, or `ops` of TensorFlow.
    only_call: If set, the arguments of the one call to check.
    sources: Files to build the library from, instrumented.
    build: More arguments of `load_sources` for them.
    folder: Where the user stands.
    progress: Whether to show it on standard error.
    gpu: Where the library's GPU kernels run, if anywhere.
    simulator: The simulated GPU's library, if that is where.
    device: Whose kernels a campaign runs.
    compares: Whether a GPU's campaign holds its results against the CPU's.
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
  sources: Sequence[str] = ()
  build: Mapping[str, Any] = dataclasses.field(default_factory=dict)
  asan: bool = False
  folder: str = ""
  progress: bool = False
  gpu: Gpu = ""
  simulator: str = ""
  device: Literal["CPU", "GPU"] = "CPU"
  compares: bool = False
