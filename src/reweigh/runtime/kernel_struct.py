"""Frozen dataclasses of arrays that kernels receive as one pointer.

A named tuple would be unpacked at every call and copied into every callee; a jitclass cannot
be cached. A `KernelStruct` keeps a table of its fields' addresses and shapes, which kernels read.
"""

import ctypes
import struct
import zlib
from array import array
from dataclasses import dataclass, field, fields
from functools import cache, reduce
from typing import Any, dataclass_transform

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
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


@dataclass_transform(eq_default=False, frozen_default=True)
@dataclass(frozen=True, eq=False)
class KernelStruct:
    """Base class. Fields are arrays, ints, floats, other structs, or tuples of like structs."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False)(cls)

    def __post_init__(self) -> None:
        state = vars(self)
        cls: type = type(self)
        words: list[int] = []
        kinds: list[Any] = []  # quick to hash, as Numba's types are not
        for name, declared in _declarations(cls):
            value = state[name]
            if isinstance(value, tuple):  # kernels see an array of structs
                addresses = state[f"_{name}"] = array("q", [vars(s)["_address"] for s in value])
                words += *addresses.buffer_info(), addresses.itemsize
                kinds.append(types.Array(vars(value[0])["_numba_type_"], 1, "C"))
            elif isinstance(value, np.ndarray):
                if declared != "A" and not value.flags.c_contiguous:
                    raise ValueError(f"{cls.__name__}.{name} must be C-contiguous.")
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
        state["_numba_type_"] = _struct_type(cls, *kinds)

    def __reduce__(self) -> tuple[Any, ...]:
        # Addresses mean nothing in a copy, so the table is built anew.
        return type(self), tuple(getattr(self, item.name) for item in fields(self))


class _StructType(types.Type):
    def __init__(self, name: str, layout: tuple[tuple[str, int, Any], ...]) -> None:
        self.layout = {name: (position, kind) for name, position, kind in layout}
        super().__init__(f"{name}{zlib.crc32(str(layout).encode()):08x}")


@cache
def _declarations(cls: type) -> list[tuple[str, Any]]:
    """Give each field's name, and "A" if it is `strided` or else its annotation."""
    return [(item.name, item.metadata.get("layout", item.type)) for item in fields(cls)]


@cache
def _struct_type(cls: type, *kinds: Any) -> _StructType:
    layout, position = [], 0
    for (name, declared), kind in zip(_declarations(cls), kinds, strict=True):
        if isinstance(kind, tuple):
            kind = types.Array(from_dtype(kind[0]), kind[1], "A" if declared == "A" else "C")
        layout.append((name, position, {int: types.int64, float: types.float64}.get(kind, kind)))
        position += 1 + 2 * getattr(kind, "ndim", 0)
    return _StructType(cls.__name__, tuple(layout))


@register_model(_StructType)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, owner: Any) -> None:
        super().__init__(manager, owner, _WORD)


@unbox(_StructType)
def _unbox(owner: Any, instance: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(instance, "_address")
    native = c.pyapi.long_as_longlong(address)
    c.pyapi.decref(address)
    return NativeValue(native)


@infer_getattr
class _Fields(AttributeTemplate):
    key = _StructType

    def generic_resolve(self, owner: Any, name: str) -> Any:
        return owner.layout[name][1] if name in owner.layout else None


@lower_getattr_generic(_StructType)
def _read_field(context: Any, builder: Any, owner: Any, address: Any, name: str) -> Any:
    position, kind = owner.layout[name]
    table = builder.inttoptr(address, _WORD.as_pointer())

    def read(offset: int) -> Any:
        word = builder.load(builder.gep(table, [_WORD(position + offset)]))
        word.set_metadata("invariant.load", builder.module.add_metadata([]))
        return word

    if not isinstance(kind, types.Array):
        return builder.bitcast(read(0), context.get_value_type(kind))
    shape = [read(1 + axis) for axis in range(kind.ndim)]
    strides = [read(1 + kind.ndim + axis) for axis in range(kind.ndim)]
    data = builder.inttoptr(read(0), context.get_data_type(kind.dtype).as_pointer())
    return array_of(context, builder, kind, data, shape, strides)


def array_of(context: Any, builder: Any, kind: Any, data: Any, shape: list, strides: list) -> Any:
    """Make an array that nothing owns. Numba would write several times as many instructions."""
    parts = {
        "data": data,
        "shape": cgutils.pack_array(builder, shape),
        "strides": cgutils.pack_array(builder, strides),
        "nitems": reduce(builder.mul, shape),
        "itemsize": _WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype))),
    }
    made = context.get_constant_null(kind)
    for part, value in parts.items():
        made = context.data_model_manager[kind].set(builder, made, value, part)
    return made
