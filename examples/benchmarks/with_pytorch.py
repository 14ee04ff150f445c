from gpukit.bench import GpuBenchmark, Work

from . import needs


class MatrixProduct(GpuBenchmark):
    """On a stream of its own, which it names in `stream`."""

    params, param_names = [[2048]], ["n"]

    def prepare(self, n: int) -> None:
        self.torch = torch = needs("torch")
        self.a, self.b, self.out = torch.rand(3, n, n, device="cuda")
        self.side = torch.cuda.Stream()
        self.stream = self.side.cuda_stream

    def run(self, n: int) -> None:
        with self.torch.cuda.stream(self.side):
            self.torch.mm(self.a, self.b, out=self.out)

    def check(self, n: int) -> None:
        assert self.out[-1].cpu().allclose(self.a[-1].cpu() @ self.b.cpu(), rtol=1e-4)

    def work(self, n: int) -> Work:
        return Work(bytes=12 * n * n, flops=2 * n**3)
