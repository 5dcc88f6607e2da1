"""The machine code of the few functions in `jit` that reach outside a kernel, written with Numba's LLVM builder."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numba.extending
import numpy as np
from numba.core import cgutils, types

from offramp.model.hooks import Hook, flat_fields

ir: Any = cgutils.ir  # type: ignore[attr-defined]

_CACHE_LINE_BYTES = 64
_DOUBLE = ir.DoubleType()
_NUMBER = ir.IntType(64)


def register(function: Callable[..., Any], result: Any, emit: Callable[..., Any]) -> None:
    """Have calls of that function, which has that type of result, compiled to what `emit` builds."""

    def typer(*_: object) -> Any:
        return result

    typer.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
    numba.extending.type_callable(function)(lambda _: typer)
    numba.extending.lower_builtin(function, types.VarArg(types.Any))(emit)


def heed_signals(context: Any, builder: Any, _signature: object, _arguments: object) -> Any:
    check = cgutils.get_or_insert_function(builder.module, ir.FunctionType(ir.IntType(32), []), "PyErr_CheckSignals")
    with builder.if_then(cgutils.is_not_null(builder, builder.call(check, [])), likely=False):
        context.call_conv.return_exc(builder)
    return context.get_dummy_value()


def call_back(context: Any, builder: Any, _signature: object, arguments: Any) -> Any:
    python = context.get_python_api(builder)
    answer = python.call_function_objargs(builder.inttoptr(arguments[0], python.pyobj), ())
    with builder.if_then(cgutils.is_null(builder, answer), likely=False):
        context.call_conv.return_exc(builder)
    python.decref(answer)
    return context.get_dummy_value()


def call_on_demand(
    address_of: Callable[..., int], function: Any, context: Any, builder: Any, signature: Any, arguments: Any
) -> Any:
    """Call a function by its address, which Python is asked for at the first call."""
    kinds = tuple(map(types.unliteral, signature.args))
    arguments = [context.cast(builder, *one) for one in zip(arguments, signature.args, kinds, strict=True)]
    address = cgutils.add_global_variable(builder.module, cgutils.voidptr_t, f"offramp_address_of_{function.__name__}")
    address.linkage = "internal"
    address.initializer = cgutils.voidptr_t(None)
    with builder.if_then(cgutils.is_null(builder, builder.load(address)), likely=False):
        python = context.get_python_api(builder)
        asking = functools.partial(address_of, function, signature.return_type(*kinds))
        question = python.unserialize(python.serialize_object(asking))
        with builder.if_then(cgutils.is_null(builder, question), likely=False):
            context.call_conv.return_exc(builder)
        answer = python.call_function_objargs(question, ())
        python.decref(question)
        with builder.if_then(cgutils.is_null(builder, answer), likely=False):
            context.call_conv.return_exc(builder)
        builder.store(python.long_as_voidptr(answer), address)
        python.decref(answer)
    prototype = context.call_conv.get_function_type(signature.return_type, kinds)
    callee = builder.bitcast(builder.load(address), prototype.as_pointer())
    status, result = context.call_conv.call_function(builder, callee, signature.return_type, kinds, arguments)
    with builder.if_then(status.is_error, likely=False):
        context.call_conv.return_status_propagate(builder, status)
    return result


def _as_doubles(context: Any, builder: Any, value: Any, kind: Any) -> list[Any]:
    """Return a value's fields laid flat as doubles. An array becomes its address."""
    if isinstance(kind, types.BaseTuple):
        parts = zip(cgutils.unpack_tuple(builder, value), kind.types, strict=True)  # type: ignore[attr-defined]
        return [double for part in parts for double in _as_doubles(context, builder, *part)]
    if isinstance(kind, types.Array):
        value = builder.ptrtoint(context.make_array(kind)(context, builder, value).data, ir.IntType(64))
        kind = types.int64
    return [context.cast(builder, value, kind, types.float64)]


def ask_rule(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Build the call of a hook: its machine code first, and Python if that is missing or returns NaN."""
    address, facts, default = arguments
    _, facts_type, default_type = signature.args
    default = context.cast(builder, default, default_type, types.float64)
    answer = cgutils.alloca_once_value(builder, default)
    with builder.if_then(cgutils.is_not_null(builder, address), likely=False):
        doubles = [*_as_doubles(context, builder, facts, facts_type), default]
        slots = cgutils.alloca_once(builder, _DOUBLE, size=len(doubles))
        for at, double in enumerate(doubles):
            builder.store(double, cgutils.gep(builder, slots, at))
        builder.store(_DOUBLE(math.nan), answer)
        machine_code = _hooks_field(builder, address, Hook.machine_code)
        with builder.if_then(cgutils.is_not_null(builder, machine_code), likely=True):
            prototype = ir.FunctionType(_DOUBLE, [slots.type])
            builder.store(builder.call(builder.bitcast(machine_code, prototype.as_pointer()), [slots]), answer)
        with builder.if_then(_is_nan(builder, answer)):
            default_kind = bool if default_type == types.boolean else float
            asking = _asking_python(context, builder.module, facts_type.instance_class, default_kind)
            builder.store(builder.call(asking, [address, slots]), answer)
            with builder.if_then(_is_nan(builder, answer), likely=False):
                context.call_conv.return_exc(builder)
    return builder.load(answer)


def _is_nan(builder: Any, pointer: Any) -> Any:
    value = builder.load(pointer)
    return builder.fcmp_unordered("uno", value, value)


def _hooks_field(builder: Any, address: Any, field: Any) -> Any:
    at = builder.add(address, address.type(field.offset))
    return builder.load(builder.inttoptr(at, cgutils.voidptr_t.as_pointer()))


def _asking_python(context: Any, module: Any, record: Any, default_kind: type) -> Any:
    """Return the function that calls a hook's `ask` with these doubles. It returns NaN if that has raised.

    Each call makes a new argument, which the user may keep. A callback of ctypes would take three times as long, and
    swallow Ctrl-C.
    """
    name = f"offramp_ask_{record.__name__}_{default_kind.__name__}"
    function = cgutils.get_or_insert_function(module, ir.FunctionType(_DOUBLE, [_NUMBER, _DOUBLE.as_pointer()]), name)
    if not function.is_declaration:
        return function
    function.linkage = "linkonce_odr"
    function.attributes.add("noinline")
    builder = ir.IRBuilder(function.append_basic_block())
    python = context.get_python_api(builder)
    address, slots = function.args

    def made(pointer: Any) -> Any:
        with builder.if_then(cgutils.is_null(builder, pointer), likely=False):
            builder.ret(_DOUBLE(math.nan))
        return pointer

    def new_tuple(field: Any, size: Any) -> Any:
        prototype = ir.FunctionType(python.pyobj, [python.pyobj, _NUMBER])
        allocate = cgutils.get_or_insert_function(module, prototype, "PyType_GenericAlloc")
        return made(builder.call(allocate, [_hooks_field(builder, address, field), size]))

    def set_item(items: Any, at: Any, item: Any) -> None:
        first = cgutils.pointer_add(builder, items, tuple.__basicsize__, python.pyobj.as_pointer())
        builder.store(item, builder.gep(first, [at]))

    def boxed(kind: type, double: Any) -> Any:
        if kind is float:
            return made(python.float_from_double(double))
        whole = builder.fptosi(double, _NUMBER)
        if kind is np.ndarray:
            row = builder.inttoptr(whole, slots.type)
            count = _hooks_field(builder, address, Hook.attribute_count)
            count = builder.ptrtoint(count, _NUMBER)
            attributes = new_tuple(Hook.attributes, count)
            with cgutils.for_range(builder, count) as loop:
                set_item(attributes, loop.index, boxed(float, builder.load(builder.gep(row, [loop.index]))))
            return attributes
        return made(python.bool_from_long(whole) if kind is bool else python.long_from_ssize_t(whole))

    kinds = [*flat_fields(record).values(), default_kind]
    argument = new_tuple(Hook.argument, _NUMBER(len(kinds)))
    for at, kind in enumerate(kinds):
        set_item(argument, _NUMBER(at), boxed(kind, builder.load(cgutils.gep(builder, slots, at))))
    prototype = ir.FunctionType(python.pyobj, [python.pyobj, python.pyobj])
    call = cgutils.get_or_insert_function(module, prototype, "PyObject_CallOneArg")
    answer = builder.call(call, [_hooks_field(builder, address, Hook.ask), argument])
    python.decref(argument)
    double = python.float_as_double(made(answer))
    python.decref(answer)
    builder.ret(double)
    return function


def prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    number = ir.IntType(64)
    table = context.make_array(signature.args[0])(context, builder, arguments[0])
    first = context.cast(builder, arguments[1], signature.args[1], types.int64)
    count = context.cast(builder, arguments[2], signature.args[2], types.int64)
    start = builder.add(builder.ptrtoint(table.data, number), builder.mul(first, table.itemsize))
    end = builder.add(start, builder.mul(count, table.itemsize))
    first_line = builder.and_(start, number(-_CACHE_LINE_BYTES))
    flags = [ir.IntType(32)(flag) for flag in (0, 3, 1)]  # A read, into every level of the cache, of data.
    prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *(flag.type for flag in flags)])
    hint = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=prototype)
    with cgutils.for_range_slice(builder, first_line, end, number(_CACHE_LINE_BYTES)) as (address, _):
        builder.call(hint, [builder.inttoptr(address, cgutils.voidptr_t), *flags])
    return context.get_dummy_value()
