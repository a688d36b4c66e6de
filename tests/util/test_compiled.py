"""Kernels run without a usable cache, and a signal stops them as it stops any Python code."""

import gc
import pickle
import signal
import sys
import threading
import time
from contextlib import nullcontext
from importlib.util import module_from_spec, spec_from_file_location

import numpy as np
import pytest
from numba.core import codegen, config
from numba.core.registry import cpu_target

from gameproof._util import compiled

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs signals and size limits")

SOURCE = """
import numpy as np
from gameproof._util.compiled import kernel

@kernel()
def constant():
    return {value}

@kernel()
def outer():
    return constant() + 1

@kernel()
def waiting(flags):
    flags[0] = 1
    while not flags[1]:
        np.random.random()  # a call that could change the flags, so that they are read again
    return flags.copy(), flags.copy()
"""


@pytest.fixture
def kernels(tmp_path, monkeypatch):
    """Makes kernels that nothing in this process has compiled, as a new run would find them."""
    monkeypatch.setattr(config, "CACHE_DIR", "")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    path = tmp_path / "kernels.py"

    def kernels(value=1):
        if not path.exists() or path.read_text() != SOURCE.format(value=value):
            path.write_text(SOURCE.format(value=value))
        spec = spec_from_file_location("kernels", path)
        monkeypatch.setitem(sys.modules, "kernels", module := module_from_spec(spec))
        spec.loader.exec_module(module)
        return module

    return kernels


def test_a_second_run_compiles_nothing(kernels):
    assert kernels().outer() == 2
    again = kernels().outer
    assert again() == 2
    assert again._compiled.stats.cache_hits
    assert not again._compiled.stats.cache_misses


def test_no_folder_is_writable(kernels, tmp_path, monkeypatch):
    # Files in the place of the folders stop the superuser too.
    (tmp_path / "__pycache__").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "__pycache__"))
    assert kernels().outer() == 2


def test_the_cache_names_a_module_of_an_earlier_release(kernels, tmp_path):
    import numba

    kernels().outer()
    for index in (indexes := list(tmp_path.glob("__pycache__/*.nbi"))):
        index.write_bytes(pickle.dumps(numba.__version__) + b"cgone_since\nForest\n.")
    assert indexes
    assert kernels().outer() == 2


def test_the_cache_is_unreadable(kernels, tmp_path):
    kernels().outer()
    for index in (indexes := list(tmp_path.glob("__pycache__/*.nbi"))):
        index.unlink()
        index.mkdir()
    assert indexes
    assert kernels().outer() == 2


@pytest.mark.parametrize("room", [0, 3000], ids=["no room", "room for the index"])
def test_the_disk_is_full_after_an_upgrade(kernels, room):
    import resource

    assert kernels(1).outer() == 2
    upgraded, limits = kernels(20), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        answer = upgraded.outer()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert answer == kernels(20).outer() == 21


class Stopped(BaseException):
    pass


@pytest.fixture(params=[signal.SIGINT, signal.SIGTERM], ids=lambda stop: stop.name)
def stop(request):
    def handler(number, frame):
        raise Stopped

    before = signal.signal(request.param, handler)
    yield request.param
    assert signal.signal(request.param, before) is handler


def test_a_signal_while_a_kernel_runs(kernels, stop):
    flags = np.zeros(2)

    def interrupt():
        while not flags[0]:
            time.sleep(0.01)
        signal.pthread_kill(threading.main_thread().ident, stop)
        flags[1] = 1

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(Stopped):
        kernels().waiting(flags)


def test_a_signal_while_a_kernel_compiles(kernels, stop, monkeypatch):
    """LLVM hands over the machine code through a callback, which would swallow the exception."""
    library, outer = codegen.CPUCodeLibrary, kernels().outer
    hook = library._object_compiled_hook

    def interrupted(*arguments):
        signal.raise_signal(stop)
        hook(*arguments)

    engine = cpu_target.target_context.codegen()._engine._ee
    monkeypatch.setattr(engine, "_object_cache_notify", interrupted)
    with pytest.raises(Stopped):
        outer()
    assert outer() == 2


def test_compiling_is_announced_once_and_leaves_the_collector_as_it_was(kernels, monkeypatch):
    announced = []
    monkeypatch.setattr(compiled, "progress", lambda text: nullcontext(announced.append(text)))
    assert kernels().constant() == kernels().constant() == 1  # the second comes from the cache
    assert announced == ["Compiling, on the first run only"]
    assert gc.isenabled()
    gc.disable()
    try:
        assert kernels().outer() == 2
        assert not gc.isenabled()
    finally:
        gc.enable()


def test_a_kernel_is_missing_on_disk_until_this_version_is_saved(kernels, monkeypatch):
    assert compiled.is_missing_on_disk(kernels().constant)
    kernels().constant()
    assert not compiled.is_missing_on_disk(kernels().constant)
    assert compiled.is_missing_on_disk(kernels(22).constant)
    monkeypatch.setattr("numba.core.caching.CacheImpl._locator_classes", [])  # nowhere to write
    assert not compiled.is_missing_on_disk(kernels(22).constant)
