"""Cuts a batch into modules, and transpiles and assembles them on every core while the caller goes on."""

import itertools
import os
import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool

import numpy as np

from gpukit.expr.mode import Mode
from gpukit.expr.postfix import Postfix
from gpukit.expr.ptx import transpiler
from gpukit.runtime import assembler

MIN_MODULE_NODES, MAX_MODULE_NODES = 640, 1280
WANTED_MODULES = 32
"""ptxas is quickest for each node at the larger size. The smaller keeps the cores busy with a small batch.
Neither depends on the number of cores, so that the cache does not."""


@dataclass(frozen=True)
class Module:
    cubin: bytes
    first: int
    groups: int


def cores() -> int:
    return len(os.sched_getaffinity(0))


def module_nodes(nodes: int) -> int:
    return min(max(nodes // WANTED_MODULES, MIN_MODULE_NODES), MAX_MODULE_NODES)


class Build:
    """It touches neither the GPU nor its driver. It is abandoned when it is collected, or when Python exits."""

    def __init__(self, postfix: Postfix, mode: Mode, capability: tuple[int, int]) -> None:
        arch, writing = "sm_{}{}".format(*capability), threading.Lock()

        def build(first: int, stop: int) -> Module:
            with writing:  # one at a time, so that the first ptxas starts at once
                source = transpiler.transpile(postfix.part(first, stop), mode, capability)
            return Module(assembler.assemble(source.text, arch), first, source.groups)

        cells = postfix.starts[:-1] // module_nodes(len(postfix.ops))
        bounds = [*np.flatnonzero(np.diff(cells, prepend=-1)).tolist(), len(postfix)]
        pool = ThreadPool(min(cores(), len(bounds)))
        self._means = pool.apply_async(assembler.assemble, (transpiler.means(mode.dtype), arch))
        self._modules = [pool.apply_async(build, part) for part in itertools.pairwise(bounds)]
        pool.apply_async(assembler.trim_cache)
        pool.close()
        weakref.finalize(self, pool.terminate)

    def ready(self) -> bool:
        return all(module.ready() for module in reversed(self._modules))

    def modules(self) -> Iterator[Module]:
        """In order, each as soon as it is assembled."""
        return (module.get() for module in self._modules)

    def means(self) -> bytes:
        return self._means.get()
