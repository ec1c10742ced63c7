"""Messages and progress on standard error: Rich on a terminal, plain lines in a batch log."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from sclapa_cli import progress

log = logging.getLogger("sclapa_cli")


class _Lines(logging.Handler):
    """Writes to whatever standard error is now, so that lines scroll above a live bar."""

    def emit(self, record: logging.LogRecord) -> None:
        level = "warning: " if record.levelno >= logging.WARNING else ""
        print(self.format(record).replace("\0", level, 1), file=sys.stderr, flush=True)


def set_up(*, quiet: bool, verbose: bool) -> None:
    on_terminal = sys.stderr.isatty()
    handler = _Lines()
    stamp = "" if on_terminal else "[%(asctime)s] "
    handler.setFormatter(logging.Formatter(stamp + "\0%(message)s", "%H:%M:%S"))
    log.handlers = [handler]
    log.propagate = False
    log.setLevel(logging.DEBUG if verbose else logging.WARNING if quiet else logging.INFO)
    progress.use_display(_Bars().show if on_terminal and not quiet else progress.log_lines)


class _Bars:
    """One live display, shared by tasks that nest."""

    def __init__(self) -> None:
        from rich import progress as bars
        from rich.console import Console

        self.display = bars.Progress(
            bars.SpinnerColumn(),
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )

    @contextmanager
    def show(self, description: str, total: float | None) -> Iterator[progress.Advance]:
        self.display.start()
        task = self.display.add_task(description, total=total)
        try:
            yield lambda amount=1: self.display.advance(task, amount)
        finally:
            self.display.remove_task(task)
            if not self.display.tasks:
                self.display.stop()
