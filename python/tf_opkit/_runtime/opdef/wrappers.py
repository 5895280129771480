"""Makes the Python functions of ops.

TensorFlow's own generator pastes an OpDef into source code, which rounds defaults
and runs docs. Here only names, which TensorFlow has checked, become source.

It uses only those private names of TensorFlow's that generated functions use. If one
is gone, only the calls that need it fail.
"""

import collections
import functools
import importlib
import itertools
import sys
import types
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.framework import op_def_pb2

from . import signatures, wire

Around = Callable[[str], AbstractContextManager[None]]


def private(name: str) -> Any:
  """Returns a module of tensorflow.python, or an empty one if it is gone."""
  try:
    return importlib.import_module(name := f"tensorflow.python.{name}")
  except ImportError:
    return types.ModuleType(name)


def lacks(module: Any, names: str) -> str:
  """Given names with spaces between, returns the first that is gone, in full, or ""."""
  gone = (x for x in names.split() if not hasattr(module, x))
  return next((f"{module.__name__}.{x}" for x in gone), "")


def unavailable(feature: str, name: str) -> NotImplementedError:
  """Returns the error for a feature whose private name is gone."""
  return NotImplementedError(
    f"{feature} needs {name}, which TensorFlow {tf.__version__} lacks. Install the "
    "newest tf-opkit, or an older TensorFlow."
  )


context, core = private("eager.context"), private("eager.core")
execute, pywrap_tfe = private("eager.execute"), private("pywrap_tfe")
ops, graphs = private("framework.ops"), private("framework.op_def_library")
dispatch, tf_export = private("util.dispatch"), private("util.tf_export")
_executing_eagerly = tf.executing_eagerly  # Saves a lookup in each call.
_to_tensor = getattr(ops, "convert_to_tensor", tf.convert_to_tensor)
_HAS_FAST_PATH = not (
  lacks(pywrap_tfe, "TFE_Py_FastPathExecute")
  or lacks(core, "_NotOkStatusException _FallbackException")
  or lacks(ops, "raise_from_not_ok_status")
)
_DISPATCHER = getattr(
  dispatch, "TYPE_BASED_DISPATCH_ATTR", "_tf_type_based_dispatcher"
)
_DISPATCH_LACKS = lacks(
  dispatch,
  "add_fallback_dispatch_list add_type_based_api_dispatcher dispatch "
  "OpDispatcher TYPE_BASED_DISPATCH_ATTR",
)


class _NoDispatcher:
  def Dispatch(self, *_: object) -> Any:
    return NotImplemented

  def Register(self, *_: object) -> None:
    raise unavailable("Dispatch", _DISPATCH_LACKS)


# No name of an OpDef starts with _, so none can hide these.
_SOURCE = """
def _function({parameters}name=None):
  {conversions}
  try:
    _context = _contexts._context or _contexts.context()
    if {is_fast} and _context._thread_local_data.is_eager:
      return {pack}(_execute(_context, {op!r}, name, {arguments}))
  except _Failure as _error:
    {call}.fail(_error, name, {parameters})
  except _Fallback:
    pass
  except _AttributeError as _error:
    if _error.name not in ("_context", "context", "_thread_local_data", "is_eager"):
      raise
  return {call}(name, {parameters})
"""
_globals: dict[str, Any] = {
  "_IS_TENSORFLOW_PLUGIN": True,  # As TensorFlow marks its own.
  "_contexts": context,
  "_execute": getattr(pywrap_tfe, "TFE_Py_FastPathExecute", None),
  "_Failure": getattr(core, "_NotOkStatusException", ()),
  "_Fallback": getattr(core, "_FallbackException", ()),
  "_AttributeError": AttributeError,
  "_list": list,
}
# By kind of parameter, the classes that need no conversion.
_PLAIN = signatures.PLAIN | {"list(arg)": (list, tuple), "type": (tf.DType,)}
_numbers = itertools.count()


def _shortest(number: float) -> float:
  """Returns 0.1 for the float32 that is nearest to 0.1."""
  short = float(str(np.float32(number)))
  return short if np.float32(short) == number else number


def _text(data: bytes) -> str | bytes:
  text = data.decode(errors="ignore")
  return text if text.encode() == data else data


def _shape(proto: Any) -> list[int | None] | None:
  return None if proto.unknown_rank else list(tf.TensorShape(proto).as_list())


def _checked_shape(value: Any, name: str) -> Any:
  sizes = execute.make_shape(value, name)
  # None would mean the default.
  return tf.TensorShape(None) if sizes is None else sizes


# Each kind's field in an AttrValue, how to read it, and what checks a caller's value:
# a function, or the name of one in `execute`.
_KINDS: dict[str, tuple[str, Callable[[Any], Any], Any]] = {
  "bool": ("b", bool, "make_bool"),
  "float": ("f", _shortest, "make_float"),
  "func": ("func", lambda x: x, lambda x, _: x),
  "int": ("i", int, "make_int"),
  "shape": ("shape", _shape, _checked_shape),
  "string": ("s", _text, "make_str"),
  "tensor": ("tensor", lambda x: x, "make_tensor"),
  "type": ("type", tf.as_dtype, "make_type"),
}


def _item_kind(kind: str) -> str:
  return kind.removeprefix("list(").removesuffix(")")


def _value(kind: str, value: Any) -> Any:
  field, read, _ = _KINDS[_item_kind(kind)]
  if kind in _KINDS:
    return read(getattr(value, field))
  return [read(item) for item in getattr(value.list, field)]


def _checker(kind: str) -> Callable[[Any, str], Any] | None:
  """Returns what converts a caller's value, of a `signatures.Part`'s kind."""
  check = _KINDS[item][2] if (item := _item_kind(kind)) != "arg" else None
  if isinstance(maker := check, str):  # If it is gone, only its calls fail.
    check = getattr(execute, maker, lambda *_: getattr(execute, maker))

  def check_list(value: Any, name: str) -> Any:
    if not isinstance(value, list | tuple):
      raise TypeError(f"Expected list for {name!r} argument, not {value!r}.")
    return [check(x, name) for x in value] if check else value

  return check if kind == item else check_list


def _copied(name: str, value: Any) -> Any:
  """Copies a list or a shape, which a gradient may read after a caller changed it."""
  if isinstance(value, str | bytes):  # It would be taken letter by letter.
    raise TypeError(f"Expected list for {name!r} argument, not {value!r}.")
  if isinstance(value, list | tuple):
    return [x[:] if x.__class__ is list else x for x in value]
  return value.copy() if isinstance(value, np.ndarray) else value


def _recorded(kind: str, value: Any) -> Any:
  """Returns a node's attr for a tape. Forward mode cannot take a protocol buffer."""
  if kind == "list(shape)":
    return list(map(tf.TensorShape, value))
  return tf.TensorShape(value) if kind == "shape" else value


def may_be_constant(op_def: Any) -> bool:
  """Whether a call may have no input, and no state."""
  least = {attr.name: attr.minimum for attr in op_def.attr}
  return not op_def.is_stateful and not any(
    least.get(arg.number_attr or arg.type_list_attr, 1)
    for arg in op_def.input_arg
  )


class _Call:
  """Calls an op wherever TensorFlow's fast path for eager tensors does not apply."""

  function: Any
  dispatcher: Any
  # For a portable op, says what is wrong with the arguments as other hosts do.
  explain: Callable[[dict[str, Any]], str] | None = None
  set_shapes: Callable[[Any], None] | None = None  # Of a new node's outputs.

  def __init__(
    self, op: wire.Message, name: str, around: Around | None
  ) -> None:
    self.op_def = op_def = op_def_pb2.OpDef.FromString(op.data)
    self.name, self.parameters = name, signatures.parameters(op)
    numbered = enumerate(self.parameters)
    self._checks = [(i, x.name, _checker(x.kind)) for i, x in numbered]
    # By attr or list of inputs, the converter for a value whose class is not in
    # _PLAIN. A portable op replaces these.
    self.converters: dict[str, Callable[[Any], Any]] = {}
    for x in self.parameters:
      if x.kind == "shape" or ("list" in x.kind and "arg" not in x.kind):
        self.converters[x.name] = functools.partial(_copied, x.name)
      elif x.kind != "arg":
        self.converters[x.name] = lambda value: value
    self.defaults = {
      attr.name: _value(attr.type, attr.default_value)
      for attr in op_def.attr
      if attr.HasField("default_value")
    }
    # Eager mode cannot be given these, but fills them in by itself.
    self.omitted_attrs = [
      x.name
      for x in self.parameters
      if x.has_default and _item_kind(x.kind) in ("func", "tensor")
    ]
    self.around = around if may_be_constant(op_def) else None
    args = [*op_def.input_arg, *op_def.output_arg]
    self.refs = [arg.name for arg in args if arg.is_ref]
    self._inputs = [
      (x.name, x.type and tf.as_dtype(x.type), x.number_attr)
      for x in op_def.input_arg
    ]
    self._allowed = {
      attr.name: list(map(tf.as_dtype, attr.allowed_values.list.type))
      for attr in op_def.attr
      if attr.type == "type"
    }
    self._sharing = collections.defaultdict[str, dict[str, bool]](dict)
    for arg in op_def.input_arg:
      if attr := arg.type_attr or arg.type_list_attr:
        self._sharing[attr][arg.name] = bool(arg.number_attr)
    fields = [x.identifier for x in signatures.outputs(op)]
    self.output: Any = None
    if fields[1:]:
      self.output = collections.namedtuple(  # type: ignore[misc]
        signatures.identifier(signatures.raw_name(op_def.name)), fields
      )

  def __call__(self, name: str | None, *values: Any) -> Any:
    is_eager = _executing_eagerly()
    if is_eager and self.refs:
      raise RuntimeError(
        f"{self.function.__name__} op does not support eager execution. Arg "
        f"{self.refs[0]!r} is a ref."
      )
    result = self.dispatcher.Dispatch((*values, name), None)
    if result is not NotImplemented:
      return result
    try:
      if is_eager:
        try:
          if not self.around:
            return self._eagerly(name, self._checked(values))
          with self.around(self.name):
            return self._eagerly(name, self._checked(values))
        except getattr(core, "_SymbolicException", ()):
          pass
      return self._in_graph(name, self._checked(values))
    except AttributeError as error:
      if (home := getattr(error.obj, "__name__", "")).startswith("tensorflow."):
        raise unavailable("This call", f"{home}.{error.name}") from None
      raise
    except (TypeError, ValueError, tf.errors.OpError) as error:
      names = [x.identifier for x in self.parameters]
      given = dict(zip(names, values, strict=True), name=name)
      if not (_DISPATCH_LACKS or isinstance(error, tf.errors.OpError)):
        result = dispatch.dispatch(self.function, (), given)
        if result is not dispatch.OpDispatcher.NOT_SUPPORTED:
          return result
      raise self._explained(error, values) from None

  def fail(self, status: Any, name: str | None, *values: Any) -> None:
    """Raises the error of an eager call."""
    try:
      ops.raise_from_not_ok_status(status, name)
    except tf.errors.OpError as error:
      raise self._explained(error, values) from None

  def _explained(self, error: Any, values: Sequence[Any]) -> Any:
    """Returns an error of the same class that names a caller's mistake, or `error`."""
    names = [x.name for x in self.parameters]
    given = dict(zip(names, values, strict=True))
    text = self.explain(given) if self.explain else ""
    for name in names[: len(self._inputs)]:
      if not text and given[name] is None:
        text = f"{self.op_def.name}: {name} is None, and no input is optional."
    if not text:
      return error
    if isinstance(error, tf.errors.OpError):
      return type(error)(None, None, text)
    return (TypeError if isinstance(error, TypeError) else ValueError)(text)

  def _checked(self, values: Sequence[Any]) -> dict[str, Any]:
    given = {}
    for index, name, check in self._checks:
      if (value := values[index]) is None:
        value = self.defaults.get(name)
      given[name] = check(value, name) if check else value
    return given

  def _eagerly(self, name: str | None, given: dict[str, Any]) -> Any:
    """Makes tensors of the inputs, and then takes the fast path after all."""
    ctx = context.context()
    ctx.ensure_initialized()
    lengths: dict[str, int] = {}
    for arg, dtype, length in self._inputs:
      value = given[arg]
      if length and lengths.setdefault(length, len(value)) != len(value):
        raise ValueError(
          f"List argument {arg!r} to {self.function.__name__!r} Op with length "
          f"{len(value)} must match length {lengths[length]} of an earlier one."
        )
      if dtype and length:
        given[arg] = [_to_tensor(x, dtype) for x in value]
      elif dtype:
        given[arg] = _to_tensor(value, dtype)
    for attr, args in self._sharing.items():
      self._match(attr, args, given, ctx)
    flat: list[Any] = []
    inputs = len(self._inputs)
    for key, value in given.items():
      if len(flat) < inputs:
        flat.append(value)
      elif not (key in self.omitted_attrs and value == self.defaults[key]):
        flat += key, value
    if not _HAS_FAST_PATH:
      return self._without_fast_path(name, given, flat[inputs:], ctx)
    try:
      result = pywrap_tfe.TFE_Py_FastPathExecute(ctx, self.name, name, *flat)
    except core._NotOkStatusException as error:
      ops.raise_from_not_ok_status(error, name)
    except core._FallbackException as error:
      tensors = tf.nest.flatten(flat[:inputs])
      if any(map(tf.is_symbolic_tensor, tensors)):
        # Its error says where a graph's tensor came from.
        execute.execute(self.name.encode(), 1, tensors, None, ctx, name)
      message = f"{self.name} cannot take its arguments: {error}"
      raise TypeError(message) from None
    return self.output._make(result) if self.output else result

  def _without_fast_path(
    self, name: str | None, given: dict[str, Any], flat: list[Any], ctx: Any
  ) -> Any:
    """Runs the op on tensors, once it has the attrs that they imply."""
    values, inputs = dict(zip(flat[::2], flat[1::2], strict=True)), []
    for arg in self.op_def.input_arg:
      inputs += (tensors := tf.nest.flatten(given[arg.name]))
      dtypes = [x.dtype.as_datatype_enum for x in tensors]
      values |= {arg.number_attr: len(dtypes), arg.type_list_attr: dtypes}
      values |= {arg.type_attr: dtypes[0]} if dtypes else {}
    values.pop("", None)
    keys = (x.number_attr or x.type_list_attr for x in self.op_def.output_arg)
    sizes = [len(x) if type(x) is list else x for x in map(values.get, keys)]
    op, attrs = self.name.encode(), tuple(itertools.chain(*values.items()))
    count = sum(1 if size is None else size for size in sizes)
    results = execute.execute(op, count, inputs, attrs, ctx, name)
    if execute.must_record_gradient():
      execute.record_gradient(self.name, inputs, attrs, results)
    return self._packed(results, sizes) if sizes else None

  def _match(
    self, attr: str, args: dict[str, bool], given: dict[str, Any], ctx: Any
  ) -> None:
    """Makes tensors of the inputs that share a type attr. Some `args` are lists."""
    if (allowed := self._allowed.get(attr)) is None:  # It is a list of types.
      lists = [given[arg] for arg in args]
      if lists[1:]:
        _, lists = execute.args_to_mixed_eager_tensors(lists, ctx)
      else:
        lists = [execute.convert_to_mixed_eager_tensors(lists[0], ctx)[1]]
      given.update(zip(args, lists, strict=True))
      return
    values: list[Any] = []
    for arg, is_list in args.items():
      values += given[arg] if is_list else [given[arg]]
    default = self.defaults.get(attr)
    if not values and default is None:
      raise TypeError(f"No input of {self.name} tells what {attr} is.")
    _, tensors = execute.args_to_matching_eager(values, ctx, allowed, default)
    rest = iter(tensors)
    for arg, is_list in args.items():
      given[arg] = [next(rest) for _ in given[arg]] if is_list else next(rest)

  def _in_graph(self, name: str | None, given: dict[str, Any]) -> Any:
    for taken in "name", "op_type_name":
      if taken in given:
        given[f"{taken}_"] = given.pop(taken)
    sizes, is_stateful, op, results = graphs._apply_op_helper(
      self.name, name, **given
    )
    if self.set_shapes:
      self.set_shapes(op)
    if not sizes or (sizes == [0] and is_stateful):
      return op
    results = list(results)
    if execute.must_record_gradient():
      flat = [
        x
        for attr in self.op_def.attr
        for x in (attr.name, _recorded(attr.type, op.get_attr(attr.name)))
      ]
      execute.record_gradient(self.name, op.inputs, tuple(flat), results)
    return self._packed(results, sizes)

  def _packed(self, results: list[Any], sizes: Sequence[int | None]) -> Any:
    """Groups tensors by output. `sizes` has the length of each that is a list."""
    if not self.output:
      return results[0] if sizes[0] is None else results
    rest = iter(results)
    return self.output._make(
      next(rest) if size is None else list(itertools.islice(rest, size))
      for size in sizes
    )

  def declaration(self) -> str:
    """Returns the op's inputs, outputs and attrs, as REGISTER_OP has them."""
    lines = []
    for arg in (*self.op_def.input_arg, *self.op_def.output_arg):
      dtype = arg.type_attr or arg.type_list_attr or tf.as_dtype(arg.type).name
      count = f"{arg.number_attr} * " if arg.number_attr else ""
      lines.append(f"{arg.name}: {count}{dtype}")
    for attr in self.op_def.attr:
      allowed = attr.allowed_values.list
      choices = [tf.as_dtype(x).name for x in allowed.type]
      choices += [repr(_text(x)) for x in allowed.s]
      lines.append(
        f"{attr.name}: {attr.type}"
        + (f" in {{{', '.join(choices)}}}" if choices else "")
        + (f" >= {attr.minimum}" if attr.has_minimum else "")
      )
    return "\n  ".join(["Declared as:", *lines]) if lines else ""


def _compiled(source: str, **constants: Any) -> Any:
  """Compiles a function. All share their globals, so they can swap their code."""
  _globals.update(constants)
  made: dict[str, Any] = {}
  exec(source, _globals, made)  # AutoGraph leaves what has no file alone.
  return made["_function"]


def disable(function: Any, error: Callable[[], Exception]) -> Any:
  """Has an op's function, or else a new one, raise an error."""
  key = f"_error{next(_numbers)}"
  failing = _compiled(f"def _function(*_, **__): raise {key}()", **{key: error})
  if function:
    function.__code__ = failing.__code__
  return function or failing


def _define(
  op: wire.Message, name: str, function: Any, around: Around | None
) -> Any:
  """Returns the function of the op that TensorFlow knows as `name`."""
  call, key = _Call(op, name, around), f"_call{next(_numbers)}"
  is_slow = call.refs or call.omitted_attrs or call.around
  is_fast: object = _HAS_FAST_PATH and not is_slow
  if is_fast and call.parameters and call.parameters[0].kind == "arg":
    # The fast path would only fail on a Python list.
    is_fast = f"{call.parameters[0].identifier}.__class__ is not _list"
  conversions, constants = [], dict[str, Any]({key: call})
  for x in (x for x in call.parameters if x.name in call.converters):
    line = f"{x.identifier} = {key}.converters[{x.name!r}]({x.identifier})"
    if x.kind in _PLAIN:
      constants[plain := f"_plain_{x.kind.partition('(')[0]}"] = _PLAIN[x.kind]
      line = f"if {x.identifier}.__class__ not in {plain}: {line}"
    conversions.append(line)
  new = _compiled(
    _SOURCE.format(
      conversions="\n  ".join(conversions),
      parameters="".join(f"{x.identifier}, " for x in call.parameters),
      is_fast=is_fast,
      pack=f"{key}.output._make" if call.output else "",
      op=name,
      arguments=", ".join(
        x.identifier if "arg" in x.kind else f"{x.name!r}, {x.identifier}"
        for x in call.parameters
      ),
      call=key,
    ),
    **constants,
  )
  given = [x.name for x in call.parameters if x.has_default]
  defaults = (*(call.defaults[attr] for attr in given), None)
  python_name = signatures.function_name(call.op_def.name)
  code = new.__code__.replace(co_name=python_name)
  if function is None:
    function = new
    if not _DISPATCH_LACKS:
      dispatch.add_fallback_dispatch_list(function)
    if not lacks(tf_export, "tf_export"):  # Keras 2 saves it by this name.
      tf_export.tf_export(python_name)(function)
  is_alike = function.__code__.co_varnames == code.co_varnames
  call.function, last = function, getattr(function, "Output", None)
  if last and call.output and last._fields == call.output._fields:
    call.output = last  # Otherwise earlier results could not be pickled.
  call.dispatcher = getattr(function, _DISPATCHER, None)
  function.__code__, function.__defaults__ = code, defaults
  function.__name__, function.Output = python_name, call.output
  function._opkit_call = call
  text = signatures.documentation(call.op_def.name, op)
  function.__doc__ = f"{text}\n\n{call.declaration()}".strip()
  if _DISPATCH_LACKS:
    call.dispatcher = vars(function)[_DISPATCHER] = _NoDispatcher()
  elif not (call.dispatcher and is_alike):
    vars(function).pop(_DISPATCHER, None)
    dispatch.add_type_based_api_dispatcher(function)
    call.dispatcher = getattr(function, _DISPATCHER)
  return function


def _raw(function: Any) -> Any:
  def raw(**keywords: Any) -> Any:
    return function(**keywords)

  vars(raw).update(__wrapped__=function, autograph_info__=None)
  kept = vars(function).setdefault("_raw", raw)  # A reload keeps it too.
  kept.__doc__ = function.__doc__
  return kept


def export(ops: types.ModuleType, namespace: dict[str, Any]) -> None:
  """Puts the functions of a module of ops into another module's globals."""
  # A tf-opkit that is older than the wheel gives TensorFlow's own module.
  names = vars(ops).get("__all__") or [
    name
    for name, value in sorted(vars(ops).items())
    if getattr(value, "__module__", None) == ops.__name__ and name[0] != "_"
  ]
  functions = {name: getattr(ops, name) for name in names}
  for name, function in functions.items():
    signatures.publish(function, namespace["__name__"], name)
  namespace.update(functions, __all__=names)


def module_of(
  op_list: bytes,
  name: str,
  renamed: Mapping[str, str] | None = None,
  functions: dict[str, Any] | None = None,
  around: Around | None = None,
) -> types.ModuleType:
  """Returns a module with two functions for each op, and enters it in sys.modules.

  Args:
    op_list: A serialized OpList.
    name: The module's name.
    renamed: TensorFlow's name for each op, if not its own.
    functions: By op, the functions to update in place. New ones are added to it.
    around: Gives the context for an eager call of an op that `may_be_constant`.
  """
  defs, members = signatures.ops_in(op_list), dict[str, Any]()
  functions = {} if functions is None else functions
  # A build refuses such names, but the other ops of an older library must still run.
  problems = {
    key: disable(None, functools.partial(NameError, f"{text}. Rename one."))
    for key, text in signatures.ambiguities(defs).items()
  }
  for op, op_def in defs.items():
    names = signatures.function_name(op), signatures.raw_name(op)
    if not problems.keys() >= set(names):
      known_as = (renamed or {}).get(op, op)
      functions[op] = _define(op_def, known_as, functions.get(op), around)
      members |= {names[0]: functions[op], names[1]: _raw(functions[op])}
  members |= problems
  sys.modules[name] = module = types.ModuleType(name)
  vars(module).update(members, __all__=sorted(members))
  for python_name, function in members.items():
    signatures.publish(function, name, python_name)
  return module


def load_unchecked(path: str, name: str) -> types.ModuleType:
  """Does as `tf.load_op_library`, with our functions in place of its own."""
  api = private("client.pywrap_tf_session")
  if lacks(api, "TF_LoadLibrary TF_GetOpList TF_DeleteLibraryHandle"):
    return tf.load_op_library(path)  # type: ignore[no-any-return]
  op_list = api.TF_GetOpList(library := api.TF_LoadLibrary(path))
  api.TF_DeleteLibraryHandle(library)
  return module_of(op_list, name)
