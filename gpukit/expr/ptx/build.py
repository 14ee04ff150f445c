"""Writes a batch's modules in the caller's thread, a little at a time if need be, and assembles them on every core."""

import collections
import os
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from gpukit.expr.mode import Mode
from gpukit.expr.ptx import transpiler, tuning
from gpukit.expr.syntax.postfix import Postfix
from gpukit.runtime.jit import assembler


@dataclass(frozen=True)
class Module:
    cubin: bytes
    first: int
    groups: int


def cores() -> int:
    return len(os.sched_getaffinity(0))


class Build:
    """Makes code for `capability`, assembled for `arch`. It touches neither the GPU nor its driver."""

    def __init__(self, postfix: Postfix, mode: Mode, capability: tuple[int, int], arch: str) -> None:
        self._arch, self._backlog = arch, tuning.BACKLOG * cores()
        self._sources = transpiler.write(postfix, mode, capability, tuning.module_groups(postfix.nodes))
        self._pool = ThreadPoolExecutor(cores())
        self._means = self._pool.submit(assembler.assemble, transpiler.means(mode.dtype), self._arch)
        self._modules: collections.deque[Future[Module]] = collections.deque()
        self._written = False

    def advance(self, seconds: float) -> None:
        """Write for about so long."""
        end = time.perf_counter() + seconds
        while not self._is_full() and self._step() and time.perf_counter() < end:
            pass

    def ready(self) -> bool:
        return self._written and all(module.done() for module in reversed(self._modules))

    def modules(self) -> Iterator[Module]:
        """Write the rest, and give each module in order as soon as it is assembled."""
        while self._modules or not self._written:
            if self._modules and (self._written or self._modules[0].done() or self._is_full()):
                yield self._modules.popleft().result()
            else:
                self.advance(1e-3)
                time.sleep(0)  # the threads that feed ptxas need Python's lock now and then

    def means(self) -> bytes:
        return self._means.result()

    def _is_full(self) -> bool:
        return len(self._modules) >= self._backlog and not self._modules[-self._backlog].done()

    def _step(self) -> bool:
        if self._written:
            return False
        for source in self._sources:
            if source:
                self._modules.append(self._pool.submit(_assemble, source, self._arch))
            return True
        self._written = True
        self._pool.submit(assembler.trim_cache)
        self._pool.shutdown(wait=False)
        return False


def _assemble(source: transpiler.Source, arch: str) -> Module:
    return Module(assembler.assemble(source.text, arch), source.first, source.groups)
