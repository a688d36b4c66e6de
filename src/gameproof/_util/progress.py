"""Progress bars for long work, on standard error and only in a terminal."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

_DELAY = 1.0  # seconds of work before its bar appears
_REFRESH = 0.1


@dataclass(eq=False)
class _Task:
    description: str
    total: float | None
    done: float = 0.0
    start: float = field(default_factory=time.monotonic)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def advance(self, done: float) -> None:
        with self.lock:
            self.done += done


class _Display:
    """All open tasks, drawn by one thread that lives as long as there are any."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tasks: tuple[_Task, ...] = ()  # replaced whole, so that drawing needs no lock

    def add(self, task: _Task) -> None:
        with self._lock:
            if not self._tasks:
                self._finished = threading.Event()
                self._painter = threading.Thread(target=self._paint, daemon=True)
                self._painter.start()
            self._tasks += (task,)

    def remove(self, task: _Task) -> None:
        with self._lock:
            self._tasks = tuple(other for other in self._tasks if other is not task)
            if not self._tasks:
                self._finished.set()
                self._painter.join()  # the bars are gone before anything else is printed

    def _paint(self) -> None:
        if self._finished.wait(_DELAY):
            return
        from rich import progress as bars
        from rich.console import Console

        console = Console(stderr=True, force_jupyter=False)
        if not console.is_interactive:
            return
        columns = (
            bars.SpinnerColumn("line"),
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TimeRemainingColumn(),
        )
        shown: dict[_Task, bars.TaskID] = {}
        with bars.Progress(
            *columns, console=console, auto_refresh=False, transient=True, redirect_stdout=False
        ) as screen:
            while not self._finished.is_set():
                due = [task for task in self._tasks if time.monotonic() - task.start >= _DELAY]
                for task in shown.keys() - due:
                    screen.remove_task(shown.pop(task))
                for task in due:
                    if task not in shown:
                        shown[task] = screen.add_task(
                            task.description, total=task.total, completed=int(task.done)
                        )
                    screen.update(shown[task], completed=task.done)
                screen.refresh()
                self._finished.wait(_REFRESH)


_DISPLAY = _Display()


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Yields a function that adds to the work done. Any thread may call it."""
    stream = getattr(sys.stderr, "rich_proxied_file", sys.stderr)  # Rich wraps it while it draws
    if stream is None or not stream.isatty():
        yield lambda done: None
        return
    task = _Task(description, total)
    _DISPLAY.add(task)
    try:
        yield task.advance
    finally:
        _DISPLAY.remove(task)
