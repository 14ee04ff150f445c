"""A project that is benchmarked with asv: where its files are, and running asv in it."""

import contextlib
import copy
import functools
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import json5

from gpukit import files
from gpukit.errors import SetupError
from gpukit.extras import require
from gpukit.report.git import git, top_of
from gpukit.report.targets import Board, read_board
from gpukit.report.verdicts import Rules

CONFIG_NAMES = ("asv.conf.json", "asv.conf.jsonc")
PEERS = r"peers\."
"""The cases that are peers, unless the configuration has another pattern."""

COMMAND_SECONDS = 3600
"""How long a project's own command may run, unless the configuration has another `timeout`."""

_FOLDERS = {"results_dir": "results", "benchmark_dir": "benchmarks"}


def config_above(start: str | os.PathLike[str]) -> Path | None:
    """Find asv's configuration in `start`, or in the nearest folder above it."""
    start = Path(start).resolve()
    candidates = (folder / name for folder in (start, *start.parents) for name in CONFIG_NAMES)
    return next(filter(Path.is_file, candidates), None)


def repositories(results: str | os.PathLike[str]) -> Iterator[Path]:
    """Folders whose repository may know the commits of these results, the likeliest first."""
    yield Path(results) if Path(results).is_dir() else Path(results).parent
    for config in filter(None, map(config_above, (results, Path()))):
        with contextlib.suppress(SetupError):  # a command that needs the configuration reports that itself
            yield Project.find(config.parent).repository
    yield Path()


@functools.lru_cache(8)
def _parsed(text: str) -> Any:
    """json5 takes tens of milliseconds for a configuration, and one comparison asks for it many times."""
    return json5.loads(text)


def _has_results(root: Path) -> bool:
    return (root / "results/benchmarks.json").exists() or any(root.glob("results/*/*-*.json"))


@dataclass(frozen=True)
class Project:
    """A project that uses asv. `root` is the folder that holds asv's configuration."""

    root: Path
    config: dict[str, Any]

    @classmethod
    def find(cls, start: str | os.PathLike[str] = ".") -> Self:
        """The project in `start`, or in the nearest folder above it."""
        path = config_above(start)
        if path is None:
            where = Path(start).resolve()
            raise SetupError(f"there is no asv.conf.json in {where} or above it; `gpukit init` makes one")
        try:
            config = copy.deepcopy(_parsed(path.read_text(encoding="utf-8-sig")))
        except (OSError, ValueError, RecursionError) as error:
            raise SetupError(f"cannot read {path}: {error}") from None
        if not isinstance(config, dict):
            raise SetupError(f"{path} must hold an object")
        for key in _FOLDERS:
            if not isinstance(config.get(key, ""), str):
                raise SetupError(f"{path}: {key} must be a path")
        return cls(path.parent, _FOLDERS | config)

    @classmethod
    def find_or_assume(cls, start: str | os.PathLike[str] = ".", *, empty: bool = False) -> Self:
        """Find the project. Without asv's configuration, assume one around `results/`, here or at git's root.

        With `empty`, that folder need not exist yet.
        """
        if not config_above(start):
            here = Path(start).resolve()
            roots = here, top_of(here)
            if found := list(filter(_has_results, roots)) or [roots[1]] * empty:
                return cls.assumed(found[0])
        return cls.find(start)

    @classmethod
    def assumed(cls, root: str | os.PathLike[str]) -> Self:
        """A project without a configuration, whose repository is in `root`."""
        about = {"version": 1, "project": Path(root).name or "project", "project_url": "../", "repo": "."}
        return cls(Path(root), _FOLDERS | about)

    @property
    def results(self) -> Path:
        return self.root / str(self.config["results_dir"])

    @property
    def local_results(self) -> Path:
        """The folder that `gpukit site --benchmark` writes to, so that tracked files stay as they are."""
        return self.root / ".asv" / "results"

    @property
    def site_cache(self) -> Path:
        return self.root / ".asv" / "site" / "timelines.zip"

    @property
    def commit_url(self) -> str:
        """asv's `show_commit_url`, which a hash completes. It is empty unless it is the address of a page."""
        address = str(self.config.get("show_commit_url") or "")
        return address if address.startswith(("https://", "http://", "/")) else ""

    @property
    def suite(self) -> Path:
        return self.root / str(self.config["benchmark_dir"])

    @property
    def targets(self) -> Path:
        return self.suite / "scoreboard.toml"

    @property
    def board(self) -> Board:
        """The content of scoreboard.toml. Without that file, it has no rows."""
        return read_board(self.targets) if self.targets.exists() else Board([])

    @property
    def rules(self) -> Rules:
        return Rules(self.thresholds, self.peers)

    @property
    def thresholds(self) -> dict[str, float]:
        """asv's `regressions_thresholds`: for benchmarks that match a pattern, the least change that counts."""
        thresholds = self.config.get("regressions_thresholds") or {}
        try:
            return {
                re.compile(pattern).pattern: float(least) for pattern, least in thresholds.items() if least is not None
            }
        except (AttributeError, TypeError, ValueError, re.error) as error:
            raise SetupError(f"regressions_thresholds must map patterns to numbers: {error}") from None

    @property
    def peers(self) -> list[str]:
        """Patterns of the cases that time other projects' code: `gpukit.peers`, and the scoreboard's `peer_case`s."""
        try:
            stated = re.compile(self.config.get("gpukit", {}).get("peers", PEERS)).pattern
        except (AttributeError, TypeError, re.error) as error:
            raise SetupError(f"gpukit.peers in asv's configuration must be a pattern: {error}") from None
        rows = self.board.targets
        cases = {row.peer_case for row in rows if row.peer_case} - {row.case for row in rows}
        return [*filter(None, [stated]), *(f"{re.escape(case)}$" for case in sorted(cases))]

    @property
    def sources(self) -> dict[str, list[str]]:
        """`gpukit.sources`: for the cases that match a pattern, git's pathspecs of the code that they time."""
        sources = self._own.get("sources", {})
        with contextlib.suppress(AttributeError, TypeError, re.error):
            if all(
                re.compile(key) and isinstance(paths, list) and all(map(str.strip, paths))
                for key, paths in sources.items()
            ):
                return dict(sources)
        raise SetupError("gpukit.sources in asv's configuration must map patterns to lists of paths")

    @property
    def paths(self) -> list[str]:
        """`gpukit.paths`: git's pathspecs of all that can change a time. It is empty if the project states none."""
        paths = self._own.get("paths", [])
        if not (isinstance(paths, list) and all(isinstance(path, str) and path.strip() for path in paths)):
            raise SetupError("gpukit.paths in asv's configuration must be a list of paths")
        return paths

    @property
    def needs_gpu(self) -> bool:
        """`gpukit.needs_gpu`: whether the workflows refuse a runner that has no GPU."""
        if not isinstance(stated := self._own.get("needs_gpu", True), bool):
            raise SetupError("gpukit.needs_gpu in asv's configuration must be true or false")
        return stated

    @property
    def first_commits(self) -> dict[str, str | None]:
        """asv's `regressions_first_commits`: for a pattern, the commit up to which it is ignored, or None for all."""
        try:
            stated = (self.config.get("regressions_first_commits") or {}).items()
            return {re.compile(pattern).pattern: None if first is None else str(first) for pattern, first in stated}
        except (AttributeError, re.error) as error:
            raise SetupError(f"regressions_first_commits must map patterns to commits: {error}") from None

    @property
    def branches(self) -> list[str]:
        return list(dict.fromkeys(str(name or "HEAD") for name in self.config.get("branches") or [None]))

    @property
    def command(self) -> str | None:
        """The shell command that runs the project's own harness, if it has one in place of a suite of asv's."""
        command = self._own.get("command")
        if command is not None and not (isinstance(command, str) and command.strip() and "\0" not in command):
            raise SetupError("gpukit.command in asv's configuration must be a shell command")
        return command

    @property
    def command_timeout(self) -> float:
        seconds = self._own.get("timeout", COMMAND_SECONDS)
        if type(seconds) not in (int, float) or not 0 < seconds < 1e7:
            raise SetupError("gpukit.timeout in asv's configuration must be a number of seconds")
        return float(seconds)

    @property
    def _own(self) -> dict[str, Any]:
        if not isinstance(own := self.config.get("gpukit", {}), dict):
            raise SetupError("gpukit in asv's configuration must be an object")
        return own

    @property
    def repository(self) -> Path:
        """A folder in which git knows the commits that are timed. asv mirrors a remote one under the project's name."""
        folders = (self.root / str(self.config[key]) for key in ("repo", "project") if key in self.config)
        return next((folder for folder in folders if os.path.isdir(folder)), self.root)  # noqa: PTH112

    def git(self, *arguments: str) -> str | None:
        return git(self.root, *arguments)

    @contextlib.contextmanager
    def asv(self, arguments: Sequence[str], results: Path) -> Iterator["subprocess.Popen[str]"]:
        """Run asv with another results folder, for the length of the block. All its output is in `stdout`."""
        require("asv", "bench")
        # asv has no option for the folder, and takes relative paths from where its configuration is.
        files.sweep(self.root)
        with tempfile.NamedTemporaryFile("w", dir=self.root, prefix=files.STAGING, suffix=".json") as config:
            json.dump(self.config | {"results_dir": str(results)}, config)
            config.flush()
            with subprocess.Popen(
                [sys.executable, "-u", "-m", "asv", *arguments, "--config", config.name],
                cwd=self.root,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
            ) as process:
                yield process
