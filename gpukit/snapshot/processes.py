"""Starts the agent, which runs asv, and sees that nothing it started outlives it.

Requests go to its standard input as lines of JSON. Its output is a log, in which an answer is a line that starts with
its token. The token is also in the environment of all its descendants, which is how they are found again: asv gives
each a process group of its own, and after a kill they have no parent.
"""

import collections
import contextlib
import json
import os
import queue
import secrets
import shlex
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil

from gpukit.errors import SetupError

TOKEN = "GPUKIT_SNAPSHOT"
POLL_SECONDS = 0.25
MAX_LOG_LINES = 5000


class InterruptError(Exception):
    """The caller wanted to wait no longer."""


class AgentDiedError(Exception):
    pass


def reap(prefix: str) -> None:
    """Kill this user's other processes whose token starts with `prefix`, and those that they start meanwhile."""
    for _ in range(50):
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                mine = process.pid != os.getpid() and process.uids().real == os.getuid()
                if mine and process.environ().get(TOKEN, "").startswith(prefix):
                    process.kill()
                    found.append(process)
        if not found:
            return
        psutil.wait_procs(found, timeout=0.05)


def shell_lines(setup: Sequence[str], *, strict: bool) -> list[str]:
    """Return the set-up lines. If `strict`, one that fails ends the script, lest the suite skip everything."""
    return ["set -e", *setup] if strict and setup else list(setup)


class Agent:
    """The process that runs asv. `python` is the user's command for it, and `setup` is bash to run first."""

    def __init__(
        self,
        root: Path,
        mark: str,
        *,
        python: str | None = None,
        setup: Sequence[str] = (),
        variables: Mapping[str, str] = {},
        echo: Callable[[str], None] | None = None,
    ) -> None:
        self._token = f"{mark}-{secrets.token_hex(8)}"
        self._log = collections.deque[str](maxlen=MAX_LOG_LINES)
        self._answers = queue.SimpleQueue[dict[str, Any] | None]()
        self._echo = echo
        # As arguments, the variables also reach a container that is given none of the environment.
        command = [*(shlex.split(python or "") or [sys.executable]), "-u", "-m", "gpukit.snapshot.agent", self._token]
        command += [f"{name}={value}" for name, value in variables.items()]
        script = "\n".join([*setup, 'exec "${gpukit_agent[@]}" <&9 9<&-'])
        self._process = subprocess.Popen(
            ["bash", "-c", f'gpukit_agent=("$@"); set --; exec 9<&0 </dev/null\n{script}', "set-up", *command],
            cwd=root,
            env={**os.environ, **variables, TOKEN: self._token},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # it must outlive a kill of this process group, to clear up
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def ask(self, action: str, stop: Callable[[], bool] = lambda: False, /, **arguments: Any) -> dict[str, Any]:
        """Wait for its answer, unless `stop` comes true first. An error that it names is raised as a SetupError."""
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps([action, arguments]).encode() + b"\n")
            self._process.stdin.flush()
        while not stop():
            try:
                answer = self._answers.get(timeout=POLL_SECONDS)
            except queue.Empty:
                if self._process.poll() is not None:
                    reap(self._token)  # an orphan may hold its output open
                continue
            if answer is None:
                self.close()
                raise AgentDiedError(f"exit status {self._process.returncode}")
            if "error" in answer:
                raise SetupError(answer["error"])
            return answer
        raise InterruptError

    def take_log(self) -> str:
        return "".join(self._log.popleft() for _ in range(len(self._log)))

    def close(self) -> None:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.close()  # at this, it ends its descendants and removes their files
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        self._process.kill()
        self._process.wait()
        reap(self._token)
        self._reader.join(1)

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            for line in output:
                text, found, answer = line.decode(errors="replace").partition(f"{self._token} answers ")
                if text.strip():
                    self._log.append(text[-10_000:])
                    if self._echo:
                        self._echo(text.rstrip())
                if found and answer.endswith("\n"):
                    self._answers.put(json.loads(answer))
        self._answers.put(None)
