"""Sharing loops among threads without leaving compiled code, much as OpenMP does.

A pass over the rows can take less time than waking a thread does. So while the *leader* runs a
kernel, *workers* spin and wait for it to post a *job*: some numbered *tasks* of one `shared`
function. Each thread is dealt a run of the tasks, and then takes what the others have not begun,
so a worker that is absent or asleep delays nothing.

A thread that fails never finishes its task. So a worker that fails sets a signal, at which the
leader stops waiting; if the leader fails, it clears _LEADING, and the workers leave.
"""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from reweigh.runtime import threads
from reweigh.runtime.intrinsics import (
    atomic_add,
    atomic_load,
    atomic_swap,
    check_for_ctrl_c,
    clock,
    instruction,
    yield_core,
)
from reweigh.runtime.jit import Array, bound, inline, inner, kernel, lazy, relaxed
from reweigh.runtime.kernel_struct import KernelStruct

R = TypeVar("R")

# Blocks of rows do not depend on the number of threads, so neither do sums taken block by block.
ROW_BLOCK = 2048
CACHE_LINE = 16  # words; processors fetch lines in pairs

# Places in `Crew.signals`. Those that different threads write are a cache line apart.
_POSTED, _UNFINISHED, _LEADING, _FUNCTION = range(0, 4 * CACHE_LINE, CACHE_LINE)
_FAILED, _ARGUMENTS = _UNFINISHED + 1, _FUNCTION + 1
_DEALT = 16 * CACHE_LINE  # for each thread: the end of its run << 32 | its next task

_SPINS_BEFORE_YIELDING = 4000
# Seconds. A count of yields would not do: on a busy machine, each lasts thousands of times as long.
_IDLE_BEFORE_LEAVING = 0.01  # outlasts the Python between two rounds
_WAIT_BETWEEN_CHECKS = 0.01  # for Ctrl-C, which needs the GIL
_TASK = types.none, (types.intp, types.int64, types.int64)  # the arguments' address, task, thread

_ROWS_PER_SUM = 4  # or adding up the blocks would take as long as the pass
_callee: Any = None  # stands for the function that `row_pass` binds


class _WorkerFailed(Exception):
    """Takes the leader out of compiled code, so that it can raise a worker's own error."""


class Crew(KernelStruct):
    """A leader, which is thread 0, and its workers. After an error it cannot be used again."""

    size: int
    signals: Array

    @classmethod
    def of(cls, n_threads: int) -> "Crew":
        """Make a crew. Its workers start when they are needed."""
        return cls(n_threads, np.zeros(_DEALT + n_threads * CACHE_LINE, np.int64))

    def run(self, function: Callable[..., R], *arguments: Any) -> R:
        """Call a kernel, with the workers standing by for the jobs that it posts."""
        if self.size == 1:
            return function(*arguments)
        workers, signals = self._workers, self.signals
        workers.in_use.append(arguments)  # after an error, a worker may still be writing to them
        try:
            signals[_LEADING] = 1
            workers.start(self)
            result = function(*arguments)
        except _WorkerFailed:
            raise workers.errors[0] from None
        finally:
            signals[_LEADING] = 0  # or the workers would wait for ever
        workers.in_use.pop()
        return result

    @cached_property
    def _workers(self) -> "_Workers":
        return _Workers()


class _Workers:
    def __init__(self) -> None:
        self.in_use: list[Any] = []
        self.errors: list[BaseException] = []
        self._running: dict[int, Future[None]] = {}

    def start(self, crew: Crew) -> None:
        """Start those that are not running: a worker leaves when it has long had no job."""
        for thread in range(1, crew.size):
            if thread not in self._running or self._running[thread].done():
                self._running[thread] = threads.executor().submit(self._work, crew, thread)

    def _work(self, crew: Crew, thread: int) -> None:
        try:
            _worker_loop(crew, thread)
        except BaseException as error:
            self.errors.append(error)
            crew.signals[_FAILED] = 1


def shared(callee: Callable[..., None]) -> Callable[..., None]:
    """Turn `callee(task, thread, *arguments)` into `job(crew, n_tasks, *arguments)`, for kernels.

    The job returns when all its tasks are done. They run in any order, and post no jobs. Put this
    above `inner` or its like.
    """

    @intrinsic
    def job(typing: Any, crew: Any, n_tasks: Any, *given: Any) -> Any:
        packed = types.StarArgTuple.from_types([types.unliteral(kind) for kind in given])
        call_task = _caller(typing, callee, (types.int64, types.int64, *packed))
        call_run = _caller(typing, _run, (crew, types.int64))

        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            read = context.get_getattr(crew, "signals")
            signals = read(context, builder, crew, values[0], "signals")
            words = context.make_array(crew.layout["signals"][1])(context, builder, signals).data
            function = _outline(context, builder.module, packed, call_task)
            _write_job(context, builder, words, function, packed, values[2])
            return call_run(context, builder, values[:2])

        return types.none(crew, types.int64, packed), generate

    return job


def _caller(typing: Any, callee: Any, given: tuple[Any, ...]) -> Callable[..., Any]:
    """Compile a callee for some types, and give a function that writes a call to it."""
    kind = typing.resolve_value_type(callee)
    signature = typing.resolve_function_type(kind, given, {})

    def call(context: Any, builder: Any, values: Sequence[Any]) -> Any:
        triples = zip(values, given, signature.args, strict=True)
        converted = [context.cast(builder, *triple) for triple in triples]
        return context.get_function(kind, signature)(builder, converted)

    return call


def _outline(context: Any, module: Any, packed: Any, call_task: Callable[..., Any]) -> Any:
    """Write a function of the type _TASK, which reads a job's arguments and does one task."""
    convention = context.call_conv
    function = ir.Function(
        module, convention.get_function_type(*_TASK), module.get_unique_name("task")
    )
    function.linkage = "internal"
    builder = ir.IRBuilder(function.append_basic_block())
    address, *numbers = convention.get_arguments(function)
    arguments = builder.load(builder.inttoptr(address, context.get_value_type(packed).as_pointer()))
    call_task(context, builder, [*numbers, *cgutils.unpack_tuple(builder, arguments)])
    convention.return_native_none(builder)
    return function


def _write_job(
    context: Any, builder: Any, words: Any, function: Any, packed: Any, arguments: Any
) -> None:
    """Write a job into the signals. Unlike the leader's stack, they outlast Ctrl-C."""
    if context.get_abi_sizeof(arguments.type) > 8 * (_DEALT - _ARGUMENTS):
        raise TypeError("A shared function has too many arguments. Put some in a KernelStruct.")
    arguments = _unowned(context, builder, packed, arguments)
    for place, value in ((_FUNCTION, function), (_ARGUMENTS, arguments)):
        word = builder.gep(words, [cgutils.intp_t(place)])
        builder.store(value, builder.bitcast(word, value.type.as_pointer()))


def _unowned(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """Take the owner off each array in a value, so that stock Numba counts no references to it."""
    if isinstance(kind, types.Array):
        field = context.data_model_manager[kind].get_field_position("meminfo")
        return builder.insert_value(value, value.type.elements[field](None), field)
    for at, item in enumerate(kind if isinstance(kind, types.BaseTuple) else ()):
        part = _unowned(context, builder, item, builder.extract_value(value, at))
        value = builder.insert_value(value, part, at)
    return value


@instruction(lambda _, signals, task, thread: types.void(signals, types.int64, types.int64))
def _do_task(context: Any, builder: Any, signature: Any, values: Any) -> None:
    """Do one task of the job that is in the signals."""
    words = context.make_array(signature.args[0])(context, builder, values[0]).data
    convention, word = context.call_conv, cgutils.intp_t
    address = builder.load(builder.gep(words, [word(_FUNCTION)]))
    function = builder.inttoptr(address, convention.get_function_type(*_TASK).as_pointer())
    arguments = builder.ptrtoint(builder.gep(words, [word(_ARGUMENTS)]), word)
    status, _ = convention.call_function(builder, function, *_TASK, [arguments, *values[1:]])
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)


@inner
def _run(crew: Crew, n_tasks: int) -> None:
    if crew.size > 1 and n_tasks > 1:
        _post(crew, n_tasks)
        return
    for task in range(n_tasks):
        _do_task(crew.signals, task, 0)


@lazy
@inner
def _post(crew: Crew, n_tasks: int) -> None:
    """Offer a job to the workers, take part in it, and wait until it is done."""
    signals = crew.signals
    signals[_UNFINISHED] = n_tasks
    for thread in range(crew.size):
        start, stop = thread * n_tasks // crew.size, (thread + 1) * n_tasks // crew.size
        atomic_swap(signals, _DEALT + thread * CACHE_LINE, stop << 32 | start)
    atomic_add(signals, _POSTED, 1)
    _take_tasks(crew, 0)
    spins, since = 0, 0.0
    while atomic_load(signals, _UNFINISHED):
        if atomic_load(signals, _FAILED):
            raise _WorkerFailed
        spins = _wait(spins)
        if spins == _SPINS_BEFORE_YIELDING:
            since = clock()
        elif spins > _SPINS_BEFORE_YIELDING and abs(clock() - since) > _WAIT_BETWEEN_CHECKS:
            check_for_ctrl_c()
            since = clock()


@kernel
def _worker_loop(crew: Crew, thread: int) -> None:
    """Take part in each job that is posted, until the leader has been away for a while."""
    seen, spins, since = 0, 0, 0.0
    while spins <= _SPINS_BEFORE_YIELDING or abs(clock() - since) < _IDLE_BEFORE_LEAVING:
        job = atomic_load(crew.signals, _POSTED)
        if job > seen:
            _take_tasks(crew, thread)
            seen, spins = job, 0
        spins = _wait(spins)
        if atomic_load(crew.signals, _LEADING):
            spins = min(spins, _SPINS_BEFORE_YIELDING)
        if spins == _SPINS_BEFORE_YIELDING:
            since = clock()


@inner
def _take_tasks(crew: Crew, thread: int) -> None:
    """Begin with the thread's own run, whose data is likely to be in its cache.

    A job cannot end while a task of it is held, so whatever job is in the signals is the task's.
    """
    signals, n_done = crew.signals, 0
    for offset in range(crew.size):
        place = _DEALT + (thread + offset) % crew.size * CACHE_LINE
        while _has_tasks(atomic_load(signals, place)):
            run = atomic_add(signals, place, 1)
            if _has_tasks(run):
                _do_task(signals, run & 0xFFFFFFFF, thread)
                n_done += 1
    if n_done:
        atomic_add(signals, _UNFINISHED, -n_done)


@inline
def _has_tasks(run: int) -> bool:
    return run & 0xFFFFFFFF < run >> 32


@inline
def _wait(spins: int) -> int:
    if spins >= _SPINS_BEFORE_YIELDING:
        yield_core()
    return spins + 1


@inline
def count_row_blocks(n_rows: int) -> int:
    """Say how many blocks it takes to hold some rows."""
    return (n_rows + ROW_BLOCK - 1) // ROW_BLOCK


@inline
def block_of(task: int, n_rows: int) -> slice:
    """Give the rows of a block."""
    return slice(task * ROW_BLOCK, min((task + 1) * ROW_BLOCK, n_rows))


def row_pass(task: Callable[..., None]) -> Any:
    """Turn `task(start, stop, sums, *arguments)` into `run(crew, *arguments, shape=(0,))`.

    The first of the arguments has an item for each row, and a task does one block of the rows.
    Each block's `sums` start as zeros of that shape, and `run` returns them all. Blocks do not
    depend on the number of threads, so neither do sums. Tasks must never meet NaN.

    `run.in_kernel(crew, sums, arguments)` is the same pass for kernels, which bring their `sums`.
    """
    name = f"{task.__module__}.{task.__name__}"
    job = shared(inline(bound(_one_block, relaxed(task), name)))
    compiled = kernel(bound(_all_blocks, job, name))

    def run(crew: Crew, *arguments: Any, shape: tuple[int, ...] = (0,)) -> Array:
        sums = block_sums(len(arguments[0]), shape)
        crew.run(compiled, crew, sums, arguments)
        return sums

    run.in_kernel = inline(bound(_all_blocks, job, name))  # type: ignore[attr-defined]
    return run


def block_sums(n_rows: int, shape: tuple[int, ...]) -> Array:
    """Make zeros of a shape for each block of a `row_pass`."""
    return np.zeros((1 + n_rows // max(ROW_BLOCK, _ROWS_PER_SUM * math.prod(shape)), *shape))


@inline
def add_blocks(sums: Array, out: Array) -> None:
    """Add up the blocks' sums, in order."""
    for at in range(len(out)):
        out[at] = sums[0, at]
        for block in range(1, len(sums)):
            out[at] += sums[block, at]


def _all_blocks(crew: Crew, sums: Array, arguments: Any) -> None:
    _callee(crew, len(sums), sums, arguments)


def _one_block(block: int, thread: int, sums: Array, arguments: Any) -> None:
    n_rows, n_blocks = len(arguments[0]), len(sums)
    _callee(block * n_rows // n_blocks, (block + 1) * n_rows // n_blocks, sums[block], *arguments)
