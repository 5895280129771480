"""What a driver asks of a build, apart from the user's options."""

import dataclasses

from tf_opkit._build.threads import cores
from tf_opkit._toolchain import platforms, simulated, target


@dataclasses.dataclass(frozen=True)
class BuildConfig:
  """The settings of one build. Its repr is part of the cache key.

  Attributes:
    tensorflow: What to build for.
    rebuild: How the user can build the library for another TensorFlow.
    may_precompile: Whether a precompiled header would be reused enough to save time.
    threads: How many sources to compile at once.
    reloadable: Whether a later build may replace it in a running process. Never set for
      a library that is shipped.
    simulated: Whether its CUDA sources are for the simulated GPU.
    project: See `Plan`.
    platform: What to cross-compile for, or None for this machine.
    versions: Of TensorFlow, those whose exports a cross-compile checks.
  """

  tensorflow: target.Target
  rebuild: str
  may_precompile: bool = True
  threads: int = dataclasses.field(default_factory=cores, repr=False)
  reloadable: bool = False
  simulated: bool = False
  project: str = ""
  platform: platforms.Platform | None = None
  versions: tuple[str, ...] = dataclasses.field(default=(), repr=False)

  @classmethod
  def for_this_process(
    cls, rebuild: str, portable: bool | None = False
  ) -> "BuildConfig":
    """Returns the config for a library that this process will load."""
    tensorflow = target.PORTABLE if portable else target.installed()
    return cls(tensorflow, rebuild, simulated=simulated.is_on())
