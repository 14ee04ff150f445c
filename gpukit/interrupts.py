"""Keeps Ctrl-C from stopping a change half-way, such as to a table that is then saved, or to a site."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from types import FrameType


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """Python's handlers of SIGINT and SIGTERM run when the block is over."""
    caught: list[tuple[int, FrameType | None]] = []
    handlers = {}
    try:
        if threading.current_thread() is threading.main_thread():  # no other is interrupted
            for number in int(signal.SIGINT), int(signal.SIGTERM):
                if callable(handler := signal.getsignal(number)):
                    handlers[number] = handler
                    signal.signal(number, lambda *event: caught.append(event))
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number, frame in caught:
            handlers[number](number, frame)
