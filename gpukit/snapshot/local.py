"""Runs a plan's shards on this machine, with a worker for each GPU of the first one's model."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from gpukit.bench.machine import visible_gpus
from gpukit.snapshot.folder import Folder
from gpukit.snapshot.plan import Plan
from gpukit.snapshot.processes import shell_lines
from gpukit.snapshot.task import Task


def run(folder: Folder, plan: Plan, report: Callable[[str], None]) -> None:
    """An error in one worker stops them all, as does Ctrl-C."""
    free, stopping, counting = queue.SimpleQueue[str](), threading.Event(), threading.Lock()
    for gpu in (visible_gpus() or [""] * plan.parallelism)[: plan.parallelism]:
        free.put(gpu)
    done = plan.total - sum(map(plan.size, range(len(plan.shards))))

    def count(line: str) -> None:
        nonlocal done
        with counting:
            done += 1
            report(f"[{done}/{plan.total}] {line}")

    def work(shard: int) -> None:
        if stopping.is_set() or folder.cancellation.exists():
            return
        gpu, setup = free.get(), shell_lines(plan.settings.setup, strict=True)
        try:
            Task(
                folder, plan, shard, stopping.is_set, count, setup=setup, variables={"CUDA_VISIBLE_DEVICES": gpu}
            ).run()
        finally:
            free.put(gpu)

    with ThreadPoolExecutor(plan.parallelism) as pool:
        try:
            tasks = [pool.submit(work, shard) for shard in range(len(plan.shards))]
            wait(tasks, return_when=FIRST_EXCEPTION)
        finally:
            stopping.set()
    for task in tasks:
        task.result()
