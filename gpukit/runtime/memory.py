"""Device memory: owned allocations, the pool of scratch, and cells for single values."""

import collections
import gc
import threading

from gpukit.errors import OutOfMemoryError
from gpukit.runtime.driver import ContextGuard, Device, check, cu, memory_info
from gpukit.runtime.stream import LEGACY, Event, Stream, release_with

TILE_STATE_USES = 2**30
"""Tile state is cleared again after so many launches, before the number in its tags can wrap around."""


class Allocation:
    """Memory on the current GPU that is freed when it is collected.

    It is not pooled: other libraries may use it on streams that gpukit never hears of, and only the driver's
    own free waits for those.
    """

    def __init__(self, nbytes: int) -> None:
        with ContextGuard() as self.gpu:
            pointer = _try_allocate(nbytes)
            if pointer is None:
                gc.collect()
                release_scratch()
                pointer = _try_allocate(nbytes)
            if pointer is None:
                raise OutOfMemoryError(nbytes, memory_info()[0])
            self.pointer, self.nbytes = pointer, nbytes
            release_with(self, cu.cuMemFree, pointer)


def _try_allocate(nbytes: int) -> int | None:
    if nbytes >= 2**62:  # beyond this the driver calls the size invalid, or cannot be passed it
        return None
    reply = cu.cuMemAlloc(max(nbytes, 1))
    return None if reply[0] == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY else int(check(reply))


class Workspace:
    """The scratch of one call at a time. The context must be current.

    It goes to another stream only once its last work is over, so streams neither share live scratch nor wait for each
    other. A block serves the requests within a factor of two, and only grows, so a repeated call allocates nothing.
    `version` changes whenever an address does.
    """

    idle: list["Workspace"] = []
    _lock = threading.Lock()

    def __init__(self, gpu: Device) -> None:
        self._gpu, self._released, self._handle = gpu, Event(), LEGACY
        self._blocks: dict[int, Allocation] = {}
        self.taken: set[int] = set()
        self._tile_state_uses, self.version = 0, object()

    @classmethod
    def borrow(cls, gpu: Device, stream: Stream) -> "Workspace":
        with cls._lock:
            for found in reversed(cls.idle):
                if found._handle == stream.handle and found._gpu is gpu:
                    break
            else:
                found = next((w for w in cls.idle if w._gpu is gpu and w._released.query()), None) or cls(gpu)
            if found in cls.idle:
                cls.idle.remove(found)
        if stream.handle != LEGACY:  # other handles are recycled, and one of them is a stream for each thread
            stream.wait_event(found._released)
        return found

    def give_back(self, stream: Stream) -> None:
        self._released.record(stream)
        self._handle = stream.handle
        self.taken.clear()
        self.idle.append(self)

    @property
    def nbytes(self) -> int:
        return sum(block.nbytes for block in self._blocks.values())

    def take(self, nbytes: int) -> int:
        """Return the address of a block that this call has not had yet."""
        key = (nbytes - 1 | 511).bit_length()
        while key in self.taken:
            key += 64
        self.taken.add(key)
        block = self._blocks.get(key)
        if block is None or block.nbytes < nbytes:
            del block
            block = self._grow(key, nbytes)
        return block.pointer

    def tile_state(self, nbytes: int, stream: Stream) -> int:
        """Return the address of the one block that all launches with a look-back share."""
        block = self._blocks.get(0)
        if block is None or block.nbytes < nbytes:
            block, self._tile_state_uses = self._grow(0, 1 << nbytes.bit_length()), 0
        if self._tile_state_uses % TILE_STATE_USES == 0:
            check(cu.cuMemsetD8Async(block.pointer, 0, block.nbytes, stream.handle))
        self._tile_state_uses += 1
        self.taken.add(0)
        return block.pointer

    def _grow(self, key: int, nbytes: int) -> Allocation:
        self.version = object()
        self._blocks.pop(key, None)
        try:
            self._blocks[key] = Allocation(nbytes)
        except OutOfMemoryError:
            self._blocks = {other: block for other, block in self._blocks.items() if other in self.taken}
            self._blocks[key] = Allocation(nbytes)
        return self._blocks[key]


def release_scratch() -> None:
    """Return the pooled scratch memory to the driver, for another library to use."""
    with Workspace._lock:
        Workspace.idle.clear()


class Cell:
    """Room for one value that outlives its call, such as a count. It is cut from a slab, so it costs no allocation.

    `written` follows the work that last wrote it. A cell that a graph writes is not `reusable`.
    """

    BYTES, SLAB = 8, 4096
    _free: dict[Device, collections.deque[tuple[Allocation, int, Event | None]]] = {}

    def __init__(self, gpu: Device) -> None:
        self.reusable, self._home = False, self._free.setdefault(gpu, collections.deque())
        with ContextGuard(gpu):
            try:
                self._slab, self.pointer, written = self._home.popleft()
            except IndexError:
                self._slab = slab = Allocation(self.BYTES * self.SLAB)
                self._home.extend((slab, slab.pointer + i * self.BYTES, None) for i in range(1, self.SLAB))
                self.pointer, written = slab.pointer, None
            self.written: Event = written or Event()
        self.reusable = True

    def __del__(self) -> None:
        if self.reusable:
            self._home.append((self._slab, self.pointer, self.written))
