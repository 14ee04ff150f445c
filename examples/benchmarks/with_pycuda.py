import numpy as np

from gpukit.bench import GpuBenchmark, Work

from . import needs

SOURCE = """
__global__ void twice(const float* x, float* y, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = 2 * x[i];
}
"""


class Twice(GpuBenchmark):
    params, param_names = [[2**24]], ["n"]

    def prepare(self, n: int) -> None:
        needs("pycuda.autoprimaryctx")  # importing it starts CUDA, so it must not be at the top
        gpuarray = needs("pycuda.gpuarray")
        self.kernel = needs("pycuda.compiler").SourceModule(SOURCE).get_function("twice")
        self.host = np.random.default_rng(0).random(n, np.float32)
        self.x, self.y = gpuarray.to_gpu(self.host), gpuarray.empty(n, np.float32)

    def run(self, n: int) -> None:
        self.kernel(self.x, self.y, np.int32(n), grid=(-(-n // 256), 1), block=(256, 1, 1))

    def check(self, n: int) -> None:
        assert (self.y.get() == 2 * self.host).all()

    def work(self, n: int) -> Work:
        return Work(bytes=8 * n, items=n)
