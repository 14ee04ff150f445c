"""Host memory in amounts that can rival the machine's, and the kind of it that kernels reach directly."""

import re
from pathlib import Path

from gpukit.errors import OutOfMemoryError
from gpukit.runtime.driver import ContextGuard, check, cu
from gpukit.runtime.stream import release_with


def require_host_memory(nbytes: int) -> int:
    """Refuse more than is available, which Linux might grant and then kill a process for. Gives what is."""
    try:
        found = re.search(r"MemAvailable:\s*(\d+) kB", Path("/proc/meminfo").read_text())
    except OSError:
        found = None
    available = 1024 * int(found[1]) if found else nbytes
    if nbytes > available:
        raise OutOfMemoryError(nbytes, available, "host")
    return available


class PinnedAllocation:
    """Page-locked host memory, which kernels read and write at `pointer`. It is freed when it is collected."""

    def __init__(self, nbytes: int) -> None:
        available = require_host_memory(nbytes)
        with ContextGuard():
            reply = cu.cuMemHostAlloc(max(nbytes, 1), cu.CU_MEMHOSTALLOC_DEVICEMAP)
            if reply[0] == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
                raise OutOfMemoryError(nbytes, available, "pinned host")
            address = check(reply)
            release_with(self, cu.cuMemFreeHost, address)
            self.pointer, self.nbytes = int(check(cu.cuMemHostGetDevicePointer(address, 0))), nbytes
