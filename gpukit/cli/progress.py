"""The progress of a long command, on standard error."""

import contextlib
import re
import sys
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.live import Live
from rich.text import Text

from gpukit.cli.output import printable

TERMINAL_SECONDS, LOG_SECONDS = 0.1, 30


@contextlib.contextmanager
def showing() -> Iterator[Callable[[str], None]]:
    """A function that reports a step: in place on a terminal, or else on a new line. It starts no thread.

    A step that differs from the last only in the percentage at its end is shown at intervals.
    """
    console, start = Console(stderr=True), time.monotonic()

    last, shown_at = "", start

    def report(step: str, show: Callable[[str], None]) -> None:
        nonlocal last, shown_at
        kind, now = re.sub(r"\d+%$", "", step), time.monotonic()
        if kind == step or kind != last or now - shown_at > (TERMINAL_SECONDS if console.is_terminal else LOG_SECONDS):
            last, shown_at = kind, now
            show("{}:{:02} {}".format(*divmod(int(now - start), 60), printable(step)))

    if not console.is_terminal:
        yield lambda step: report(step, lambda line: print(line, file=sys.stderr, flush=True))
        return
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        yield lambda step: report(
            step, lambda line: live.update(Text(line, no_wrap=True, overflow="ellipsis"), refresh=True)
        )
