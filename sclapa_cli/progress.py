"""Progress of long tasks, apart from how it is shown: plain log lines unless a display is set."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

Advance = Callable[..., None]
Display = Callable[[str, float | None], AbstractContextManager[Advance]]

SECONDS_BETWEEN_LINES = 30

log = logging.getLogger(__name__)


@contextmanager
def log_lines(description: str, total: float | None) -> Iterator[Advance]:
    """Show a task as a batch log wants it: one line at the start, then one now and then."""
    log.info("%s", description)
    done, last_line = 0.0, time.monotonic()

    def advance(amount: float = 1) -> None:
        nonlocal done, last_line
        done += amount
        if total and time.monotonic() - last_line > SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            log.info("%s: %.0f%%", description, 100 * done / total)

    yield advance


_display: Display = log_lines


def use_display(display: Display) -> None:
    global _display
    _display = display


def task(description: str, total: float | None = None) -> AbstractContextManager[Advance]:
    """Announce a task; call the yielded function with each amount of `total` that is done."""
    return _display(description, total)
