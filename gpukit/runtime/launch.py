"""What every family launches with: its kernels by variant, and plans that are made once for each type and shape."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, cast

from gpukit.runtime import replay
from gpukit.runtime.jit.compiler import INCLUDE, Constant
from gpukit.runtime.jit.signature import Struct
from gpukit.runtime.kernel import Kernel

MAX_PLANS = 1024

_Planner = TypeVar("_Planner", bound=Callable[..., Any])
_planners: list[Any] = []


def ceil_div(dividend: int, divisor: int) -> int:
    """Divide, and round up."""
    return -(-dividend // divisor)


def cached_plan(planner: _Planner) -> _Planner:
    """Decorate a function that prepares launches, so that a warm call only looks its result up.

    Its arguments must be all that the plan depends on, with `call.gpu` among them. The latest 1,024 plans are kept.
    """
    _planners.append(functools.lru_cache(MAX_PLANS)(planner))
    return cast(_Planner, _planners[-1])


def clear_plans() -> None:
    """Forget all plans, as is needed after a tuned number is changed."""
    for planner in _planners:
        planner.cache_clear()
    replay.shared.clear()


class KernelFamily:
    """The kernels in a folder: `family("scan", T=np.float32)` is the function `scan` of `scan.cu`, made only once.

    Args:
        folder: Where the files and their headers are. They can also include gpukit's `warp.cuh`.
        structs: Each is checked in the files that name it.
        options: More options for nvcc, by the name of the kernel.
        constants: Those of all the kernels. A variant can override them.
    """

    def __init__(
        self,
        folder: str | Path,
        *,
        structs: Sequence[Struct] = (),
        options: Mapping[str, Sequence[str]] | None = None,
        **constants: Constant,
    ) -> None:
        self._folder, self._structs, self._options, self._constants = Path(folder), structs, options or {}, constants
        self._variant: Callable[..., Kernel] = functools.lru_cache(None, typed=True)(self._load)

    def __call__(self, name: str, /, **constants: Constant) -> Kernel:
        return self._variant(name, **constants)

    def _load(self, name: str, /, **constants: Constant) -> Kernel:
        path = self._folder / f"{name}.cu"
        words = re.findall(r"\w+", re.sub("//.*", "", Kernel.read(path)))
        return Kernel.from_file(
            path,
            name,
            constants=self._constants | constants,
            options=self._options.get(name, ()),
            include_dirs=[INCLUDE],
            structs=[struct for struct in self._structs if struct.name in words],
        )
