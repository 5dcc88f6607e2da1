"""Numba's side of `bundles`.

A bundle is the address of its fields. If compiled code has made it, they lie on the stack. A shelf points to many.
"""

import functools
import inspect
import itertools
import zlib
from typing import Any

from numba import extending
from numba.core import cgutils, types
from numba.core.typing import templates

from offramp.model.bundles import Bundle, BundleClass, Shelf, recast

ir: Any = cgutils.ir  # type: ignore[attr-defined]

_WORD_BYTES = 8
_ADDRESS = ir.ArrayType(ir.IntType(8), _WORD_BYTES).as_pointer()


class BundleType(types.Type):
    """`parts` is the type of a plain tuple of its fields."""

    def __init__(self, instance_class: Any, fields: Any) -> None:
        self.instance_class = instance_class
        self.parts = types.Tuple(fields)
        # Each function's symbol holds its arguments' names, and the tables' own are very long.
        super().__init__(f"{instance_class.__name__}_{zlib.crc32(self.parts.name.encode()):08x}")

    @property
    def key(self) -> Any:
        return self.instance_class, self.parts

    def __hash__(self) -> int:
        return hash(self.name)


@extending.register_model(BundleType)
class _Address(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: BundleType) -> None:
        super().__init__(manager, kind, _ADDRESS)  # type: ignore[no-untyped-call]


class _ShelfType(types.CPointer):
    pass


extending.register_model(_ShelfType)(extending.models.PointerModel)


@functools.cache
def _offsets(context: Any, kind: BundleType) -> list[int]:
    """Return the word at which each field begins, and then the number of words."""
    sizes = (context.get_abi_sizeof(context.get_value_type(part)) for part in kind.parts)
    return list(itertools.accumulate((-(-size // _WORD_BYTES) for size in sizes), initial=0))


def _field_address(context: Any, builder: Any, kind: BundleType, address: Any, at: int) -> Any:
    field = builder.gep(address, [cgutils.intp_t(_offsets(context, kind)[at])], inbounds=True)
    return builder.bitcast(field, context.get_value_type(kind.parts[at]).as_pointer())


def _put_on_stack(context: Any, builder: Any, kind: BundleType, fields: Any) -> Any:
    words = cgutils.alloca_once(builder, ir.ArrayType(cgutils.intp_t, _offsets(context, kind)[-1]))
    address = builder.bitcast(words, _ADDRESS)
    for at, field in enumerate(fields):
        builder.store(field, _field_address(context, builder, kind, address, at))
    # LLVM is told that a field never changes, so it must not see that this is the address which was just written to.
    return builder.asm(ir.FunctionType(address.type, [address.type]), "", "=r,0,~{memory}", [address], side_effect=True)


@extending.typeof_impl.register(Bundle)
def _type_of_bundle(value: Bundle, context: Any) -> BundleType:
    return BundleType(type(value), [extending.typeof_impl(field, context) for field in value])


@extending.typeof_impl.register(Shelf)
def _type_of_shelf(shelf: Shelf[Any], context: Any) -> _ShelfType:
    return _ShelfType(extending.typeof_impl(shelf[0], context))  # type: ignore[no-untyped-call]


@extending.unbox(BundleType)  # type: ignore[untyped-decorator]
@extending.unbox(_ShelfType)  # type: ignore[untyped-decorator]
def _unbox(kind: Any, value: Any, c: Any) -> Any:
    number = c.pyapi.object_getattr_string(value, "address")
    address = cgutils.alloca_once_value(c.builder, cgutils.voidptr_t(None))
    with c.builder.if_then(cgutils.is_not_null(c.builder, number), likely=True):
        c.builder.store(c.pyapi.long_as_voidptr(number), address)
        c.pyapi.decref(number)
    typed = c.builder.bitcast(c.builder.load(address), c.context.get_value_type(kind))
    return extending.NativeValue(typed, cgutils.is_null(c.builder, number))


@extending.infer_getattr
class _Fields(templates.AttributeTemplate):
    key = BundleType

    def generic_resolve(self, kind: BundleType, name: str) -> Any:  # type: ignore[override]
        names = kind.instance_class._fields
        return kind.parts[names.index(name)] if name in names else None


@extending.lower_getattr_generic(BundleType)  # type: ignore[untyped-decorator]
def _read_field(context: Any, builder: Any, kind: BundleType, address: Any, name: str) -> Any:
    field = builder.load(_field_address(context, builder, kind, address, kind.instance_class._fields.index(name)))
    field.set_metadata("invariant.load", builder.module.add_metadata([]))
    return field


@extending.typeof_impl.register(BundleClass)
def _type_of_class(bundle_class: Any, _: object) -> Any:
    return _constructor(bundle_class)


@functools.cache
def _constructor(bundle_class: Any) -> Any:
    """Return the type of a bundle's class: a function that makes one."""
    parameters = inspect.signature(bundle_class)

    class Call(templates.AbstractTemplate):
        key = bundle_class

        def generic(self, arguments: Any, keywords: Any) -> Any:
            fields = list(map(types.unliteral, parameters.bind(*arguments, **keywords).args))
            return templates.signature(BundleType(bundle_class, fields), *fields).replace(pysig=parameters)

    @extending.lower_builtin(bundle_class, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
    def make(context: Any, builder: Any, signature: Any, fields: Any) -> Any:
        return _put_on_stack(context, builder, signature.return_type, fields)

    return types.Function(Call)


@extending.type_callable(recast)
def _type_of_recast(_: object) -> Any:
    return lambda kind, tables: BundleType(kind.typing_key, tables.parts.types)


@extending.lower_builtin(recast, types.Function, BundleType)  # type: ignore[untyped-decorator]
def _recast(_context: object, _builder: object, _signature: object, arguments: Any) -> Any:
    return arguments[1]
