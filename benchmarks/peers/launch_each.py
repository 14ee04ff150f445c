"""The plain design, in plain PyCUDA: one prepared launch for each expression."""

from pathlib import Path
from typing import Any

from ..harness import bench, needs, needs_compiler, needs_jit, only_series
from ..oracle import verify
from ..population import SHAPES, Workload

BLOCK = 128


def kernel() -> Any:
    """The source, with gpukit's numbering of the operators."""
    constants = {op.name: int(op) for op in needs("gpukit.expr").Op}
    return needs("gpukit.runtime").Kernel.from_file(Path(__file__).with_suffix(".cu"), "evaluate", constants=constants)


@only_series()  # the launches are the whole call, and the GPU mostly idles
class LaunchEach(bench.GpuBenchmark):
    """The workloads of expr.Matrix and expr.Loss. So many launches fill the queue, so it is timed ungated."""

    params, param_names = [["matrix", "loss.small", "loss.medium"]], ["job"]
    repeat = (3, 20, 1.0)

    def prepare(self, job: str) -> None:
        needs_compiler()
        expr, runtime = needs("gpukit.expr"), needs("gpukit.runtime")
        needs("pycuda.autoprimaryctx")
        self.driver, self.loss = needs("pycuda.driver"), job != "matrix"
        self.module = self.driver.module_from_buffer(needs_jit("compiler").build(kernel().unit, runtime.device().arch))
        self.function = self.module.get_function("evaluate").prepare("PPiPiiPPP")

        count, rows = SHAPES[job.partition(".")[2] or "small"]
        self.workload = work = Workload.make(count, rows)
        postfix = expr.parse(work.expressions)
        self.arrays = [runtime.to_device(a) for a in (postfix.ops, postfix.args, work.X, work.y, work.params)]
        ops, args, X, y, params = self.arrays
        self.out = runtime.empty(count if self.loss else (count, rows))
        self.grid, starts = (-(-rows // BLOCK), 1), postfix.starts.tolist()
        self.launches = [
            (
                ops.pointer + starts[i],
                args.pointer + starts[i] * args.strides[0],
                starts[i + 1] - starts[i],
                X.pointer,
                *X.shape,
                params.pointer + i * params.strides[0],
                y.pointer if self.loss else 0,
                self.out.pointer + i * self.out.strides[0],
            )
            for i in range(count)
        ]

    def run(self, job: str) -> None:
        if self.loss:
            self.driver.memset_d32(self.out.pointer, 0, self.out.size)
        launch, grid, block = self.function.prepared_call, self.grid, (BLOCK, 1, 1)
        for arguments in self.launches:
            launch(grid, block, *arguments)

    def check(self, job: str) -> None:
        verify(self.workload, self.out.numpy())
