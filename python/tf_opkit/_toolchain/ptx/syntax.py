"""The typed form of a PTX module. The names are those of the PTX manual."""

import dataclasses
from typing import NamedTuple, TypeAlias


@dataclasses.dataclass(frozen=True)
class Name:
  """A register, variable, function or label, and a number added to its address."""

  text: str
  offset: int = 0
  negated: bool = False


@dataclasses.dataclass(frozen=True)
class Address:
  """An operand in brackets."""

  base: Name | int
  offset: int = 0


@dataclasses.dataclass(frozen=True)
class Float:
  """A literal, as the bits of a float or a double."""

  bits: int
  size: int


@dataclasses.dataclass(frozen=True)
class Unknown:
  """An operand that the parser does not know, such as a texture's."""

  text: str


Scalar: TypeAlias = Name | Address | int | Float | Unknown
# A tuple is a vector, a pair of destinations or a call's list.
Operand: TypeAlias = Scalar | tuple[Scalar, ...]


class Location(NamedTuple):
  """A line of a source, and the call by which it was inlined."""

  file: int
  line: int
  caller: "Location | None" = None


@dataclasses.dataclass(frozen=True)
class Instruction:
  """Such as `@!p add.s32 a, b, 1`, whose opcode is "add.s32"."""

  opcode: str
  operands: tuple[Operand, ...] = ()
  guard: Name | None = None
  location: Location | None = None


@dataclasses.dataclass(frozen=True)
class Variable:
  """A declaration.

  Attributes:
    space: "reg", "param", "local", "shared", "global" or "const".
    type: The element type, such as "b8".
    length: How many elements it has. 0 for an array of no stated length.
    is_range: Whether it declares `length` registers: `%r<2>` is %r0 and %r1.
    values: Its initializer, which may be partial, or have `Unknown` elements.
  """

  name: str
  space: str
  type: str
  length: int = 1
  alignment: int = 0
  is_range: bool = False
  is_extern: bool = False
  values: tuple[Scalar, ...] = ()


@dataclasses.dataclass(frozen=True)
class Label:
  """A branch target or, if it has `targets`, a jump table."""

  name: str
  targets: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class Scope:
  """Statements in braces. What they declare is not seen outside."""

  statements: list["Instruction | Variable | Label | Scope"]


@dataclasses.dataclass(frozen=True)
class Function:
  """A kernel or a device function.

  Attributes:
    body: None if it is only declared.
    max_threads: The limit of its `__launch_bounds__`, or 0.
  """

  name: str
  is_kernel: bool
  parameters: tuple[Variable, ...]
  results: tuple[Variable, ...]
  body: Scope | None
  max_threads: int = 0


@dataclasses.dataclass(frozen=True)
class Module:
  """The PTX of one source.

  Attributes:
    target: Its architecture, such as 80.
    files: The paths that locations refer to.
  """

  target: int
  variables: list[Variable]
  functions: dict[str, Function]
  files: dict[int, str]
