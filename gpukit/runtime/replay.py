"""Repeats a call's launches, without its checks, when it is made again on the very same memory.

A loop over PyTorch's or CuPy's arrays meets the same addresses again and again, since those libraries pool their
memory. If the addresses, layouts, stream and other arguments of a call are all as before, so are the outcome of its
checks and the arguments of its launches. The second such call is therefore recorded, and later ones only replay it.
"""

import functools
import itertools
import operator
import threading
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

from gpukit.runtime.driver import Device, check, cu
from gpukit.runtime.interop import ANY, library_of
from gpukit.runtime.memory import Workspace
from gpukit.runtime.stream import CallOrder, Stream

MAX_RECORDINGS = 256

_Operation = TypeVar("_Operation", bound=Callable[..., Any])
_PLAIN = frozenset([type(None), bool, int, float, str])


class Recording:
    """What one Call asked of the driver. `steps` are functions with their arguments, which point into `held`.

    `hooks` do the operation's work on the host, before each replay. One that cannot be repeated clears `valid`.
    """

    gpu: Device
    stream: Stream
    order: CallOrder | None
    scratch: object = None
    """The version of the workspace whose addresses the steps hold."""

    def __init__(self) -> None:
        self.steps: list[tuple[Any, ...]] = []
        self.held: list[object] = []
        self.hooks: list[Callable[[], object]] = []
        self.tile_states: list[int] = []
        self.valid, self.calls = True, 0

    def replay(self) -> bool:
        """Enqueue the steps again, unless something has changed that they depend on. Return whether it did."""
        stream, order, workspace = self.stream, self.order, None
        if stream.is_capturing() or int(cu.cuCtxGetCurrent()[1]) != self.gpu.context:
            return False
        try:
            if self.scratch:
                workspace = Workspace.borrow(self.gpu, stream)
                if workspace.version is not self.scratch:
                    return False
                for nbytes in self.tile_states:
                    workspace.tile_state(nbytes, stream)
            if order:
                order.begin(stream, False)
            try:
                for hook in self.hooks:
                    hook()
                # No bytecode runs between the steps, so Ctrl-C cannot part them.
                for reply in list(itertools.starmap(operator.call, self.steps)):
                    if reply[0]:
                        check(reply)
            finally:
                if order:
                    order.end(stream, False)
        finally:
            if workspace:
                workspace.give_back(stream)
        return True


class _Active(threading.local):
    recording: Recording | None = None


active = _Active()


class Recordings(dict[tuple[Any, ...], Recording | None]):
    """The calls that were seen once, and the recordings of those that were seen twice."""

    def call(self, operation: Any, owner: tuple[Any, ...], arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        """Call an operation, or replay it. Only one that returns nothing, or its `out`, is ever recorded."""
        facts = [operation, *options]
        known = arguments and library_of(type(arguments[0])) is not ANY
        if not (known and _describe(arguments, facts) and _describe(options.values(), facts)):
            return operation(*owner, *arguments, **options)
        key, out = tuple(facts), options.get("out")
        if self.replay(key):
            for array in out if type(out) is tuple else [out]:
                library_of(type(array)).mark_written(array)
            return out
        result = self.record(key, lambda: operation(*owner, *arguments, **options))
        pairs = zip(result, out, strict=True) if type(result) is type(out) is tuple else [(result, out)]
        if not all(itertools.starmap(operator.is_, pairs)):
            self[key] = None
        return result

    def replay(self, key: tuple[Any, ...]) -> bool:
        """Replay the work that has this key, if that can be done, and return whether it was."""
        recording = self.get(key)
        return recording is not None and recording.replay()

    def record(self, key: tuple[Any, ...], work: Callable[[], Any]) -> Any:
        """Do work that depends on nothing but its key, and record it if it has been seen before."""
        if len(self) >= MAX_RECORDINGS:
            self.clear()
        active.recording = recording = Recording() if key in self else None
        self[key] = None
        try:
            result = work()
        finally:
            active.recording = None
        if recording and recording.valid and recording.calls == 1:
            self[key] = recording
        return result


def _describe(values: Iterable[Any], facts: list[Any]) -> bool:
    """Add all that a call's work can depend on. Return False for a value of which that is not known."""
    for value in values:
        if (kind := type(value)) in _PLAIN:
            facts += kind, value
        elif kind is tuple and len(value) <= 3:  # several results, or a range; a longer one is data
            facts += kind, len(value)
            if not _describe(value, facts):
                return False
        elif fingerprint := library_of(kind).fingerprint(value):
            facts.append(fingerprint)
        else:
            return False
    return True


shared = Recordings()


def replayed(operation: _Operation) -> _Operation:
    """Decorate an operation whose work depends only on its arguments."""

    @functools.wraps(operation)
    def call(*arguments: Any, **options: Any) -> Any:
        return shared.call(operation, (), arguments, options)

    return cast(_Operation, call)


def replayed_method(method: _Operation) -> _Operation:
    """Decorate a method of an object with a reentrant `_lock`, and `_recordings` that it clears as they go stale."""

    @functools.wraps(method)
    def call(self: Any, *arguments: Any, **options: Any) -> Any:
        with self._lock:
            return self._recordings.call(method, (self,), arguments, options)

    return cast(_Operation, call)
