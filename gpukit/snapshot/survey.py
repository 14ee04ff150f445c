"""Finds the commits and the benchmarks that a snapshot is asked for. It runs in the agent."""

import contextlib
import copy
import hashlib
import json
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from asv import util
from asv.benchmarks import Benchmarks
from asv.repo import NoSuchNameError
from asv.results import get_existing_hashes
from asv_runner.discovery import _discover

from gpukit import command
from gpukit.bench import optional
from gpukit.errors import ArgumentError, SetupError
from gpukit.report.project import Project
from gpukit.report.results import read_benchmarks
from gpukit.snapshot.environments import EnvironmentStore

MAX_TRIES = 5
"""Commits on which to try importing the suite."""


def survey(store: EnvironmentStore, commits: str, steps: int | None, bench: list[str], build: bool) -> dict[str, Any]:
    hashes = _commits(store, commits)
    hashes = util.pick_n(hashes, steps) if steps else hashes
    if not store.installs and hashes != [store.repo.get_hash_from_name("HEAD")]:
        raise ArgumentError("an existing environment holds only what is installed in it, so the range must be HEAD")
    if line := Project.find().command:
        if bench:
            raise ArgumentError("a snapshot runs this project's command whole, so it takes no --bench")
        version = hashlib.sha256(line.encode()).hexdigest()  # work that was done with another command is not this
        found = [{"name": command.NAME, "version": version, "params": [], "param_names": []}]
    else:
        found = _discover_in_environment(store, hashes) if build else _discover_here(store)
    chosen = optional.leave_out(Benchmarks(store.config, found, regex=bench), store.config)
    if not chosen:
        raise ArgumentError(f"none of the {len(found):,} benchmarks matches {' or '.join(bench) or 'anything'}")
    return {
        "commits": hashes,
        "environments": store.names,
        "benchmarks": {benchmark["name"]: benchmark for benchmark in found},
        "chosen": {name: chosen.benchmark_selection[name] for name in chosen},
    }


def _commits(store: EnvironmentStore, given: str) -> list[str]:
    """Newest first. The words are those of `asv run`."""
    repo, config = store.repo, store.config
    words: dict[str, Callable[[], Iterable[str]]] = {
        "HEAD": lambda: [repo.get_hash_from_name("HEAD")],
        "ALL": lambda: repo.get_new_branch_commits(config.branches, []),
        "NEW": lambda: repo.get_new_branch_commits(config.branches, get_existing_hashes(config.results_dir)),
        "EXISTING": lambda: sorted(get_existing_hashes(config.results_dir), key=repo.get_date, reverse=True),
        "TAGS": lambda: reversed(repo.get_tags().values()),
    }
    try:
        if given in words:
            hashes = words[given]()
        elif given.startswith("HASHFILE:"):
            hashes = list(map(repo.get_hash_from_name, Path(given.partition(":")[2]).read_text("utf-8-sig").split()))
        else:
            hashes = repo.get_hashes_from_range(given)
    except (util.ProcessError, NoSuchNameError, ValueError) as error:
        reason = (getattr(error, "stderr", "").strip() or str(error)).splitlines()[0]
        raise ArgumentError(f"{given!r} is no range of commits: {reason}") from None
    if not (unique := list(dict.fromkeys(hashes))):
        raise ArgumentError(f"there are no commits in {given!r}")
    return unique


def _discover_in_environment(store: EnvironmentStore, hashes: list[str]) -> list[dict[str, Any]]:
    """Discover as asv does: on the first commit, or else on the tip of a branch, or on another commit."""
    Benchmarks.check_tree(store.config.benchmark_dir)
    tips = []
    for branch in store.config.branches:
        with contextlib.suppress(NoSuchNameError):
            tips.append(store.repo.get_hash_from_name(branch))
    alone = copy.copy(store.config)
    alone.branches = []  # or asv would install them over the commit that is prepared
    for commit in list(dict.fromkeys([hashes[0], *tips, *hashes[1:]]))[:MAX_TRIES]:
        for name in store.names:
            if store.prepare(commit, name, again=True).built:
                with contextlib.suppress(util.UserError):
                    found = Benchmarks.discover(alone, store.repo, [store.environment(commit, name)], [commit])
                    return list(found._all_benchmarks.values())  # with the optional ones
    raise SetupError("the project could not be built and its benchmarks imported; asv's output above says why")


def _discover_here(store: EnvironmentStore) -> list[dict[str, Any]]:
    """Discover without building: import the suite into this process, or else take the list of asv's last run."""
    sys.dont_write_bytecode = True
    sys.path += [str(Path.cwd()), str(Path.cwd() / "src")]
    with tempfile.NamedTemporaryFile() as listing:
        try:
            _discover((str(Path(store.config.benchmark_dir).resolve()), listing.name))
            return list(json.load(listing))
        except Exception as error:
            if listed := read_benchmarks(Path(store.config.results_dir, "benchmarks.json")):
                return list(listed.values())
            raise SetupError(
                f"a dry run builds nothing, and the benchmarks cannot be imported as it is ({error}); "
                "`asv run --bench just-discover` lists them for it"
            ) from None
