"""PyTorch and CuPy, called as their users would. Either is skipped unless it is installed.

Neither has an exclusive sum, so theirs is inclusive. Neither sorts pairs, so they sort indices and gather.
"""

import dataclasses
from typing import Any

from .. import tensors, training
from ..calls import CallCost, Calls
from ..harness import PEER_SERIES, needs, only_series
from ..jobs import BINS, TARGETS, Arrays, Job, Runner, Timed


def _checker(a: Arrays) -> Any:
    return lambda result: a.check(*(result if isinstance(result, tuple) else (result,)), inclusive=True)


def with_torch(job: Job) -> Runner:
    """PyTorch has few operations on wide unsigned integers, so it gets the same bits as signed ones."""
    torch = needs("torch")
    torch.cuda.empty_cache()
    a = Arrays(dataclasses.replace(job, dtype=job.dtype.removeprefix("u")))
    x, out = (torch.as_tensor(array, device="cuda") for array in (a.x, a.out))
    extra = a.extra and torch.as_tensor(a.extra, device="cuda")

    def pairs() -> tuple:
        keys, order = torch.sort(x, stable=True)
        return keys, extra.view(torch.int32)[order]

    calls = {
        "scan": lambda: torch.cumsum(x, 0, dtype=x.dtype, out=out),
        "reduce": lambda: torch.sum(x, dtype=x.dtype),
        "select": lambda: x[extra],
        "histogram": lambda: torch.histc(x, BINS, 0, 1),
        "sort": lambda: torch.sort(x).values,
        "pairs": pairs,
    }
    return calls[job.operation], _checker(a)


def with_cupy(job: Job) -> Runner:
    cupy = needs("cupy")
    cupy.get_default_memory_pool().free_all_blocks()
    a = Arrays(job)
    x, out, extra = (array and cupy.asarray(array) for array in (a.x, a.out, a.extra))

    def pairs() -> tuple:
        order = cupy.argsort(x)
        return x[order], extra[order]

    calls = {
        "scan": lambda: cupy.cumsum(x, dtype=x.dtype, out=out),
        "reduce": lambda: cupy.sum(x, dtype=x.dtype),
        "select": lambda: x[extra],
        "histogram": lambda: cupy.histogram(x, BINS, (0, 1))[0],
        "sort": lambda: cupy.sort(x),
        "pairs": pairs,
    }
    return calls[job.operation], _checker(a)


@only_series(*PEER_SERIES)
class Frameworks(Timed):
    """The jobs of the scoreboard's primitives."""

    params, param_names = [["PyTorch", "CuPy"], list(TARGETS)], ["library", "job"]
    one_process, repeat, timeout = True, (5, 100, 0.1), 900.0

    def choose(self, library: str, name: str) -> tuple:
        return with_torch if library == "PyTorch" else with_cupy, TARGETS[name]


def tensors_with_torch(job: tensors.Job) -> Runner:
    torch = needs("torch")
    torch.cuda.empty_cache()
    x, out = torch.from_dlpack(job.on_device()), tuple(map(torch.from_dlpack, job.results()))
    calls = {
        "scan": lambda: [torch.cumsum(x, job.axis, out=out[0])],
        "sort": lambda: torch.sort(x, stable=True, out=out),
        "topk": lambda: torch.topk(x, job.k, out=out),
        "unique": lambda: torch.unique(x, return_inverse=True),
    }
    return calls[job.operation], job.check


def tensors_with_cupy(job: tensors.Job) -> Runner:
    cupy = needs("cupy")
    if job.dtype == "bfloat16":
        raise NotImplementedError("CuPy does not sort bfloat16")
    cupy.get_default_memory_pool().free_all_blocks()
    x = cupy.asarray(job.on_device())

    def gathered(indices: Any) -> tuple:
        return cupy.take_along_axis(x, indices, -1), indices

    def topk() -> tuple:
        best = cupy.argpartition(x, -job.k)[-job.k :]
        return gathered(best[cupy.argsort(-x[best])])

    calls = {
        "scan": lambda: [cupy.cumsum(x, job.axis)],
        "sort": lambda: gathered(cupy.argsort(x)),
        "topk": topk,
        "unique": lambda: cupy.unique(x, return_inverse=True),
    }
    return calls[job.operation], job.check


@only_series(*PEER_SERIES)
class Tensors(Timed):
    """The scoreboard's jobs on tensors."""

    params, param_names = [["PyTorch", "CuPy"], list(tensors.TARGETS)], ["library", "job"]
    one_process, repeat, timeout = True, (5, 100, 0.1), 900.0

    def choose(self, library: str, name: str) -> tuple:
        return tensors_with_torch if library == "PyTorch" else tensors_with_cupy, tensors.TARGETS[name]


class TorchCalls(CallCost):
    """What benchmarks/calls.py times, in PyTorch. Its sort always gives the indices too."""

    params = [["scan", "sort"]]

    def track_wall(self, operation: str) -> float:
        return self.seconds(operation)

    def scan(self, x: Any, out: Any) -> Calls:
        cumsum = self.torch.cumsum
        return lambda: cumsum(x, 0, out=out), lambda: out[-1] == x.sum()

    def sort(self, x: Any, out: Any) -> Calls:
        sort, both = self.torch.sort, (out, x.long())
        return lambda: sort(x, out=both), lambda: out.tolist() == sorted(x.tolist())


class TorchTrain(training.Step):
    """PyTorch's EmbeddingBag with sparse gradients, which has a row for every id and so needs no hashing."""

    def trainer(self, torch: Any, optimizer: str) -> training.Trainer:
        zeros = torch.zeros(training.ROWS, training.DIM, device="cuda")
        layer = torch.nn.EmbeddingBag.from_pretrained(zeros, freeze=False, mode="sum", sparse=True)
        stepper = {"sgd": torch.optim.SGD, "adagrad": torch.optim.Adagrad}[optimizer](layer.parameters(), training.LR)

        def step(ids: Any, offsets: Any) -> None:
            stepper.zero_grad()
            layer(ids, offsets).sum().backward()
            stepper.step()

        return layer, step
