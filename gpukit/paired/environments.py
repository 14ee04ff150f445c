"""An asv environment for each side of a paired run, with that side's commit installed. They are kept between runs."""

import contextlib
import copy
import io
import logging
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asv import util
from asv.benchmarks import Benchmarks
from asv.config import Config
from asv.environment import get_environments
from asv.plugin_manager import plugin_manager
from asv.repo import get_repo
from asv.runner import Spawner

from gpukit.bench import optional
from gpukit.errors import ArgumentError, SetupError
from gpukit.paired import working_tree
from gpukit.report.git import commit_named, git
from gpukit.report.project import Project

SIDES = ("base", "head")
"""Their folders' names are equally long, since even the length of a path can move a time on the CPU."""

MAX_LOG = 3000


class BuildError(SetupError):
    """A commit does not build."""


@dataclass(frozen=True)
class Side:
    """A commit in asv's `environment`. `date` is in milliseconds, and `suite` is the folder of the benchmarks."""

    commit: str
    date: int
    environment: Any
    suite: Path

    @property
    def python(self) -> str:
        return str(self.environment.find_executable("python"))

    def setup_cache(self, benchmark: str, timeout: float) -> tuple[str | None, str | None]:
        """A new folder with its result, or else its output."""
        with _asv_at_work("cannot run setup_cache"):
            folder, output = Spawner(self.environment, self.suite).create_setup_cache(benchmark, timeout, "{}")
        return folder, output


class SideBuilder:
    """Builds both sides. The current folder must be the project's root, since asv's paths are relative."""

    def __init__(self, project: Project, folder: Path, report: Callable[[str], None]) -> None:
        self._project, self._folder, self._report = project, folder, report
        with _asv_at_work("cannot open the project"):
            self._config = Config.from_json(copy.deepcopy(project.config))
            for plugin in self._config.plugins:
                plugin_manager.import_plugin(plugin)
            self._repo = get_repo(self._config)
            self._repo.pull()

    def resolve(self, name: str | None) -> str:
        """A commit's hash. None stands for the working tree."""
        folder = self._project.repository
        if name is None:
            if not os.path.isdir(self._config.repo):  # noqa: PTH112
                raise SetupError("asv's `repo` is remote, so there is no working tree; name HEAD")
            made = (self._project.root / getattr(self._config, key) for key in ("results_dir", "env_dir", "html_dir"))
            return working_tree.commit(folder, [*made, self._project.root / ".asv"])
        if commit := commit_named(folder, name):
            return commit
        raise ArgumentError(f"git knows no commit {name} in {folder.resolve()}")

    def sides(self, base: str, head: str) -> Iterator[tuple[Side, Side]]:
        """Yield both sides for each environment. Those that differ only in variables share their folders."""
        found = [self._environments(side) for side in SIDES]
        for old, new in zip(*found, strict=True):
            yield self._install(old, base, "base"), self._install(new, head, "head")

    def discover(self, side: Side) -> Any:
        """Return asv's object for the suite, without the optional cases."""
        alone = copy.copy(self._config)
        alone.branches = []  # or asv would try them, if this commit fails
        with _asv_at_work("cannot import the benchmarks"):
            return optional.leave_out(Benchmarks.discover(alone, self._repo, [side.environment], [side.commit]), alone)

    def _environments(self, side: str) -> list[Any]:
        config = copy.copy(self._config)
        config.env_dir = str(self._folder / side)
        with _asv_at_work("cannot list asv's environments"):
            found = list(get_environments(config, None))
        if not found or not all(environment.can_install_project() for environment in found):
            raise SetupError("a paired run installs two commits, so it needs an `environment_type` such as virtualenv")
        return found

    def _install(self, environment: Any, commit: str, side: str) -> Side:
        if environment.installed_commit_hash != commit:
            self._report(f"Building the {side}, {commit[:8]}, in {environment.name}")
        with _asv_at_work(f"cannot build the {side}, {commit[:8]}", BuildError):
            environment.create()
            origin = self._project.repository.resolve()
            if git(origin, "rev-parse", "--is-shallow-repository") == "true":  # asv's clone of it shares no objects
                environment.checkout_project(self._repo, "HEAD")
                git(Path(environment._build_root), "fetch", "--update-shallow", str(origin), commit)
            environment.install_project(self._config, self._repo, commit)
            return Side(commit, self._repo.get_date(commit), environment, self._project.suite.resolve())


@contextlib.contextmanager
def _asv_at_work(failure: str, kind: type[SetupError] = SetupError) -> Iterator[None]:
    """Keeps asv's log off the screen, unless it fails."""
    log, root = io.StringIO(), logging.getLogger()
    handlers, root.handlers = root.handlers, [logging.StreamHandler(log)]
    try:
        with contextlib.redirect_stdout(log):
            yield
    except (util.UserError, util.ProcessError, RuntimeError) as error:
        if isinstance(error.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise kind(f"{failure}: {error}\n{log.getvalue()[-MAX_LOG:]}".strip()) from None
    finally:
        root.handlers = handlers
