"""What the checker is asked to do. It crosses processes as a pickle."""

import dataclasses
from collections.abc import Sequence
from typing import Any


@dataclasses.dataclass(frozen=True)
class Request:
  """The options of `opkit check`, which documents them.

  Attributes:
    library: Its absolute path, or "" to check `ops` of TensorFlow itself.
    only_call: If set, the arguments of the one call to check.
  """

  library: str
  ops: Sequence[str] = ()
  imports: Sequence[str] = ()
  samples: str = ""
  seed: int = 0
  timeout: float = 5
  memory_mb: int = 2000
  only_call: dict[str, Any] | None = None
