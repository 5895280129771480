"""Defers stripping until after the build's check, which reads debug information."""

from collections.abc import Sequence

# objcopy's flag for each of the linker's.
FLAGS = {
  "-s": "--strip-all",
  "-strip-all": "--strip-all",
  "--strip-all": "--strip-all",
  "-S": "--strip-debug",
  "-strip-debug": "--strip-debug",
  "--strip-debug": "--strip-debug",
}


def split(command: Sequence[str]) -> tuple[list[str], list[str]]:
  """Returns a link command that strips nothing, and the flags left for objcopy."""
  kept, dropped, words = [], [], iter(command)
  for word in words:
    if word == "-s":
      dropped.append(word)
    elif word == "-Xlinker":
      if (flag := next(words, "")) in FLAGS:
        dropped.append(flag)
      else:
        kept += [word, flag]
    elif word.startswith("-Wl,"):
      flags = word.split(",")[1:]
      dropped += [x for x in flags if x in FLAGS]
      if others := [x for x in flags if x not in FLAGS]:
        kept.append(",".join(["-Wl", *others]))
    else:
      kept.append(word)
  # Return one flag, preferring --strip-all: objcopy would obey only the last.
  return kept, sorted({FLAGS[x] for x in dropped})[:1]
