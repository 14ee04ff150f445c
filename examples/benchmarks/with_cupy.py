import numpy as np

from gpukit.bench import GpuBenchmark, Work

from . import needs


class SortInPlace(GpuBenchmark):
    """Sorting changes its input, so `reset` shuffles it again."""

    params, param_names = [[2**22]], ["n"]

    def prepare(self, n: int) -> None:
        self.cupy = needs("cupy")
        self.shuffled = self.cupy.asarray(np.random.default_rng(0).permutation(n).astype(np.int32))
        self.keys = self.shuffled.copy()

    def reset(self, n: int) -> None:
        self.cupy.copyto(self.keys, self.shuffled)

    def run(self, n: int) -> None:
        self.keys.sort()

    def check(self, n: int) -> None:
        assert (self.keys.get() == np.arange(n)).all()

    def work(self, n: int) -> Work:
        return Work(bytes=8 * n, items=n)
