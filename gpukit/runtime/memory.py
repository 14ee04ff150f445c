"""Device memory: owned allocations, the pools of scratch blocks, and cells for single values."""

import collections
import gc
import threading
import weakref
from dataclasses import dataclass

from gpukit.errors import OutOfMemoryError
from gpukit.runtime.driver import Active, check, cu, memory_info
from gpukit.runtime.stream import DEFAULT, Event, Stream, release_with

_GRANULE = 512


class Allocation:
    """Memory that is freed when it is collected.

    It is not pooled: other libraries may use it on streams that gpukit never hears of, and only the driver's
    own free waits for those.
    """

    def __init__(self, nbytes: int) -> None:
        with Active():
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


@dataclass(eq=False)
class Block:
    """Scratch memory. `released` follows the last work that used it, which ran on stream `handle`."""

    memory: Allocation
    released: Event
    handle: int = DEFAULT.handle
    uses: int = 0


class Pool:
    """Scratch blocks, reused in stream order and without the host ever waiting.

    A block goes to another stream only once its last work is over, so streams neither share live scratch nor
    wait for each other. The context must be active.
    """

    def __init__(self) -> None:
        self._idle: list[Block] = []
        self._lock = threading.Lock()

    def take(self, nbytes: int, stream: Stream) -> Block:
        nbytes = max(-(-nbytes // _GRANULE), 1) * _GRANULE
        with self._lock:
            usable = [b for b in self._idle if b.handle == stream.handle or b.released.reached()]
            fitting = [b for b in usable if nbytes <= b.memory.nbytes <= 2 * nbytes]
            block = min(fitting, key=lambda b: b.memory.nbytes, default=None)
            # Blocks that a new one nearly covers are dropped, or ever larger requests would leave a trail.
            leaving = [block] if block else [b for b in usable if nbytes // 2 < b.memory.nbytes < nbytes]
            self._idle = [b for b in self._idle if b not in leaving]
        del usable, leaving
        if block is None:
            return Block(Allocation(nbytes), Event())
        # An equal handle need not be the same stream: handles are recycled, and one of them is per thread.
        block.released.hold(stream)
        return block

    def give_back(self, block: Block, stream: Stream) -> None:
        block.released.record(stream)
        block.handle = stream.handle
        with self._lock:
            self._idle.append(block)

    def clear(self) -> None:
        with self._lock:
            self._idle = []

    @property
    def idle_bytes(self) -> int:
        return sum(block.memory.nbytes for block in self._idle)


@dataclass(eq=False)
class Cell:
    """Room for one value. `written` follows the work that last wrote it."""

    slab: Allocation
    pointer: int
    written: Event


class Cells:
    """Cells for results that outlive their call, such as a count, cut from slabs so that they cost no allocation.

    The cell that has been free longest is used next. The context must be active.
    """

    BYTES, SLAB = 8, 4096

    def __init__(self) -> None:
        self._free: collections.deque[Cell] = collections.deque()
        self._fresh: list[tuple[Allocation, int]] = []
        self._lock = threading.Lock()

    def take(self, stream: Stream) -> Cell:
        with self._lock:
            if not self._fresh and self._free:
                cell = self._free.popleft()
                cell.written.hold(stream)
                return cell
            if not self._fresh:
                slab = Allocation(self.BYTES * self.SLAB)
                self._fresh = [(slab, slab.pointer + i * self.BYTES) for i in range(self.SLAB)]
            return Cell(*self._fresh.pop(), Event())

    def free_with(self, owner: object, cell: Cell) -> None:
        weakref.finalize(owner, self._free.append, cell).atexit = False


pool, ledgers, cells = Pool(), Pool(), Cells()


def release_scratch() -> None:
    """Return the pooled scratch memory to the driver, for another library to use."""
    pool.clear()
    ledgers.clear()
