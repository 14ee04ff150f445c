"""The progress of a long command, on standard error."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.live import Live
from rich.text import Text

from gpukit.cli.output import printable


@contextlib.contextmanager
def showing() -> Iterator[Callable[[str], None]]:
    """A function that reports a step: in place on a terminal, or else on a new line. It starts no thread."""
    console, start = Console(stderr=True), time.monotonic()

    def stamped(step: str) -> str:
        return "{}:{:02} {}".format(*divmod(int(time.monotonic() - start), 60), printable(step))

    if not console.is_terminal:
        yield lambda step: print(stamped(step), file=sys.stderr, flush=True)
        return
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        yield lambda step: live.update(Text(stamped(step), no_wrap=True, overflow="ellipsis"), refresh=True)
