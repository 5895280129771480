"""Makes random portable ops, as C++ with their gradients.

Each output is a sum of products of inputs. So is each gradient of such an op, and
so one function writes the kernels of every order.
"""

import dataclasses
import random
import string
from typing import NamedTuple

HEADER = """#include <complex>
#include <string_view>
#include <vector>
#include "opkit/op.h"
using namespace opkit;
using Complex = std::complex<double>;
template <typename T> double Wide(T x) { return x; }
template <typename T> Complex Wide(std::complex<T> x) { return x; }
inline double Conj(double x) { return x; }
inline Complex Conj(Complex x) { return std::conj(x); }
template <typename T, typename U> void Add(T& to, U x) { to = T(Wide(to) + x); }
"""
CPP_TYPES = {
  "bfloat16": "BFloat16",
  "bool": "bool",
  "complex64": "std::complex<float>",
  "complex128": "Complex",
  "float16": "Half",
  "float32": "float",
  "float64": "double",
  "int32": "int32_t",
  "int64": "int64_t",
}
# A tensor's shape where x has the shape s, and its element that goes with x[j].
LAYOUTS = {
  "same": ("s", "j"),
  "reversed": ("s", "size - 1 - j"),
  "scalar": ("Shape()", "0"),
  "row": ("Shape{s[-1]}", "j % width"),
  "sums": ("s.Slice(0, -1)", "j / width"),
  "padded": ("Join(s.Slice(0, -1), {s[-1] + 1})", "j + j / width"),
  "tiled": ("Join(copies, s)", "i"),
}
BATCHED_RANKS = {"same": 2, "padded": 2, "sums": 1}


class Attr(NamedTuple):
  """An attr, and the factor that C++ makes of it."""

  kind: str
  default: str
  parameter: str
  expression: str
  factors: (
    dict  # For each value that a caller may give. None takes the default.
  )


ATTRS = {
  "k": Attr("float", "0.5", "float", "k", {None: 0.5, 0.75: 0.75, 1: 1}),
  "m": Attr("int", "-1", "int64_t", "(m % 3 + 2) / 4.0", {None: 0.25, 2**40: 0.75, 0: 0.5}),
  "on": Attr("bool", "true", "bool", "(on ? 1 : 0.5)", {None: 1, False: 0.5, True: 1}),
  "mode": Attr("string", "'a'", "std::string_view", "(mode.size() + 1) / 4.0", {None: 0.5, "": 0.25, "é": 0.75}),
  "ks": Attr("list(float)", "[]", "std::vector<float>", "(ks.empty() ? 1 : ks.back())", {None: 1, (): 1, (2.0, 0.5): 0.5}),
  "ms": Attr("list(int)", "[1]", "std::vector<int>", "ms.back() / 4.0", {None: 0.25, (3,): 0.75, (0, 2): 0.5}),
  "tags": Attr("list(string)", "[]", "std::vector<std::string_view>", "1 / (1.0 + tags.size())", {None: 1, ("abc",): 0.5}),
  "dims": Attr("shape", "{ dim { size: 1 } }", "Shape", "1 / (1.0 + dims.rank())", {None: 0.5, (): 1, (2, 0, 3): 0.25}),
}  # fmt: skip


class Arg(NamedTuple):
  name: str
  type: str  # An element type, "T", "N * T" or "Types".
  layout: str = "same"

  def gradient(self):
    return self._replace(name=self.name + "_grad")

  def is_list(self):
    return self.type in ("N * T", "Types")

  def is_floating(self):
    return not self.type.startswith(("int", "bool"))


class Tensor(NamedTuple):
  arg: Arg
  index: int  # In a list.
  is_conjugate: bool = False

  def gradient(self, is_conjugate=False):
    return Tensor(self.arg.gradient(), self.index, is_conjugate)

  def conjugate(self):
    return self._replace(is_conjugate=not self.is_conjugate)


class Term(NamedTuple):
  """Adds the product of the scale, the attrs and the factors to the target."""

  target: Tensor
  scale: float
  attrs: tuple
  factors: tuple


EXP = Arg("e", "T")  # Is exp(x), and its gradient takes the saved output.


@dataclasses.dataclass(frozen=True)
class Op:
  name: str
  dtype: str  # T, where it is called.
  other_dtype: (
    str  # The second type of a list(type), and one more that T allows.
  )
  is_generic: bool  # Whether T is an attr.
  length: int  # N.
  rank: int  # Of x.
  fixes_rank: bool
  inputs: tuple
  outputs: tuple
  attrs: tuple
  terms: tuple
  no_gradient: tuple
  order: int  # How many gradients are declared.

  def dtypes(self, arg):
    return {
      "T": [self.dtype],
      "N * T": [self.dtype] * self.length,
      "Types": [self.dtype, self.other_dtype],
    }.get(arg.type, [arg.type])

  def tensors(self, args):
    return [Tensor(x, i) for x in args for i in range(len(self.dtypes(x)))]

  def layouts(self):
    return {x.layout for x in self.inputs + self.outputs}

  def has_one_shape(self):
    return self.layouts() <= {"same", "reversed"}

  def is_batched(self):
    mixes_rows = self.layouts() & {"reversed", "tiled"}
    is_elementwise = self.has_one_shape() and not self.fixes_rank
    return self.rank and not (mixes_rows or is_elementwise)


def _random_op(rng, name):
  reals = ["float32"] * 4 + ["float64", "float16", "bfloat16"]
  dtypes = ["complex64", "complex128"] if rng.random() < 0.15 else reals
  dtype, order = rng.choice(dtypes), rng.choice([0, 1, 1, 2, 2, 2, 2])
  other = rng.choice([x for x in dtypes if x != dtype])
  rule = rng.choice(["Elementwise", "Elementwise", "SameAsInput", "own", "own"])
  reading = writing = (
    ["same"] if rule == "Elementwise" else ["same", "reversed"]
  )
  if rule == "own":
    reading = [*reading, "scalar", "row", "row"]
    writing = ["same", "scalar", "sums", "padded", "tiled", "tiled"]

  def some(choices, layouts):
    return [
      Arg(name, rng.choice(types), rng.choice(layouts))
      for name, types, chance in choices
      if rng.random() < chance
    ]

  single = ["T", "T", "T", other]
  inputs = some([("w", single, 0.7), ("vs", ["N * T", "Types"], 0.3)], reading)
  inputs += some([("n", ["int32", "int64", "bool"], 0.3)], ["same"])
  outputs = some([("y", ["T"], 1), ("z", single, 0.4), ("us", ["N * T"], 0.2)], writing)  # fmt: skip
  inputs = [Arg("x", "T"), *rng.sample(inputs, len(inputs))]
  op = Op(
    name=name,
    dtype=dtype,
    other_dtype=other,
    is_generic=rng.random() < 0.6,
    length=rng.randint(1, 3),
    rank=rng.randint(rule == "own", 3),
    fixes_rank=rng.random() < 0.3,
    inputs=(),
    outputs=(),
    attrs=tuple(rng.sample(list(ATTRS), rng.randint(0, 3))),
    terms=(),
    no_gradient=(),
    order=order,
  )
  tensors, terms = op.tensors(inputs), []
  for target in op.tensors(outputs):
    for first, attrs in (tensors[0], op.attrs), (rng.choice(tensors), ()):
      factors = first, *rng.choices(tensors, k=rng.randint(0, 2))
      scale = rng.choice([0.5, 1]) * 1.5 ** len(attrs)
      terms.append(Term(target, scale, attrs, factors))
  optional = [x for x in inputs[1:] + outputs[1:] if x.is_floating()]
  if counts := [x for x in tensors if not x.arg.is_floating()]:
    outputs.append(Arg("twice", "int32"))
    terms.append(Term(Tensor(outputs[-1], 0), 2, (), tuple(counts)))
  if rng.random() < 0.6:
    outputs.append(EXP)
  if any(x.layout == "tiled" for x in outputs):
    copies = Arg("copies", rng.choice(["int32", "int64"]), "constant")
    inputs.insert(rng.randint(1, len(inputs)), copies)
  return dataclasses.replace(
    op,
    inputs=tuple(inputs),
    outputs=tuple(rng.sample(outputs, len(outputs))),
    terms=tuple(terms),
    no_gradient=tuple(x for x in optional if order and rng.random() < 0.3),
  )


def _edited(rng, op):
  """Returns an op with other kernels, which may no longer be Elementwise."""
  y = next(x for x in op.outputs if x.name == "y")
  new = y
  if y.layout == "same" and rng.random() < 0.5:
    new = y._replace(layout="reversed")
  return dataclasses.replace(
    op,
    outputs=tuple(new if x == y else x for x in op.outputs),
    terms=tuple(
      x._replace(target=Tensor(new, 0), scale=x.scale / 2)
      if x.target.arg == y
      else x
      for x in op.terms
    ),
  )


def builds(seed, count=12):
  """Returns the ops of a library, and those of its rebuild, which has one more."""
  rng = random.Random(seed)
  ops = [
    _random_op(rng, f"Random{x}") for x in string.ascii_uppercase[: count + 1]
  ]
  return ops[:count], [_edited(rng, op) for op in ops]


def _gradient(op):
  """Returns the op that is another's gradient."""

  def varies(arg):
    return arg.is_floating() and arg not in op.no_gradient

  def leaving(arg):
    found = arg.gradient()
    return (
      found._replace(name=found.name + "_2") if found in op.inputs else found
    )

  terms = []
  for term in (x for x in op.terms if varies(x.target.arg)):
    for i, factor in enumerate(term.factors):
      rest = term.factors[:i] + term.factors[i + 1 :]
      if not factor.is_conjugate:
        rest = tuple(x.conjugate() for x in rest)
      if varies(factor.arg):
        rest += (term.target.gradient(factor.is_conjugate),)
        target = Tensor(leaving(factor.arg), factor.index)
        terms.append(term._replace(target=target, factors=rest))
  if EXP in op.outputs:
    x, e = Tensor(op.inputs[0], 0), Tensor(EXP, 0)
    terms.append(Term(x.gradient(), 1, (), (e.conjugate(), e.gradient())))
  needed = {x.arg for term in terms for x in term.factors}
  needed |= {x for x in op.inputs if x.layout == "constant"}
  if not op.has_one_shape():
    needed.add(op.inputs[0])
  saved = [x for x in op.inputs + op.outputs if x in needed]
  return dataclasses.replace(
    op,
    name=op.name + "Grad",
    inputs=(*saved, *(x.gradient() for x in op.outputs if varies(x))),
    outputs=tuple(leaving(x) for x in op.inputs if varies(x)),
    terms=tuple(terms),
    # What is constant to the op stays so, whether or not its gradient says so too.
    no_gradient=tuple(
      x for x in saved if x in op.no_gradient and op.length % 2
    ),
    order=op.order - 1,
  )


def _kernel(op):
  def parameter(arg, kind):
    element = "void" if arg.type == "Types" else CPP_TYPES.get(arg.type, "T")
    if arg.layout == "constant":  # One of int32 is a vector.
      element += f", {int(arg.type == 'int32')}"
    elif op.is_batched() and arg.layout in BATCHED_RANKS:
      element += f", {BATCHED_RANKS[arg.layout]}"
    elif op.fixes_rank and arg.layout == "same":
      element += f", {op.rank}"
    form = f"{kind}<{element}>"
    return f"List<{form}> {arg.name}" if arg.is_list() else f"{form} {arg.name}"

  def view(tensor):
    arg, index, _ = tensor
    text = f"{arg.name}[{index}]" if arg.is_list() else arg.name
    if arg.type == "Types":
      text += f".template As<{CPP_TYPES[op.dtypes(arg)[index]]}>()"
    return text

  def element(tensor):
    return f"{view(tensor)}[{LAYOUTS[tensor.arg.layout][1]}]"

  parameters = [parameter(x, "Input") for x in op.inputs]
  parameters += [parameter(x, "Output") for x in op.outputs]
  parameters += [f"{ATTRS[x].parameter} {x}" for x in op.attrs]
  yield f"template <typename T>\nvoid {op.name}({', '.join(parameters)}) {{"
  yield f"  const int64_t size = {view(Tensor(op.inputs[0], 0))}.size();"
  if not op.has_one_shape():
    yield "  [[maybe_unused]] const int64_t width = x.dim(x.rank() - 1);"
  for tensor in op.tensors(op.outputs):
    yield f"  for (auto& item : {view(tensor)}) item = 0.0f;"
  if EXP in op.outputs:
    yield "  for (int64_t j = 0; j < size; ++j) Add(e[j], std::exp(Wide(x[j])));"
  for target, scale, attrs, factors in op.terms:
    parts = [str(float(scale)), *(ATTRS[x].expression for x in attrs)]
    for x in factors:
      parts.append(f"{'Conj' * x.is_conjugate}(Wide({element(x)}))")
    tiled = [x for x in (target, *factors) if x.arg.layout == "tiled"]
    end = f"{view(tiled[0])}.size()" if tiled else "size"
    yield f"  for (int64_t i = 0, j = 0; i < {end}; j = ++i % size)"
    yield f"    Add({element(target)}, {' * '.join(parts)});"
  yield "}"


def _shape_rule(op):
  if op.has_one_shape():
    return "Elementwise" if op.layouts() == {"same"} else "SameAsInput"
  lines = ["const Shape s = shapes.Input(0);"]
  for i, tensor in enumerate(op.tensors(op.inputs)):
    if tensor.arg.layout == "constant":
      lines.append(f"const Shape copies = shapes.Constant({i});")
  for i, tensor in enumerate(op.tensors(op.outputs)):
    lines.append(f"shapes.SetOutput({i}, {LAYOUTS[tensor.arg.layout][0]});")
  return "\n      ".join(["[](Shapes& shapes) {", *lines]) + "\n    }"


def _declaration(op):
  def spec(arg):
    kind = arg.type
    if kind.endswith("T") and not op.is_generic:
      kind = kind[:-1] + op.dtype
    return f'"{arg.name}: {kind}"'

  for arg in op.inputs:
    yield f"{'Constant' * (arg.layout == 'constant')}Input({spec(arg)})"
  yield from (f"Output({spec(x)})" for x in op.outputs)
  types = {x.type for x in op.inputs + op.outputs}
  dtypes = [op.dtype, op.other_dtype][: 1 + op.is_generic]
  if op.is_generic:
    yield f'Attr("T: {{{", ".join(dtypes)}}}")'
  if "N * T" in types:
    yield 'Attr("N: int >= 1")'
  if "Types" in types:
    yield 'Attr("Types: list(type)")'
  for name in op.attrs:
    yield f'Attr("{name}: {ATTRS[name].kind} = {ATTRS[name].default}")'
  yield f"Shape({_shape_rule(op)})"
  for arg in op.inputs + op.outputs if op.is_batched() else ():
    if arg.layout in BATCHED_RANKS:
      yield f'Batched("{arg.name}")'
    elif arg in op.outputs:
      yield f'SummedOverBatch("{arg.name}")'
  if op.order:
    yield f'Gradient("{op.name}Grad")'
    yield from (f'NoGradient("{x.name}")' for x in op.no_gradient)
  yield f"Kernels({', '.join(f'{op.name}<{CPP_TYPES[x]}>' for x in dtypes)})"


def source(op):
  """Returns the C++ of an op and of its gradients. It follows HEADER."""
  declaration = "\n    .".join([f'OPKIT_OP("{op.name}")', *_declaration(op)])
  text = "\n".join(["", *_kernel(op), declaration + ";\n"])
  return text + source(_gradient(op)) if op.order else text
