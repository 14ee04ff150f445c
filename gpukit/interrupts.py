"""Keeps Ctrl-C from stopping a change half-way, such as to a table that is then saved, or to a site."""

import _signal  # type: ignore[import-not-found]  # `signal` wraps these in enums, which makes them ten times slower
import threading
from typing import Any


class deferred:
    """A context in which Python's handlers of SIGINT and SIGTERM do not run. They run when it is over."""

    def __enter__(self) -> None:
        self._caught: list[tuple[int, Any]] = []
        self._handlers: dict[int, Any] = {}
        if threading.current_thread() is threading.main_thread():  # no other is interrupted
            for number in _signal.SIGINT, _signal.SIGTERM:
                if callable(_signal.getsignal(number)):
                    self._handlers[number] = _signal.signal(number, lambda *event: self._caught.append(event))

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            _signal.signal(number, handler)
        for number, frame in self._caught:
            self._handlers[number](number, frame)
