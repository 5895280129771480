"""Translates a module into a program for the simulated GPU.

A program has no names, scopes or literals: each operand is a row of its function's
frame, with one value for each lane of a warp. What an opcode means is left to the
runtime, which refuses one that it does not know if a thread reaches it.

The text has one item a line, and each list starts with its length:

  opkit-program TARGET
  file PATH
  line FILE NUMBER CALLER                           numbered from 1; 0 is none
  variable NAME SIZE HEX [OFFSET KIND INDEX ADDEND]   the list is of addresses in it
  read-only VARIABLE                                one in constant memory
  shared NAME SIZE                                  the first is the dynamic memory
  function NAME IS_KERNEL MAX_THREADS SHARED_BYTES LOCAL_BYTES PARAM_BYTES ROWS
      [OFFSET SIZE] [OFFSET SIZE] LENGTH            its parameters and results
  resources REGISTERS STACK_BYTES SPILL_STORES SPILL_LOADS   of that function

The LENGTH bytes after a function are its body, which is read when it first runs:

  constant ROW KIND INDEX ADDEND
  OPCODE LINE GUARD IS_NEGATED [OUTPUT] [INPUT] [NUMBER]
"""

import collections
import dataclasses
import os
import re
import struct
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tf_opkit._toolchain.ptx import flow, resources, syntax

_NO_OUTPUT = re.compile(
  r"(st|red|bra|brx|ret|exit|trap|brkpt|membar|fence|nanosleep|prefetchu?|pmevent"
  r"|bar(?!.*\.red\.)|barrier(?!.*\.red\.))(\.|$)"
)
_ENDS_BLOCK = ("bra", "brx", "ret", "exit", "trap")
_FLOAT_TYPES = {"f32": "f", "b32": "f", "f64": "d", "b64": "d"}
_ALL_BITS = 2**64 - 1


class _UnsupportedError(Exception):
  """A construct that cannot be translated. The argument is its text."""


class _Constant(NamedTuple):
  """A value that the runtime resolves when it loads the program.

  Attributes:
    kind: "number" for a literal; "variable", "shared" or "function" for the address of
      the item at index `place`; or "argument", "param" or "local" for an address in the
      kernel's arguments or in the frame's memory.
  """

  kind: str
  place: int = 0
  addend: int = 0

  def __str__(self) -> str:
    return f"{self.kind} {self.place} {self.addend & _ALL_BITS}"


@dataclasses.dataclass
class _Step:
  """A translated instruction. Its `targets` are later resolved into `numbers`."""

  opcode: str
  line: int
  outputs: Sequence[int] = ()
  inputs: Sequence[int] = ()
  numbers: Sequence[int] = ()
  targets: Sequence[Hashable] = ()
  guard: int = -1
  is_negated: bool = False

  def __str__(self) -> str:
    lists = map(_list, (self.outputs, self.inputs, self.numbers))
    head = f"{self.opcode} {self.line} {self.guard} {self.is_negated:d}"
    return " ".join([head, *lists])


def _list(items: Sequence[object]) -> str:
  return " ".join(map(str, [len(items), *items]))


def _element_size(variable: syntax.Variable) -> int:
  bits = re.search(r"\d+", variable.type)
  size = int(bits[0]) // 8 if bits else 1
  return 2 * size if variable.type.endswith("x2") else size


def _size(variable: syntax.Variable) -> int:
  return variable.length * _element_size(variable)


def _bits(literal: int | syntax.Float, type_name: str) -> int:
  """Returns a literal as an operand of that type."""
  code = _FLOAT_TYPES.get(type_name)
  if isinstance(literal, int):
    if type_name not in ("f32", "f64"):
      return literal & _ALL_BITS
    value = float(literal)
  elif not code or struct.calcsize(code) == literal.size:
    return literal.bits
  else:
    data = literal.bits.to_bytes(literal.size, "little")
    (value,) = struct.unpack("f" if literal.size == 4 else "d", data)
  return int.from_bytes(struct.pack(f"<{code}", value), "little")


class _Program:
  """What the functions of a module share."""

  def __init__(self, module: syntax.Module) -> None:
    self.lines: dict[syntax.Location, int] = {}
    self.shared = [("dynamic", 0)]
    self.variables: list[syntax.Variable] = []
    self.symbols = {
      name: _Constant("function", index)
      for index, name in enumerate(module.functions)
    }
    for variable in module.variables:
      if not variable.is_extern or variable.space == "shared":
        self.symbols[variable.name] = self.declare(variable)

  def declare(self, variable: syntax.Variable) -> _Constant:
    """Returns the address of a new variable that is in no frame."""
    if variable.space != "shared":
      self.variables.append(variable)
      return _Constant("variable", len(self.variables) - 1)
    if variable.is_extern:
      return _Constant("shared", 0)
    self.shared.append((variable.name, _size(variable)))
    return _Constant("shared", len(self.shared) - 1)

  def line(self, location: syntax.Location | None) -> int:
    """Returns a location's number."""
    if location and location not in self.lines:
      self.line(location.caller)
      self.lines[location] = len(self.lines) + 1
    return self.lines[location] if location else 0

  def variable_text(self, variable: syntax.Variable) -> str:
    """Returns a variable's line of the program."""
    size, data, addresses = _element_size(variable), bytearray(), []
    for value in variable.values:
      if isinstance(value, int | syntax.Float):
        bits = _bits(value, variable.type) % 2 ** (8 * size)
        data += bits.to_bytes(size, "little")
        continue
      # The runtime refuses a kernel that uses a variable with an unknown value.
      address = _Constant("unknown")
      if isinstance(value, syntax.Name) and value.text in self.symbols:
        address = self.symbols[value.text]._replace(addend=value.offset)
      addresses.append(f"{len(data)} {address}")
      data += bytes(size)
    head = f"variable {variable.name} {_size(variable)}"
    return f"{head} x{data.hex()} {_list(addresses)}"


class _Function:
  """Translates one function."""

  def __init__(self, program: _Program, function: syntax.Function) -> None:
    self._program, self._function = program, function
    self._constants: dict[_Constant, int] = {}
    self._rows: dict[Hashable, int] = {}
    self._used = {"argument": 0, "param": 0, "local": 0}
    self._blocks: dict[Hashable, list[_Step]] = {"entry": []}
    self._steps = self._blocks["entry"]
    self._line = 0
    self._names = collections.ChainMap[str, Hashable]({})
    space = "argument" if function.is_kernel else "param"
    self._parameters, self._results = (
      [self._place(variable, space) for variable in variables]
      for variables in (function.parameters, function.results)
    )
    if function.body:
      self._scope(function.body)
      self._steps.append(_Step("ret", self._line))

  def _place(self, variable: syntax.Variable, space: str) -> str:
    """Allocates a variable, and returns its offset and size."""
    alignment = variable.alignment or _element_size(variable)
    offset = -(-self._used[space] // alignment) * alignment
    self._used[space] = offset + _size(variable)
    self._names[variable.name] = _Constant(space, 0, offset)
    return f"{offset} {_size(variable)}"

  def _scope(self, scope: syntax.Scope) -> None:
    self._names = self._names.new_child()
    for label in scope.statements:
      if isinstance(label, syntax.Label):
        self._names[label.name] = id(scope), label
    for statement in scope.statements:
      if isinstance(statement, syntax.Instruction):
        self._instruction(statement)
      elif isinstance(statement, syntax.Scope):
        self._scope(statement)
      elif isinstance(statement, syntax.Label):
        self._start_block(self._names[statement.name])
      elif statement.space == "reg":
        key = f"{statement.name}<>" if statement.is_range else statement.name
        self._names[key] = id(scope)
      elif statement.space in self._used:
        self._place(statement, statement.space)
      else:
        self._names[statement.name] = self._program.declare(statement)
    self._names = self._names.parents

  def _start_block(self, key: Hashable) -> None:
    self._steps.append(_Step("bra", self._line, targets=[key]))
    self._blocks[key] = self._steps = []

  def _row(self, key: Hashable) -> int:
    return self._rows.setdefault(key, len(self._rows))

  def _constant(self, constant: _Constant) -> int:
    return self._constants.setdefault(constant, self._row(constant))

  def _meaning(self, name: str) -> Hashable:
    """Returns a constant, a label's key, a register's scope, or None."""
    for names in self._names.maps:
      for key in (name, f"{name.rstrip('0123456789')}<>"):
        if key in names:
          return names[key]
    return self._program.symbols.get(name)

  def _computed(self, opcode: str, *inputs: int) -> int:
    """Adds a step, and returns the row of its result."""
    row = self._row((opcode, inputs))
    self._steps.append(_Step(opcode, self._line, [row], inputs))
    return row

  def _operand(self, operand: syntax.Scalar, type_name: str = "") -> int:
    if isinstance(operand, int | syntax.Float):
      return self._constant(_Constant("number", 0, _bits(operand, type_name)))
    if isinstance(operand, syntax.Address):
      return self._operand(operand.base)
    if isinstance(operand, syntax.Unknown):
      raise _UnsupportedError(operand.text)
    meaning = self._meaning(operand.text)
    if isinstance(meaning, _Constant):
      addend = meaning.addend + operand.offset
      return self._constant(meaning._replace(addend=addend))
    if operand.offset or not (meaning or operand.text[0] in "%_"):
      raise _UnsupportedError(operand.text)
    if meaning is None and operand.text != "_":
      return self._computed(f"special.{operand.text[1:]}")
    row = self._row((meaning, operand.text))
    return self._computed("not.pred", row) if operand.negated else row

  def _instruction(self, instruction: syntax.Instruction) -> None:
    self._line = self._program.line(instruction.location)
    name = instruction.opcode.partition(".")[0]
    step = _Step(instruction.opcode, self._line)
    try:
      if name == "call":
        self._call(step, instruction.operands)
      elif name in ("bra", "brx"):
        self._branch(step, instruction.operands)
      else:
        self._plain(step, instruction.operands)
    except _UnsupportedError as error:
      step = _Step(f"{instruction.opcode}.with:{error}", self._line)
    if guard := instruction.guard:
      step.guard = self._operand(syntax.Name(guard.text))
      step.is_negated = guard.negated
    self._steps.append(step)
    if name in _ENDS_BLOCK:
      self._start_block(len(self._blocks))

  def _plain(self, step: _Step, operands: Sequence[syntax.Operand]) -> None:
    first = 0 if _NO_OUTPUT.match(step.opcode) else 1
    inputs = list(_flatten(operands[first:]))
    type_name = step.opcode.rpartition(".")[2]
    step.outputs = [self._operand(x) for x in _flatten(operands[:first])]
    step.numbers = [x.offset for x in inputs if isinstance(x, syntax.Address)]
    if step.opcode.startswith("ld.param") and (at := self._argument(inputs)):
      step.opcode = step.opcode.replace("param", "argument")
      step.numbers = [at.addend + step.numbers[0]]
    elif step.opcode.startswith("mov.") and len(inputs) == 1 == len(
      step.outputs
    ):
      row = self._operand(inputs[0], type_name)
      step.inputs = [row]
      # A special register can be read straight into the destination.
      last = self._steps[-1] if self._steps else None
      if last and last.opcode.startswith("special.") and last.outputs == [row]:
        step.opcode, step.inputs = self._steps.pop().opcode, []
    else:
      step.inputs = [self._operand(x, type_name) for x in inputs]

  def _argument(self, inputs: Sequence[syntax.Scalar]) -> _Constant | None:
    """Returns the kernel's parameter that a load names, if it names one."""
    match inputs:
      case [syntax.Address(base=syntax.Name(text=name))]:
        meaning = self._meaning(name)
        if isinstance(meaning, _Constant) and meaning.kind == "argument":
          return meaning
    return None

  def _label(self, operand: syntax.Operand) -> tuple[int, syntax.Label]:
    if isinstance(operand, syntax.Name):
      match self._meaning(operand.text):
        case (int(scope), syntax.Label() as label):
          return scope, label
    raise _UnsupportedError("an-unknown-label")

  def _branch(self, step: _Step, operands: Sequence[syntax.Operand]) -> None:
    key = self._label(operands[-1])
    step.inputs = [self._operand(x) for x in _flatten(operands[:-1])]
    table = [self._label(syntax.Name(name)) for name in key[1].targets]
    step.targets = table or [key]

  def _call(self, step: _Step, operands: Sequence[syntax.Operand]) -> None:
    """Translates a call. Its numbers are the offsets of results, then arguments."""
    at = 1 if isinstance(operands[0], tuple) else 0
    lists = [x for x in operands if isinstance(x, tuple)]
    step.inputs = [self._operand(x) for x in _flatten(operands[at : at + 1])]
    numbers = []
    for name in _flatten(lists):
      meaning = isinstance(name, syntax.Name) and self._meaning(name.text)
      if not (isinstance(meaning, _Constant) and meaning.kind == "param"):
        raise _UnsupportedError("arguments-in-registers")
      numbers.append(meaning.addend)
    step.numbers = numbers

  def _ordered(self) -> list[_Step]:
    """Returns the steps in the order of `flow`, with their targets numbered."""
    graph = {}
    for key, steps in self._blocks.items():
      for index, step in enumerate(steps):
        if step.guard < 0 and step.opcode.partition(".")[0] in _ENDS_BLOCK:
          del steps[index + 1 :]
      graph[key] = [to for step in reversed(steps) for to in step.targets]
    keys, back_edges = flow.order(graph, "entry")
    ordered, starts = list[_Step](), {}
    for key in keys:
      last = ordered[-1] if ordered else None
      if last and last.opcode.startswith("bra") and last.targets == [key]:
        ordered.pop()
      starts[key] = len(ordered)
      if isinstance(key, flow.Latch):
        line = self._blocks[key.header][0].line
        ordered.append(_Step("bra", line, targets=[key.header]))
        continue
      for step in self._blocks[key]:
        step.targets = [
          flow.Latch(to) if (key, to) in back_edges else to
          for to in step.targets
        ]
        ordered.append(step)
    for step in ordered:
      step.numbers = [starts[to] for to in step.targets] or step.numbers
    return ordered

  def text(self, shared_bytes: int) -> str:
    """Returns its part of the program."""
    function, body = self._function, ""
    if function.body:
      constants = (f"constant {row} {x}" for x, row in self._constants.items())
      body = "".join(f"{line}\n" for line in [*constants, *self._ordered()])
    return (
      f"function {function.name} {function.is_kernel:d} {function.max_threads} "
      f"{shared_bytes} {self._used['local']} {self._used['param']} "
      f"{len(self._rows)} {_list(self._parameters)} {_list(self._results)} "
      f"{len(os.fsencode(body))}\n{body}"
    )


def _flatten(operands: Iterable[syntax.Operand]) -> Iterator[syntax.Scalar]:
  for operand in operands:
    yield from operand if isinstance(operand, tuple) else [operand]


def translate(
  module: syntax.Module, needs: Mapping[str, resources.Resources]
) -> bytes:
  """Returns a module's program. `needs` is by the name of a function."""
  program = _Program(module)
  functions = [_Function(program, f) for f in module.functions.values()]
  files = {number: index for index, number in enumerate(module.files)}
  lines = [f"opkit-program {module.target}"]
  lines += [f"file {' '.join(x.splitlines())}" for x in module.files.values()]
  lines += [
    f"line {files.get(at.file, -1)} {at.line} {program.line(at.caller)}"
    for at in program.lines
  ]
  lines += map(program.variable_text, program.variables)
  lines += [
    f"read-only {index}"
    for index, variable in enumerate(program.variables)
    if variable.space == "const"
  ]
  lines += [f"shared {name} {size}" for name, size in program.shared]
  for index, name in enumerate(module.functions):
    shared_bytes, *others = needs.get(name, resources.Resources())
    lines.append(functions[index].text(shared_bytes))
    lines.append(f"resources {' '.join(map(str, others))}")
  return os.fsencode("\n".join(lines) + "\n\0")
