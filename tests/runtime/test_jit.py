"""The choice of compiler, and the cache of compiled code, as new processes meet them."""

import os
import shutil
import subprocess
import sys
import zipfile
from functools import partial
from pathlib import Path

import every_kernel
import pytest
from numpy.testing import assert_equal

import reweigh
from reweigh.runtime import jit
from reweigh.runtime.plain import _logged

pytestmark = pytest.mark.slow

PACKAGE = Path(reweigh.__file__).parent
both_compilers = pytest.mark.parametrize("plain", ["0", "1"], ids=["ours", "plain"])
only_ours = pytest.mark.skipif(not jit._compiler, reason="stock Numba is in use")

# Small kernels, so that each new process is quick. It prints a result, and whether it compiled.
KERNELS = """
import numpy as np
from reweigh.runtime.jit import inner, kernel, lazy

@lazy
@inner
def read(values: np.ndarray, i: int) -> float:
    return values[i]

@kernel
def twice(values, i):
    return 2 * read(values, i)
"""
SCRIPT = """
import sys, numpy as np, small
from reweigh.runtime.jit import on_compile
compiled = []
with on_compile(lambda: compiled.append(1)):
    try:
        print(small.twice(np.arange(9, dtype=sys.argv[1])[:3], 4), bool(compiled))
    except IndexError:
        print("checked")
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "small.py").write_text(KERNELS)

    def start(argument="f8", script=SCRIPT, **settings):
        usual = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "NUMBA_BOUNDSCHECK": "0"}
        command = [sys.executable, "-B", "-c", script, argument]
        environment = os.environ | usual | settings
        return subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE)

    return start


def said(process):
    output, _ = process.communicate(timeout=120)
    assert process.returncode == 0
    return output.decode().strip()


@only_ours
def test_processes_that_compile_at_once_keep_their_code_apart(start):
    for compiles in (True, False):
        processes = [start(dtype) for dtype in ("f8", "i2")]
        assert [said(process) for process in processes] == [f"8.0 {compiles}"] * 2


@only_ours
def test_code_is_compiled_afresh_when_it_must_be(start, tmp_path):
    assert said(start()) == "8.0 True"
    assert said(start(NUMBA_BOUNDSCHECK="1")) == "checked"
    assert said(start()) == "8.0 False"
    for damage in (lambda old: old[:1024] + bytes(512) + old[1536:], lambda old: old[:100]):
        for file in (tmp_path / "cache").rglob("*.nbc"):
            file.write_bytes(damage(file.read_bytes()))
        assert said(start()) == "8.0 True"
    assert said(start()) == "8.0 False"
    (tmp_path / "small.py").write_text(KERNELS.replace("values[i]", "values[i] + 1"))
    assert said(start()) == "10.0 True"


EXPLAINED = """
import sys, numpy as np
sys.stderr = sys.stdout
import small
from reweigh.cli.terminal import explain_compiling
with explain_compiling():
    print(small.twice(np.ones(1), 0))
"""


@both_compilers
def test_with_no_writable_folder(start, tmp_path, plain):
    # A file where each folder would be stops even the superuser.
    (blocked := tmp_path / "__pycache__").touch()
    places = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], str(blocked))
    assert said(start(REWEIGH_PLAIN_NUMBA=plain, **places)) == "8.0 True"
    assert not list(tmp_path.rglob("*.nbc"))


@both_compilers
def test_a_read_only_install_names_the_setting_and_promises_nothing(start, tmp_path, plain):
    copy = tmp_path / "reweigh"  # which a process that starts in this folder imports
    shutil.copytree(PACKAGE, copy, ignore=lambda *_: ["__pycache__"])
    for folder in tmp_path, *tmp_path.glob("*/"), *copy.glob("*/"):
        (folder / "__pycache__").touch()
    places = dict.fromkeys(["XDG_CACHE_HOME", "HOME"], str(tmp_path / "__pycache__"))
    run = partial(start, script=EXPLAINED, REWEIGH_PLAIN_NUMBA=plain, **places)
    output = said(run(NUMBA_CACHE_DIR=""))
    assert output.count("NUMBA_CACHE_DIR") == 1
    assert "Compiling the engine for this machine" in output
    assert "later runs" not in output
    note = "Compiling the engine for this machine; later runs skip this"
    assert said(run()).splitlines() == [note, "2.0"]
    assert said(run()) == "2.0"


READ_ONLY = """
import tempfile
def refuse(*_, **__):
    raise PermissionError
tempfile.TemporaryFile = refuse  # how Numba tries a folder; no file mode stops the superuser
"""


@only_ours
@pytest.mark.parametrize("folder", ["cache", ""], ids=["chosen", "beside the source"])
def test_a_cache_that_cannot_be_written_is_read(start, tmp_path, folder):
    folder = folder and str(tmp_path / folder)
    assert said(start(NUMBA_CACHE_DIR=folder)) == "8.0 True"
    assert said(start(script=READ_ONLY + SCRIPT, NUMBA_CACHE_DIR=folder)) == "8.0 False"


@both_compilers
def test_importing_from_a_zip(start, tmp_path, plain):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("small.py", KERNELS)
        for file in PACKAGE.rglob("*.py"):
            archive.write(file, file.relative_to(PACKAGE.parent))
    script = f"import sys; sys.path.insert(0, 'all.zip'){SCRIPT}"
    script += "assert 'all.zip' in sys.modules['reweigh'].__file__"
    places = dict.fromkeys(["XDG_CACHE_HOME", "HOME"], str(tmp_path))
    assert said(start(script=script, REWEIGH_PLAIN_NUMBA=plain, **places)) == "8.0 True"


def test_numbas_debugging_settings(start):
    assert said(start(NUMBA_DEBUGINFO="1")) == "8.0 True"
    script = "try: from reweigh import AdaBoostClassifier\nexcept Exception as error: print(error)"
    assert "unset NUMBA_DISABLE_JIT" in said(start(script=script, NUMBA_DISABLE_JIT="1"))


VECTORS = """
import sys, numpy as np
from reweigh.runtime import simd
exec(sys.argv[1])
import vectors
values = np.ones(simd.WIDTH)
try:
    vectors.double(values)
except RuntimeError as error:
    print(error)
print(values.sum(), simd._check_this_machine.cache_info().misses)
"""
DOUBLE = """
from reweigh.runtime.jit import kernel
from reweigh.runtime.simd import load, store

@kernel
def double(values):
    store(values, load(values) * 2.0)
"""


@both_compilers
@pytest.mark.parametrize(
    "fault",
    [
        "simd.running_sum = simd.inline(lambda integers: integers)",
        "simd._COMPARISONS[simd.operator.gt] = '>='",
    ],
    ids=["an intrinsic", "an operator"],
)
def test_wrong_vector_code_is_refused_and_not_cached(start, tmp_path, plain, fault):
    (tmp_path / "vectors.py").write_text(DOUBLE)
    error, outcome = said(start(fault, VECTORS, REWEIGH_PLAIN_NUMBA=plain)).splitlines()
    assert "wrong vector code" in error
    n_compilers = 2 if plain == "0" and jit._compiler else 1  # each tries, and is refused
    assert outcome == f"64.0 {n_compilers}"
    assert not list((tmp_path / "cache").rglob("*double*"))


def test_vector_code_is_checked_only_when_it_is_compiled(start, tmp_path):
    (tmp_path / "vectors.py").write_text(DOUBLE)
    assert said(start("", VECTORS)) == "128.0 1"
    assert said(start("", VECTORS)) == "128.0 0"


@both_compilers
def test_an_edit_to_a_callee_in_another_file_is_seen(start, tmp_path, plain):
    copy = tmp_path / "reweigh"  # which a process that starts in this folder imports
    shutil.copytree(PACKAGE, copy, ignore=lambda *_: ["__pycache__"])
    (callee := copy / "runtime" / "callee.py").write_text(KERNELS)
    caller = (
        "from reweigh.runtime.callee import kernel, read\n" + KERNELS[KERNELS.index("@kernel") :]
    )
    (tmp_path / "small.py").write_text(caller)
    assert said(start(REWEIGH_PLAIN_NUMBA=plain)) == "8.0 True"
    assert said(start(REWEIGH_PLAIN_NUMBA=plain)) == "8.0 False"
    assert said(start(REWEIGH_PLAIN_NUMBA=plain, NUMBA_BOUNDSCHECK="1")) == "checked"
    callee.write_text(KERNELS.replace("values[i]", "values[i] + 1"))
    assert said(start(REWEIGH_PLAIN_NUMBA=plain)) == "10.0 True"


@pytest.mark.parametrize(
    "cause",
    [
        "import os; os.environ['REWEIGH_PLAIN_NUMBA'] = '1'",
        "import numba; numba.__version__ = '0.99.0'",
        "import sys; sys.modules['reweigh.runtime.compiler.cache'] = None",
    ],
    ids=["asked for", "untested version", "failure to load"],
)
def test_stock_numba_takes_over(start, cause):
    loaded = "print([n for n, m in sys.modules.items() if m and 'runtime.compiler' in n])"
    assert said(start(script=cause + SCRIPT + loaded)).splitlines() == ["8.0 True", "[]"]


# A kernel, a lazy callee, a shared one and a plain one, as the engine has them.
TEAM = """
import numpy as np
from reweigh.runtime.crew import Crew, shared
from reweigh.runtime.jit import inline, inner, kernel, lazy

@inline
def square(value: float) -> float:
    if value < 0:
        raise ArithmeticError
    return value * value

@lazy
@inner
def update(values: np.ndarray, i: int) -> float:
    values[i] += 1
    return square(values[i])

@shared
@inner
def each(task: int, thread: int, values: np.ndarray, out: np.ndarray) -> None:
    out[task] = update(values, task)

@kernel
def lead(crew, values, out):
    each(crew, len(values), values, out)
"""
FAILING = """
import sys, numpy as np
sys.stderr = sys.stdout
from reweigh.runtime import compiler, jit

def fail(owner, name, when=lambda *_: True):
    works = getattr(owner, name)
    def method(*arguments, **keywords):
        if when(*arguments):
            raise AttributeError("it broke")
        return works(*arguments, **keywords)
    setattr(owner, name, method)

def compiling(name):
    return lambda pipeline: pipeline.state.func_id.func_name == name

exec(sys.argv[1])
from team import Crew, lead
crew, values, out = Crew.of(2), np.arange(3.0), np.zeros(3)
crew.run(lead, crew, values, out)
print(values, out)
try:
    crew.run(lead, crew, -values - 1, out)
except ArithmeticError:
    print("raised")
"""
FAILURES = {
    "decorating a kernel": "fail(compiler, 'kernel')",
    "decorating callees": "fail(compiler, 'add_callee')",
    "decorating one callee": "fail(compiler, 'add_callee', lambda f, *_: f.__name__ == 'square')",
    "decorating a lazy callee": "fail(compiler, 'make_lazy')",
    "compiling anything": "fail(compiler.Pipeline, '__init__')",
    "compiling a callee": "fail(compiler.Pipeline, '_compile_core', compiling('each'))",
    "compiling a lazy callee": "fail(compiler.Pipeline, '_compile_core', compiling('square'))",
    "linking": "fail(compiler.linking.LinkedLibrary, '_optimize_final_module')",
    "loading": "fail(compiler.KernelCache, 'read')",
    "saving": "fail(compiler.KernelCache, 'write')",
}


@only_ours
@pytest.mark.parametrize("failure", FAILURES.values(), ids=FAILURES)
def test_stock_numba_takes_over_where_our_compiler_fails(start, tmp_path, failure):
    (tmp_path / "team.py").write_text(TEAM)
    notice, *results = said(start(failure, FAILING)).splitlines()
    assert "uses stock Numba" in notice
    assert "it broke" in notice
    assert results == ["[1. 2. 3.] [1. 4. 9.]", "raised"]


@only_ours
def test_what_stock_numba_took_over_is_cached(start, tmp_path):
    (tmp_path / "team.py").write_text(TEAM)
    failure = FAILURES["compiling a lazy callee"]
    first = said(start(failure, FAILING))
    stock = "; fail(jit.numba.core.compiler.Compiler, 'define_pipelines')"
    assert said(start(failure + stock, FAILING)) == first


def test_the_job_that_compares_machines_does_not_depend_on_threads():
    assert_equal(every_kernel.results(n_jobs=1), every_kernel.results(n_jobs=2))
    assert not [notice for notice in _logged if "stock Numba" in notice]


FORKING = """
import os, signal, threading, time, numpy as np, small
from reweigh.runtime.jit import on_compile
compiling = threading.Event()
with on_compile(lambda: (compiling.set(), time.sleep(0.2))):
    threading.Thread(target=small.twice, args=(np.ones(1), 0)).start()
    compiling.wait()
    if not os.fork():
        signal.alarm(60)
        print(small.twice(np.ones(1, "f4"), 0), flush=True)
        os._exit(0)
os.wait()
"""


@only_ours
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_while_another_thread_compiles(start):
    assert said(start(script=FORKING)) == "2.0"
