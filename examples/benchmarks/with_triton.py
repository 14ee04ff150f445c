import contextlib

from gpukit.bench import GpuBenchmark, Work

from . import needs

with contextlib.suppress(ImportError):
    import triton
    import triton.language as tl

    @triton.jit
    def softmax(source, target, COLUMNS: tl.constexpr):
        at = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
        row = tl.load(source + at)
        weights = tl.exp(row - tl.max(row))
        tl.store(target + at, weights / tl.sum(weights))


class Softmax(GpuBenchmark):
    """Triton compiles in the first call, which is never timed."""

    params, param_names = [[{"name": "wide", "rows": 8192, "columns": 4096}]], ["shape"]

    def prepare(self, shape: dict[str, int]) -> None:
        torch, _ = needs("torch"), needs("triton")
        self.x, self.y = torch.randn(2, shape["rows"], shape["columns"], device="cuda")

    def run(self, shape: dict[str, int]) -> None:
        softmax[(shape["rows"],)](self.x, self.y, shape["columns"])

    def check(self, shape: dict[str, int]) -> None:
        assert self.y.allclose(self.x.softmax(dim=1), rtol=1e-4)

    def work(self, shape: dict[str, int]) -> Work:
        return Work(bytes=self.x.nbytes + self.y.nbytes, items=shape["rows"])
