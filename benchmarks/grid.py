"""The primitives and their peers across type, size and key entropy. They run only with GPUKIT_GRID=1."""

from .harness import only_series
from .jobs import DRAWS, Job, Timed, with_gpukit
from .peers import cub, frameworks

LIBRARIES = {"gpukit": with_gpukit, "CUB": cub.with_cub, "PyTorch": frameworks.with_torch, "CuPy": frameworks.with_cupy}
SIZES = [2**power for power in range(16, 29, 2)]
TYPES = {
    "scan": ["int32", "int64", "float32"],
    "reduce": ["float32", "float64", "int32"],
    "select": ["int32", "int64", "uint8"],
    "histogram": ["float32", "float64"],
    "sort": ["uint32", "uint64", "float32"],
    "pairs": ["uint64", "uint32"],
}


def _grid(operation: str) -> type[Timed]:
    sorts = operation in ("sort", "pairs")

    @only_series("ps_per_item", "control", "marks")
    class Grid(Timed):
        params = [list(LIBRARIES), TYPES[operation], SIZES, *([list(DRAWS)] if sorts else [])]
        param_names = ["library", "dtype", "n", *(["entropy"] if sorts else [])]
        one_process, repeat, timeout = True, (5, 30, 0.05), 1800.0

        def choose(self, library: str, dtype: str, n: int, entropy: str = "uniform") -> tuple:
            if library in ("PyTorch", "CuPy") and (dtype, entropy) != (TYPES[operation][0], "uniform"):
                raise NotImplementedError(f"{library} is timed on the first type alone")
            if library == "CUB":
                cub.build([(name, each) for name, dtypes in TYPES.items() for each in dtypes])
            return LIBRARIES[library], Job(operation, dtype, n, entropy)

    Grid.__name__ = Grid.__qualname__ = operation.capitalize()
    return Grid


Scan, Reduce, Select, Histogram, Sort, Pairs = map(_grid, TYPES)
