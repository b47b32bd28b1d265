"""Calls to a function that is compiled only when one of them is first reached.

The caller keeps the function's address, which starts as 0. While it is, the caller takes the GIL
and asks Python for it. So a kernel holds, and waits for, none of the code that it does not run.
"""

from functools import cache, partial
from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock

from reweigh.engine.compiler.linking import Whole
from reweigh.engine.compiler.storage import Storage

_callees: dict[str, tuple[Any, Storage]] = {}


def register(callee: Any) -> str:
    """Give a callee the name by which compiled code, in any process, asks for it."""
    storage = Storage(callee.py_func)
    _callees[storage.name] = callee, storage
    return storage.name


def call(context: Any, builder: Any, name: str, signature: Any, arguments: list[Any]) -> Any:
    """Write a call to a registered callee."""
    slot = ir.GlobalVariable(builder.module, cgutils.intp_t, builder.module.get_unique_name("slot"))
    slot.linkage, slot.initializer = "internal", cgutils.intp_t(0)
    with cgutils.if_unlikely(
        builder, cgutils.is_null(builder, builder.load_atomic(slot, "acquire", 8))
    ):
        builder.store_atomic(_ask(context, builder, name, signature), slot, "release", 8)
    convention, types = context.call_conv, (signature.return_type, signature.args)
    pointer = convention.get_function_type(*types).as_pointer()
    function = builder.inttoptr(builder.load_atomic(slot, "acquire", 8), pointer)
    status, result = convention.call_function(builder, function, *types, arguments)
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)
    return result


def _ask(context: Any, builder: Any, name: str, signature: Any) -> Any:
    """Write a call to `_address`. An error in it, such as Ctrl-C, ends the kernel."""
    python = context.get_python_api(builder)
    gil = python.gil_ensure()

    def checked(answer: Any) -> Any:
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, answer)):
            python.gil_release(gil)
            context.call_conv.return_exc(builder)
        return answer

    question = checked(
        python.unserialize(python.serialize_object(partial(_address, name, signature)))
    )
    answer = python.call_function_objargs(question, [])
    python.decref(question)
    address = python.long_as_voidptr(checked(answer))
    python.decref(answer)
    python.gil_release(gil)
    return builder.ptrtoint(address, cgutils.intp_t)


@global_compiler_lock
@cache
def _address(name: str, signature: Any) -> int:
    callee, storage = _callees[name]
    context = callee.targetctx
    if stored := storage.read(signature, context):
        symbol, library = stored[0], context.codegen().unserialize_library(stored[1])
    else:
        callee.compile(signature)
        compiled = callee.overloads[signature.args]
        symbol, library = (
            compiled.fndesc.mangled_name,
            Whole.of(compiled.library, context.codegen()),
        )
        storage.write(signature, context, (symbol, library.serialize_using_object_code()))
    return library.get_pointer_to_function(symbol)
