"""Calls to a function that is compiled only when one of them is first reached.

The caller keeps the function's address, which starts as 0. While it is, the caller takes the GIL
and asks Python for it. So a first fit compiles only the code that it runs.
"""

from functools import cache, partial
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

from reweigh.runtime import plain
from reweigh.runtime.compiler.cache import KernelCache
from reweigh.runtime.compiler.linking import LinkedLibrary
from reweigh.runtime.compiler.pipeline import STAND_INS
from reweigh.runtime.interrupts import ctrl_c_put_off

_callees: dict[str, tuple[Any, KernelCache]] = {}


def make_lazy(function: Any, returned: Any) -> None:
    """Have a callee compiled when a call of it is first reached."""
    callee, files = STAND_INS[function], KernelCache(function)
    _callees[files.name] = callee, files  # by that name, compiled code in any process asks for it

    @intrinsic
    def call(_: Any, *given: Any) -> Any:
        generate = partial(_write_call, files.name, returned(*callee.argument_types(given)))
        return returned(types.StarArgTuple.from_types(given)), generate

    STAND_INS[function] = call


def _write_call(name: str, wanted: Any, context: Any, builder: Any, given: Any, values: Any) -> Any:
    values, kinds = cgutils.unpack_tuple(builder, values[0]), given.args[0]
    arguments = list(map(partial(context.cast, builder), values, kinds, wanted.args))
    address = cgutils.add_global_variable(builder.module, cgutils.intp_t, "callee_address")
    address.linkage, address.initializer = "internal", cgutils.intp_t(0)
    is_unknown = cgutils.is_null(builder, builder.load_atomic(address, "acquire", 8))
    with cgutils.if_unlikely(builder, is_unknown):
        found = _ask_python(context, builder, _AddressRequest(name, wanted))
        builder.store_atomic(found, address, "release", 8)
    convention, kind = context.call_conv, (wanted.return_type, wanted.args)
    pointer = convention.get_function_type(*kind).as_pointer()
    function = builder.inttoptr(builder.load_atomic(address, "acquire", 8), pointer)
    status, result = convention.call_function(builder, function, *kind, arguments)
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)
    return result


class _AddressRequest(NamedTuple):
    """A call to `_address`, in a form that can be cached with the caller's machine code.

    Unpickling it makes the call and gives the result.
    """

    name: str
    signature: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return _address, tuple(self)


def _ask_python(context: Any, builder: Any, request: _AddressRequest) -> Any:
    """Write a call to `_address`. Ctrl-C is put off, as other threads may count on this kernel."""
    python = context.get_python_api(builder)
    interrupted = cgutils.alloca_once_value(builder, cgutils.false_bit)
    gil, attempt = python.gil_ensure(), builder.append_basic_block()
    builder.branch(attempt)
    builder.position_at_end(attempt)
    answer = python.unserialize(python.serialize_object(request))
    with builder.if_then(cgutils.is_null(builder, answer)):
        ctrl_c = python.get_c_object("PyExc_KeyboardInterrupt")
        with builder.if_then(builder.icmp_unsigned("==", python.err_occurred(), ctrl_c)):
            python.err_clear()
            builder.store(cgutils.true_bit, interrupted)
            builder.branch(attempt)
        python.gil_release(gil)
        context.call_conv.return_exc(builder)
    with builder.if_then(builder.load(interrupted)):
        kind = ir.FunctionType(ir.VoidType(), [])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "PyErr_SetInterrupt"), [])
    address = python.long_as_voidptr(answer)
    python.decref(answer)
    python.gil_release(gil)
    return builder.ptrtoint(address, cgutils.intp_t)


@global_compiler_lock
@ctrl_c_put_off()
@cache
def _address(name: str, signature: Any) -> int:
    """Say where a callee's machine code is."""
    callee, files = _callees[name]
    try:
        return _load_or_compile(callee, files, signature)
    except Exception as error:
        plain.compiler_failed(error)
    stock = callee.compile_with_stock(signature, no_cpython_wrapper=True)
    return stock.library.get_pointer_to_function(stock.fndesc.mangled_name)


def _load_or_compile(callee: Any, files: KernelCache, signature: Any) -> int:
    context = callee.targetctx
    if stored := files.read(signature, context):
        symbol, library = stored[0], context.codegen().unserialize_library(stored[1])
    else:
        callee.compile(signature)
        compiled = callee.overloads[signature.args]
        symbol = compiled.fndesc.mangled_name
        library = LinkedLibrary.of(compiled.library, context.codegen())
        files.write(signature, context, (symbol, library.serialize_using_object_code()))
    return library.get_pointer_to_function(symbol)
