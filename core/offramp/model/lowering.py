"""The machine code of the few functions in `jit` that reach outside a kernel, written with Numba's LLVM builder."""

import inspect
from collections.abc import Callable
from typing import Any

import numba.extending
from numba.core import cgutils, types

ir: Any = cgutils.ir  # type: ignore[attr-defined]

_CACHE_LINE_BYTES = 64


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


def _as_doubles(context: Any, builder: Any, value: Any, kind: Any) -> list[Any]:
    if isinstance(kind, types.BaseTuple):
        parts = zip(cgutils.unpack_tuple(builder, value), kind.types, strict=True)  # type: ignore[attr-defined]
        return [double for part in parts for double in _as_doubles(context, builder, *part)]
    if isinstance(kind, types.Array):
        value = builder.ptrtoint(context.make_array(kind)(context, builder, value).data, ir.IntType(64))
        kind = types.int64
    return [context.cast(builder, value, kind, types.float64)]


def ask_rule(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    address, facts, default = arguments
    doubles = _as_doubles(context, builder, facts, signature.args[1])
    doubles += _as_doubles(context, builder, default, signature.args[2])
    answer = cgutils.alloca_once_value(builder, doubles[-1])
    with builder.if_then(cgutils.is_not_null(builder, address), likely=False):
        prototype = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * len(doubles))
        builder.store(builder.call(builder.inttoptr(address, prototype.as_pointer()), doubles), answer)
    return builder.load(answer)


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
