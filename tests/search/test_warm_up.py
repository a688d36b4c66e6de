"""A child process compiles the knapsack that the parent then loads."""

import subprocess
import sys

import pytest

from gameproof.demo import gamed, plain_model, signups
from gameproof.search import knapsack, warm_up


def test_it_compiles_for_the_types_of_a_real_search():
    gamed(rows := signups(300, seed=1), plain_model(rows))
    kernels = knapsack._solve._compiled, warm_up.price_changes._compiled
    before = [kernel.signatures for kernel in kernels]
    warm_up._compile_knapsack()
    warm_up._compile_pricing()
    assert [kernel.signatures for kernel in kernels] == before


def test_the_child_ends_by_itself():
    with subprocess.Popen([sys.executable, "-m", warm_up.__name__], stdin=subprocess.PIPE) as child:
        assert child.wait() == 0


def test_the_child_stops_with_an_interrupted_parent(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(warm_up, "is_missing_on_disk", lambda kernel: True)
    monkeypatch.setattr(warm_up, "has_spare_core", lambda: True)
    with pytest.raises(SystemExit), warm_up.compiling_search():  # it waits for the child's end
        sys.exit()
    assert not list(tmp_path.rglob("*.nbi"))


@pytest.mark.parametrize("is_cached", [True, False])
def test_no_child_starts_with_a_cached_kernel_or_one_core(is_cached, monkeypatch):
    monkeypatch.setattr(warm_up, "is_missing_on_disk", lambda kernel: not is_cached)
    monkeypatch.setattr(warm_up, "has_spare_core", lambda: is_cached)
    monkeypatch.delattr(subprocess, "Popen")
    with warm_up.compiling_search():
        pass
