"""What a build tells its user about a library that is otherwise sound."""

from tf_opkit._binary import elf
from tf_opkit._toolchain import old_spellings


def on(library: elf.Elf, name: str) -> str:
  """Returns a line, or nothing. `name` is the library's name in that line."""
  if old_spellings.SECTION not in library.sections:
    return ""
  return (
    f"tf_opkit: {name} uses TensorFlow's old spellings, which compile only with "
    "TF OpKit. `opkit port DIR` updates them.\n"
  )
