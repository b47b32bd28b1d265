"""Calls to a function that is compiled only when one of them is first reached.

The caller keeps the function's address, which starts as 0. While it is, the caller takes the GIL
and asks Python for it. So a first fit compiles only the code that it runs.
"""

from functools import cache
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock

from reweigh.runtime import plain
from reweigh.runtime.compiler.cache import KernelCache
from reweigh.runtime.compiler.linking import LinkedLibrary

_callees: dict[str, tuple[Any, KernelCache]] = {}


def register(callee: Any) -> str:
    """Give a callee the name by which compiled code, in any process, asks for it."""
    files = KernelCache(callee.py_func)
    _callees[files.name] = callee, files
    return files.name


def call(context: Any, builder: Any, name: str, signature: Any, arguments: list[Any]) -> Any:
    """Write a call to a registered callee."""
    address = cgutils.add_global_variable(builder.module, cgutils.intp_t, "callee_address")
    address.linkage, address.initializer = "internal", cgutils.intp_t(0)
    is_unknown = cgutils.is_null(builder, builder.load_atomic(address, "acquire", 8))
    with cgutils.if_unlikely(builder, is_unknown):
        found = _ask_python(context, builder, _AddressRequest(name, signature))
        builder.store_atomic(found, address, "release", 8)
    convention, types = context.call_conv, (signature.return_type, signature.args)
    pointer = convention.get_function_type(*types).as_pointer()
    function = builder.inttoptr(builder.load_atomic(address, "acquire", 8), pointer)
    status, result = convention.call_function(builder, function, *types, arguments)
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
