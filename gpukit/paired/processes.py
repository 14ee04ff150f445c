"""Starts worker.py in a side's environment, asks it for steps, and ends it."""

import contextlib
import json
import os
import random
import select
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from gpukit.command import variables_of
from gpukit.paired.environments import Side

MAX_OUTPUT = 20_000
POLL_SECONDS = 0.25


class EndedError(Exception):
    """The case cannot go on in this process: it has `failed`, or else it was skipped."""

    def __init__(self, output: str, *, failed: bool) -> None:
        self.output, self.failed = output, failed


class Worker:
    def __init__(self, side: Side) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="gpukit-", ignore_cleanup_errors=True)
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        (requests, asking), (hearing, answers), (starting, started) = os.pipe(), os.pipe(), os.pipe()
        self._starting, theirs = os.fdopen(starting, "rb"), (requests, answers, started)
        self._requests, self._answers, self._read = os.fdopen(asking, "wb", 0), os.fdopen(hearing, "rb"), 0
        try:
            self._process = subprocess.Popen(
                [side.python, str(Path(__file__).with_name("worker.py")), *map(str, theirs)],
                cwd=self._folder.name,
                env=variables_of(side.environment) | {"GPUKIT_PAD": "." * random.randrange(4096)},  # it moves the stack
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=subprocess.STDOUT,
                pass_fds=theirs,
                start_new_session=True,  # Ctrl-C is for the command, which then ends its workers
            )
        finally:
            for descriptor in theirs:
                os.close(descriptor)

    def send(self, action: str, **arguments: Any) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._requests.write(json.dumps([action, arguments]).encode() + b"\n")

    def await_start(self, timeout: float) -> None:
        """Wait until the worker has done its imports. If they fail, its first request says so."""
        select.select([self._starting], [], [], timeout)

    def receive(self, timeout: float) -> Any:
        deadline = time.monotonic() + timeout
        # A child of the benchmark may hold the pipe open after the process has died.
        while not (ready := select.select([self._answers], [], [], POLL_SECONDS)[0]) and self._process.poll() is None:
            if time.monotonic() > deadline:
                raise EndedError(f"{self.take_output()}\nTimeoutError: no answer in {timeout:g} s", failed=True)
        if not ready or not (line := self._answers.readline()).endswith(b"\n"):
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(5)  # it is still writing its traceback
            status = self._process.returncode or 0
            crash = f"\nRuntimeError: its process crashed ({signal.strsignal(-status)})" if status < 0 else ""
            raise EndedError(self.take_output() + crash, failed=True)
        if "skipped" in (reply := json.loads(line)):
            raise EndedError(self.take_output(), failed=False)
        return reply["answer"]

    def take_output(self) -> str:
        """The end of what it has printed since the last call."""
        end = os.fstat(self._output.fileno()).st_size
        start, self._read = max(self._read, end - MAX_OUTPUT), end
        return os.pread(self._output.fileno(), end - start, start).decode(errors="replace")

    def kill(self) -> None:
        """Kill the worker, and all that it has started."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        """End the worker. Its device memory is free when this returns."""
        self.kill()
        self._process.wait()
        for file in (self._requests, self._answers, self._starting, self._output):
            file.close()
        self._folder.cleanup()
