"""One process of a pair. It runs as a script in an asv environment, where gpukit may be old or absent.

Requests arrive as lines of JSON on one pipe, and each is answered on another. An error ends the process, with its
traceback in the output, and so does the end of the requests. A third pipe is closed once the imports are done.
"""

from __future__ import annotations

import json
import os
import pickle
import sys
from pathlib import Path
from typing import Any


class PlainTurns:
    """The steps of gpukit.bench.turns.Turns, for asv's own kinds of benchmark."""

    def __init__(self, benchmarks: dict[str, Any]) -> None:
        self._benchmarks = benchmarks

    def warm_up(self) -> None:
        for method, benchmark in self._benchmarks.items():
            if benchmark.type == "time" and (benchmark.warmup_time or not benchmark.number):
                self._choose(method, repeat=1, min_run_count=1)
                self._choose(method, number=benchmark.do_run()["number"], warmup_time=0)

    def turn(self, method: str, seconds: float) -> list[Any]:
        benchmark = self._benchmarks[method]
        if benchmark.type == "time":
            self._choose(method, repeat=(1, 10**6, seconds), min_run_count=1)
        value = benchmark.do_run()
        return list(value["samples"]) if isinstance(value, dict) and "samples" in value else [value]

    def observe(self) -> None:
        pass

    def finish(self, disassemble: bool) -> dict[str, Any]:
        return {"series": {}, "record": {}}

    def close(self) -> None:
        pass

    def _choose(self, method: str, **attributes: Any) -> None:
        """Set a benchmark's attributes. asv reads them at each `setup`, first from its extra parameters."""
        benchmark = self._benchmarks[method]
        for name, value in attributes.items():
            setattr(benchmark._attr_sources[0], name, value)
        benchmark._load_vars()


def continue_in_a_child() -> None:
    """A new program's peak memory starts at that of the one that started it, which would hide a smaller peak."""
    if child := os.fork():
        status = os.waitpid(child, 0)[1]
        if os.WIFSIGNALED(status):
            os.kill(os.getpid(), os.WTERMSIG(status))
        os._exit(1)


class Actions:
    def open(self, suite: str, names: dict[str, str], cache: str | None, checked: bool, padded: bool) -> dict[str, Any]:
        """Prepare a case for the methods in `names`, which has asv's name for each."""
        from asv_runner.discovery import get_benchmark_from_name

        found = {method: get_benchmark_from_name(suite, name, {"rounds": 1}) for method, name in names.items()}
        first = next(iter(found.values()))
        if first.type == "peakmemory" and (cache or not first.setup_cache_key):
            continue_in_a_child()
        instance = getattr(first.func, "__self__", None)
        on_gpu = hasattr(instance, "_take_turns") and set(names) <= {"time_device", "time_call"}
        self._benchmarks = [first] if on_gpu else list(found.values())
        if first.setup_cache_key and not (on_gpu and getattr(first._setup_cache, "empty", False)):
            if cache is None:
                return {"needs_cache": True}
            os.chdir(cache)
            value = pickle.loads(Path("cache.pickle").read_bytes())  # noqa: S301  (asv has just written it for this run)
            for benchmark in self._benchmarks if value is not None else []:
                getattr(benchmark, "set_cache", benchmark.insert_param)(value)  # by the version of asv's runner
        self._turns = instance._take_turns(checked=checked, padded=padded) if instance and on_gpu else PlainTurns(found)
        skipped = any(benchmark.do_setup() for benchmark in self._benchmarks)
        return {"skipped": skipped, "shares": bool(skipped or (on_gpu and getattr(instance, "one_process", False)))}

    def close(self) -> None:
        for benchmark in self._benchmarks:
            benchmark.do_teardown()
        self._turns.close()

    def __getattr__(self, step: str) -> Any:
        return getattr(vars(self)["_turns"], step)


def main(requests: str, answers: str, started: str) -> None:
    from asv_runner.benchmarks.mark import SkipNotImplemented

    os.close(int(started))
    actions = Actions()
    for descriptor in (requests, answers):
        os.set_inheritable(int(descriptor), False)
    with os.fdopen(int(requests)) as source, os.fdopen(int(answers), "w") as sink:
        for line in source:
            action, arguments = json.loads(line)
            try:
                answer = {"answer": getattr(actions, action)(**arguments)}
            except SkipNotImplemented:
                answer = {"skipped": True}
            sys.stdout.flush()
            print(json.dumps(answer), file=sink, flush=True)


if __name__ == "__main__":
    sys.path[:] = [folder for folder in sys.path if folder != str(Path(__file__).resolve().parent)]
    main(*sys.argv[1:])
