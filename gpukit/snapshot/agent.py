"""The process that runs asv for a snapshot, in the project's folder, after the set-up lines and in any container.

asv changes folder, loads the project's plugins and cannot be stopped part-way, so it is kept out of the other
processes. processes.py has the other end of this one's input and output.
"""

import json
import os
import queue
import shutil
import signal
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from asv import util
from asv.config import Config
from asv.console import log
from asv.plugin_manager import plugin_manager

from gpukit.errors import Error
from gpukit.report.project import Project
from gpukit.snapshot import survey
from gpukit.snapshot.environments import EnvironmentStore
from gpukit.snapshot.measuring import Bench, named_machine
from gpukit.snapshot.plan import machine_key
from gpukit.snapshot.processes import TOKEN, reap


class Actions:
    def open(self, root: str, environments: str, chosen: list[str]) -> dict[str, Any]:
        os.chdir(root)
        config = Config.from_json(Project.find(root).config)
        for plugin in config.plugins:
            plugin_manager.import_plugin(plugin)
        self._store = EnvironmentStore(config, Path(environments), chosen)
        return {}

    def survey(self, **request: Any) -> dict[str, Any]:
        return survey.survey(self._store, **request)

    def prepare(self, commit: str, environment: str, again: bool) -> dict[str, Any]:
        self._store.prepare(commit, environment, again=again)
        return {}

    def machine(self, name: str | None) -> dict[str, Any]:
        return {"machine": machine_key(named_machine(name))}

    def begin(self, benchmarks: dict[str, Any], machine: str | None) -> dict[str, Any]:
        self._bench = Bench(self._store, benchmarks, machine)
        return {"machine": machine_key(self._bench.machine)}

    def measure(self, **request: Any) -> dict[str, Any]:
        return self._bench.measure(**request)


def main(token: str, *variables: str) -> None:
    os.environ.update({TOKEN: token, **dict(variable.split("=", 1) for variable in variables)})
    tempfile.tempdir = scratch = tempfile.mkdtemp(prefix="gpukit-")
    speaking = threading.RLock()

    def leave(status: int) -> NoReturn:
        with speaking:  # and never again, since what follows would be answered as a crash of the benchmark
            reap(token)
            shutil.rmtree(scratch, ignore_errors=True)
            os._exit(status)

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda number, _: leave(128 + number))
    requests, actions = _listen(lambda: leave(0)), Actions()
    log.enable(False)
    try:
        while True:
            action, arguments = json.loads(requests.get())
            answer = _answer(getattr(actions, action), arguments, own_errors_only=action == "measure")
            log.flush()
            with speaking:
                print(f"\n{token} answers {json.dumps(answer)}", flush=True)
    except BaseException:
        traceback.print_exc()
    finally:
        leave(1)


def _listen(at_end: Callable[[], None]) -> queue.SimpleQueue[bytes]:
    """The end of the input means that the caller has finished, or died. No benchmark gets to read from it."""
    requests, source = queue.SimpleQueue[bytes](), os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def read() -> None:
        for line in source:
            requests.put(line)
        at_end()

    threading.Thread(target=read, daemon=True).start()
    return requests


def _answer(action: Callable[..., dict[str, Any]], arguments: dict[str, Any], own_errors_only: bool) -> dict[str, Any]:
    """Run an action. An error of asv's while it measures may be the benchmark's doing, so it counts as a crash."""
    try:
        return action(**arguments)
    except Error as error:
        return {"error": str(error)}
    except (util.UserError, util.ProcessError, OSError) as error:
        if own_errors_only:
            raise
        return {"error": f"asv: {error}"}


if __name__ == "__main__":
    main(*sys.argv[1:])
