"""What the checker is asked to do. It crosses processes as a pickle."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any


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
