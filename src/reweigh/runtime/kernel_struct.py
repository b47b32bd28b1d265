"""Frozen dataclasses of arrays that kernels receive as one pointer.

A named tuple would be unpacked at every call and copied into every callee; a jitclass cannot
be cached. A bundle keeps a table of its fields' addresses and shapes, which kernels read.
"""

import ctypes
import struct
import zlib
from array import array
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    models,
    register_model,
    unbox,
)

_WORD = ir.IntType(64)
# In NumPy's C interface an array's data pointer follows the object's header. Reading it there is
# several times quicker than `array.ctypes.data`.
_data_pointer, _HEADER = ctypes.c_ssize_t.from_address, object.__basicsize__


def strided() -> Any:
    """Declare an array field that need not be C-contiguous."""
    return field(metadata={"layout": "A"})


@dataclass(frozen=True, eq=False)
class KernelStruct:
    """Base class. Fields are arrays, ints, floats or other bundles."""

    def __post_init__(self) -> None:
        state = vars(self)
        bundle: type = type(self)
        words: list[int] = []
        kinds: list[Any] = []  # quick to hash, as Numba's types are not
        for name, declared in _declarations(bundle):
            value = state[name]
            if isinstance(value, np.ndarray):
                assert declared == "A" or value.flags.c_contiguous, name
                words += _data_pointer(id(value) + _HEADER).value, *value.shape, *value.strides
                kinds.append((value.dtype, value.ndim))
            elif isinstance(value, KernelStruct):
                words.append(vars(value)["_address"])
                kinds.append(vars(value)["_numba_type_"])
            elif declared is float:
                words += struct.unpack("q", struct.pack("d", value))
                kinds.append(float)
            else:
                words.append(int(value))
                kinds.append(int)
        table = state["_table"] = array("q", words)
        state["_address"] = table.buffer_info()[0]
        state["_numba_type_"] = _bundle_type(bundle, *kinds)

    def __reduce__(self) -> tuple[Any, ...]:
        # Addresses mean nothing in a copy, so the table is built anew.
        return type(self), tuple(getattr(self, member.name) for member in fields(self))


class _BundleType(types.Type):
    def __init__(self, name: str, members: tuple[tuple[str, int, Any], ...]) -> None:
        self.members = {member: (position, kind) for member, position, kind in members}
        super().__init__(f"{name}{zlib.crc32(str(members).encode()):08x}")


@cache
def _declarations(bundle: type) -> list[tuple[str, Any]]:
    """Give each field's name, and its layout if it has one or else its annotation."""
    return [(member.name, member.metadata.get("layout", member.type)) for member in fields(bundle)]


@cache
def _bundle_type(bundle: type, *kinds: Any) -> _BundleType:
    members, position = [], 0
    for (name, declared), kind in zip(_declarations(bundle), kinds, strict=True):
        if isinstance(kind, tuple):
            kind = types.Array(from_dtype(kind[0]), kind[1], "A" if declared == "A" else "C")
        members.append((name, position, {int: types.int64, float: types.float64}.get(kind, kind)))
        position += 1 + 2 * getattr(kind, "ndim", 0)
    return _BundleType(bundle.__name__, tuple(members))


@register_model(_BundleType)
class _BundleModel(models.PrimitiveModel):
    def __init__(self, manager: Any, bundle: Any) -> None:
        super().__init__(manager, bundle, _WORD)


@unbox(_BundleType)
def _unbox(bundle: Any, instance: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(instance, "_address")
    native = c.pyapi.long_as_longlong(address)
    c.pyapi.decref(address)
    return NativeValue(native)


@infer_getattr
class _Fields(AttributeTemplate):
    key = _BundleType

    def generic_resolve(self, bundle: Any, name: str) -> Any:
        return bundle.members[name][1] if name in bundle.members else None


@lower_getattr_generic(_BundleType)
def _read_field(context: Any, builder: Any, bundle: Any, address: Any, name: str) -> Any:
    position, kind = bundle.members[name]
    table = builder.inttoptr(address, _WORD.as_pointer())

    def read(offset: int) -> Any:
        word = builder.load(builder.gep(table, [_WORD(position + offset)]))
        word.set_metadata("invariant.load", builder.module.add_metadata([]))
        return word

    if not isinstance(kind, types.Array):
        return builder.bitcast(read(0), context.get_value_type(kind))
    made = context.make_array(kind)(context, builder)
    item = context.get_data_type(kind.dtype)
    context.populate_array(
        made,
        data=builder.inttoptr(read(0), item.as_pointer()),
        shape=[read(1 + axis) for axis in range(kind.ndim)],
        strides=[read(1 + kind.ndim + axis) for axis in range(kind.ndim)],
        itemsize=context.get_abi_sizeof(item),
        meminfo=None,
    )
    return made._getvalue()
