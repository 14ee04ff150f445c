"""An asv environment for each commit, with the project installed, so that a task needs no network and writes to none.

asv has one environment, into which it installs one commit after another. Here that working copy moves to each commit's
own path for the install, since builds record their paths, and leaves behind a frozen copy. This runs in the agent.
"""

import contextlib
import copy
import dataclasses
import functools
import json
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from asv import util
from asv.console import log
from asv.environment import get_environments
from asv.repo import get_repo

from gpukit.errors import SetupError
from gpukit.snapshot import relocate
from gpukit.snapshot.builds import WORKING, Build

# What a benchmark can import: without the current folder, and the first on the path where there are two.
_LIST_PACKAGES = (
    "import sys; sys.path = [folder for folder in sys.path if folder]; "
    "import importlib.metadata as m, json, platform; "
    "found = {d.metadata['Name']: d.version for d in reversed(list(m.distributions()))}; "
    "print(json.dumps(dict(found, python=platform.python_version())))"
)


class EnvironmentStore:
    def __init__(self, config: Any, folder: Path, chosen: Sequence[str]) -> None:
        self.config, self._folder, self._chosen = config, folder, chosen
        found = self._environments(WORKING)
        if not found:
            raise SetupError("asv has no environment that it can make; its output above says why")
        self.names = list(found)
        self.installs = all(environment.can_install_project() for environment in found.values())

    @functools.cached_property
    def repo(self) -> Any:
        repo = get_repo(self.config)
        repo.pull()
        return repo

    def environment(self, commit: str, name: str) -> Any:
        """Return asv's object for an environment that has been prepared."""
        environment = self._named(commit, name)
        environment._is_setup = True  # or asv would check it, and write to it
        return environment

    def build(self, commit: str, name: str) -> Build | None:
        """The outcome of preparing it, unless that is gone or was under other commands."""
        build, environment = Build.read(self._folder, commit, name), self._named(commit, name)
        stale = build and build.built and environment.can_install_project()
        return None if stale and environment.installed_commit_hash != commit else build

    def prepare(self, commit: str, name: str, *, again: bool) -> Build:
        """Build a commit unless that is done. With `again`, a build that failed is tried once more."""
        if (build := self.build(commit, name)) and (build.built or not again):
            return build
        Build.path(self._folder, commit, name).unlink(missing_ok=True)
        (self._folder / commit).mkdir(parents=True, exist_ok=True)
        environment, build = self._named(commit, name), Build(self.repo.get_date(commit))
        if environment.can_install_project() and not self._is_frozen(environment, commit):
            build = self._install(environment, commit, name, build)
        if build.built:
            listed = self.environment(commit, name).run(["-B", "-c", _LIST_PACKAGES], dots=False)
            build = dataclasses.replace(build, packages=json.loads(listed.splitlines()[-1]))
        build.write(self._folder, commit, name)
        return build

    def _is_frozen(self, environment: Any, commit: str) -> bool:
        """Environments that differ only in their run-time variables share a folder."""
        frozen = relocate.stamp(self._folder / commit / environment.dir_name).exists()
        return frozen and environment.installed_commit_hash == commit

    def _install(self, environment: Any, commit: str, name: str, build: Build) -> Build:
        place, working = (self._folder / at / environment.dir_name for at in (commit, WORKING))
        relocate.move_in(working, place)
        environment = self._named(commit, name)  # it has read what was installed at its path
        environment.create()
        # A cached build, or a finished install, could hold the path of another commit.
        shutil.rmtree(place / "asv-build-cache", ignore_errors=True)
        (place / "asv-install-status.json").unlink(missing_ok=True)
        start = time.monotonic()
        try:
            environment.install_project(self.config, self.repo, commit)
        except util.ProcessError as error:
            log.error(f"{commit[:8]} does not build, so its benchmarks will be recorded as failed")
            build = dataclasses.replace(build, failure=f"{error}\n{error.stdout}\n{error.stderr}"[-20_000:])
        build = dataclasses.replace(build, seconds=time.monotonic() - start)
        if self.config.build_command == []:  # it runs from its checkout, where the tasks may write no bytecode
            with contextlib.suppress(util.ProcessError):
                environment.run(["-m", "compileall", "-qq", str(place / "project")], display_error=False, dots=False)
        relocate.move_out(place, working, self._folder.glob(f"*/{environment.dir_name}"))
        return build

    def _named(self, commit: str, name: str) -> Any:
        if environment := self._environments(commit).get(name):
            return environment
        raise SetupError(f"asv cannot use the environment {name} on this machine, or no longer has it")

    def _environments(self, commit: str) -> dict[str, Any]:
        config = copy.copy(self.config)
        config.env_dir = str(self._folder / commit)
        return {found.name: found for found in get_environments(config, self._chosen, verbose=commit == WORKING)}
