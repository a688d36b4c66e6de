"""Bars appear for long work in a terminal, and nowhere else."""

import io
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from gameproof._util import progress as module
from gameproof._util.progress import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True

    def wait_for(self, text):
        deadline = time.monotonic() + 20
        while text not in self.getvalue():
            assert time.monotonic() < deadline, self.getvalue()
            time.sleep(0.01)


@pytest.fixture
def attach(monkeypatch):
    def attach(stream, delay):
        monkeypatch.setenv("TERM", "xterm")
        monkeypatch.setattr(sys, "stderr", stream)
        monkeypatch.setattr(module, "_DELAY", delay)
        return stream

    return attach


def test_nested_work_from_threads_is_drawn_and_erased(attach):
    terminal = attach(Terminal(), 0.01)
    with progress("outer [/b]"):
        terminal.wait_for("outer [/b]")
        with progress("inner", 4000) as advance, ThreadPoolExecutor(4) as pool:
            list(pool.map(advance, [1] * 3000))
            terminal.wait_for("75%")
    assert terminal.getvalue().endswith("\x1b[2K")  # the last thing written erases a line
    assert sys.stderr is terminal


def test_an_error_takes_the_bars_down(attach):
    terminal = attach(Terminal(), 0.01)
    threads = set(threading.enumerate())

    def fail():
        with progress("doomed"):
            terminal.wait_for("doomed")
            raise KeyError

    with pytest.raises(KeyError):
        fail()
    assert "\x1b[?25h" in terminal.getvalue()  # the cursor is back
    assert set(threading.enumerate()) <= threads


@pytest.mark.parametrize(("stream", "delay"), [(Terminal, 30), (io.StringIO, 0)])
def test_short_work_and_logs_get_nothing(attach, monkeypatch, stream, delay):
    monkeypatch.setenv("FORCE_COLOR", "1")
    written = attach(stream(), delay)
    with progress("quiet", 2) as advance:
        advance(1)
        time.sleep(0.3)
    assert written.getvalue() == ""
