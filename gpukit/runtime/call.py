"""One operation's use of the GPU: its stream, its scratch, and the copies that host arguments need."""

import itertools
import math
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpukit.runtime.array import DeviceArray, dense, download, upload
from gpukit.runtime.driver import Active, check, cu
from gpukit.runtime.memory import Block, Cell, Pool, cells, ledgers, pool
from gpukit.runtime.stream import DEFAULT, Stream

ALIGNMENT = 256

LEDGER_USES = 2**30
"""A ledger is cleared again after so many uses, before the number in its tags can wrap around."""


class Call:
    """A context in which work is enqueued on `self.stream`.

    That is `stream` if one is given, else the first stream of an array among `arguments`, else the default
    stream. The arrays' other streams are ordered before and after the work, on the device.
    """

    def __init__(self, stream: object, arguments: Iterable[object]) -> None:
        streams = [a.stream for a in arguments if isinstance(a, DeviceArray) and a.stream]
        self.stream = next(iter(streams), DEFAULT) if stream is None else Stream.wrap(stream)
        self._others = {s.handle: s for s in streams if s.handle != self.stream.handle}.values()
        self._active = Active()
        self._blocks: list[tuple[Pool, Block]] = []
        self._cells: list[Cell] = []
        self._downloads: list[tuple[DeviceArray, NDArray[Any]]] = []

    def __enter__(self) -> Self:
        for other in self._others:
            self.stream.wait_for(other)
        self._active.__enter__()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            for source, host in self._downloads if kind is None else ():
                landing = host if host.flags.c_contiguous else np.empty(host.shape, host.dtype)
                download(source, landing, self.stream)
                if landing is not host:
                    host[...] = landing
            for home, block in self._blocks:
                home.give_back(block, self.stream)
            for cell in self._cells:
                cell.written.record(self.stream)
            for other in self._others:
                other.wait_for(self.stream)
        finally:
            self._active.__exit__()

    def scratch(self, shape: tuple[int, ...], dtype: DTypeLike, *, zeroed: bool = False) -> DeviceArray:
        """An array from the pool, valid until the call ends."""
        dtype = np.dtype(dtype)
        nbytes = math.prod(shape) * dtype.itemsize
        block = pool.take(nbytes, self.stream)
        self._blocks.append((pool, block))
        if zeroed:
            self.clear(block.memory.pointer, nbytes)
        return dense(block.memory, shape, dtype)

    def columns(self, n: int, *dtypes: DTypeLike) -> list[DeviceArray]:
        """Scratch arrays of `n` elements, cut from one block, since each block costs two calls to the driver."""
        types = [np.dtype(dtype) for dtype in dtypes]
        starts = [0, *itertools.accumulate(-(-n * dtype.itemsize // ALIGNMENT) * ALIGNMENT for dtype in types)]
        whole = self.scratch((starts.pop(),), np.uint8)
        return [
            DeviceArray(whole.pointer + start, (n,), dtype, (dtype.itemsize,), whole.owner)
            for start, dtype in zip(starts, types, strict=True)
        ]

    def ledger(self, nbytes: int) -> int:
        """The address of scratch for one launch, which holds only zeros and what earlier launches left in it.

        It spares a memset to kernels that keep to the rules in `primitives/kernels/ledger.cuh`.
        """
        block = ledgers.take(nbytes, self.stream)
        if block.uses % LEDGER_USES == 0:
            self.clear(block.memory.pointer, block.memory.nbytes)
        block.uses += 1
        self._blocks.append((ledgers, block))
        return block.memory.pointer

    def scalar(self, dtype: DTypeLike) -> DeviceArray:
        """An array of shape () for this call to write and return. It needs no allocation of its own."""
        cell = cells.take(self.stream)
        self._cells.append(cell)
        array = DeviceArray(cell.pointer, (), np.dtype(dtype), (), cell, self.stream)
        cells.free_with(array, cell)
        return array

    def clear(self, pointer: int, nbytes: int, byte: int = 0) -> None:
        if nbytes:
            check(cu.cuMemsetD8Async(pointer, byte, nbytes, self.stream.handle))

    def copy(self, target: int, source: int, nbytes: int) -> None:
        """Between two ranges of device memory that do not overlap."""
        if nbytes:
            check(cu.cuMemcpyDtoDAsync(target, source, nbytes, self.stream.handle))

    def input(self, array: DeviceArray | NDArray[Any]) -> DeviceArray:
        """`array` itself if it is on the device, or else a copy in scratch."""
        if isinstance(array, DeviceArray):
            return array
        copy = self.scratch(array.shape, array.dtype)
        upload(np.asarray(array, order="C"), copy, self.stream)
        return copy

    def output(self, array: DeviceArray | NDArray[Any], *, preserve: bool = False) -> DeviceArray:
        """Where to write `array`. A host array is filled in when the call ends.

        `preserve` is for work that also reads the array, or writes only part of it.
        """
        if isinstance(array, DeviceArray):
            array.stream = self.stream
            return array
        copy = self.input(array) if preserve else self.scratch(array.shape, array.dtype)
        self._downloads.append((copy, array))
        return copy
