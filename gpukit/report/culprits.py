"""Which commits a change may come from: those between its two results that touched the code which its case times."""

import collections
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpukit.errors import SetupError
from gpukit.report.ancestry import Ancestry
from gpukit.report.git import checked_git, git, top_of
from gpukit.report.project import Project

PROSE = ("**/*.md", "**/*.rst", "docs/**", "doc/**", "mkdocs.y*ml", "LICENSE*")
"""Unless the project names its paths, every file counts but these and the results."""


@dataclass(frozen=True)
class Range:
    """git's range `base..head`. It has `commits` commits, or None if git does not know both ends.

    The `culprits` are those of them that touched the code, newest first.
    """

    base: str
    head: str
    commits: int | None = None
    culprits: tuple[str, ...] = ()


class Code:
    """A project's code, as git's pathspecs from `top`. `paths` has all of it."""

    def __init__(self, project: Project) -> None:
        self.top = top_of(project.repository)
        self.paths, self._sources = tuple(project.paths) or _all_but_prose(project, self.top), project.sources

    def paths_of(self, label: str) -> tuple[str, ...]:
        """Return the paths of one case's code."""
        own = (paths for pattern, paths in self._sources.items() if re.match(pattern, label))
        return tuple(path for paths in own for path in paths) or self.paths

    def differs(self, base: str, head: str, paths: Sequence[str]) -> bool:
        return bool(checked_git(str(self.top), {}, "diff-tree", "-r", "--name-only", base, head, "--", *paths))


def narrowed(project: Project, ancestry: Ancestry, changes: Sequence[tuple[str, str, str]]) -> list[Range]:
    """Return the range of each change, which is given as its case's name, its base and its head."""
    code = Code(project)
    keys = [(code.paths_of(label), base, head) for label, base, head in changes]
    between = {(base, head): ancestry.between(base, head) for _, base, head in set(keys)}
    asked = collections.defaultdict[tuple[str, ...], set[str]](set)
    for paths, base, head in set(keys):
        asked[paths] |= between[base, head] or set()
    touched = {paths: touching(code.top, commits, paths) for paths, commits in asked.items()}
    places = {commit: place for place, commit in enumerate(ancestry.sequence())}

    def found(paths: tuple[str, ...], base: str, head: str) -> Range:
        if (commits := between[base, head]) is None:
            return Range(base, head)
        culprits = sorted(commits & touched[paths], key=places.__getitem__, reverse=True)
        return Range(base, head, len(commits), tuple(culprits))

    ranges = {key: found(*key) for key in set(keys)}
    return [ranges[key] for key in keys]


def subjects(repository: Path, commits: Iterable[str]) -> dict[str, str]:
    """Return the first line of each commit's message. git must know them all."""
    if not (asked := "".join(f"{commit}\n" for commit in set(commits))):
        return {}
    printed = git(repository, "log", "--no-walk", "--stdin", "--no-show-signature", "--format=%H %s", stdin=asked)
    return dict(line.partition(" ")[::2] for line in (printed or "").split("\n"))


def _all_but_prose(project: Project, top: Path) -> tuple[str, ...]:
    results = os.path.relpath(project.results.resolve(), top.resolve())
    inside = [] if results == "." or results.startswith("..") else [f":(exclude,literal){results}"]
    return *(f":(exclude,glob){pattern}" for pattern in PROSE), *inside


def touching(top: Path, commits: set[str], paths: Sequence[str]) -> set[str]:
    """Return the commits that changed any of these paths. A merge counts only for what it changed by itself."""
    if not commits:
        return set()
    listing = ["diff-tree", "--stdin", "-r", "-c", "--root", "--raw", "--format=%H", "--", *paths]
    if (printed := git(top, *listing, stdin="".join(f"{commit}\n" for commit in commits))) is None:
        raise SetupError(f"git does not accept the paths {', '.join(paths)} of gpukit.sources or gpukit.paths")
    return set(re.findall(r"^(\w+)\n+:", printed, re.MULTILINE))
