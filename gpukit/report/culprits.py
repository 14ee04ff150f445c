"""Which commits a change may come from: those between its two results that touched the code which its case times."""

import collections
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpukit.errors import SetupError
from gpukit.report.ancestry import Ancestry
from gpukit.report.project import Project, git

PROSE = ("**/*.md", "**/*.rst", "docs/**", "doc/**", "mkdocs.yml", "LICENSE*")
"""Unless the project names a case's sources, every file counts but these and the results."""


@dataclass(frozen=True)
class Range:
    """git's range `base..head`. It has `commits` commits, or None if git does not know both ends.

    The `culprits` are those of them that touched the code, newest first.
    """

    base: str
    head: str
    commits: int | None = None
    culprits: tuple[str, ...] = ()


def narrowed(project: Project, ancestry: Ancestry, changes: Sequence[tuple[str, str, str]]) -> list[Range]:
    """Return the range of each change, which is given as its case's name, its base and its head."""
    top = Path(git(project.repository, "rev-parse", "--show-toplevel") or project.repository)
    sources, default = project.sources, _all_but_prose(project, top)
    keys = [(_paths(label, sources) or default, base, head) for label, base, head in changes]
    between = {(base, head): ancestry.between(base, head) for _, base, head in set(keys)}
    asked = collections.defaultdict[tuple[str, ...], set[str]](set)
    for paths, base, head in set(keys):
        asked[paths] |= between[base, head] or set()
    touching = {paths: _touching(top, commits, paths) for paths, commits in asked.items()}
    places = {commit: place for place, commit in enumerate(ancestry.sequence())}

    def found(paths: tuple[str, ...], base: str, head: str) -> Range:
        if (commits := between[base, head]) is None:
            return Range(base, head)
        culprits = sorted(commits & touching[paths], key=places.__getitem__, reverse=True)
        return Range(base, head, len(commits), tuple(culprits))

    ranges = {key: found(*key) for key in set(keys)}
    return [ranges[key] for key in keys]


def _paths(label: str, sources: Mapping[str, Sequence[str]]) -> tuple[str, ...]:
    return tuple(path for pattern, paths in sources.items() if re.match(pattern, label) for path in paths)


def _all_but_prose(project: Project, top: Path) -> tuple[str, ...]:
    results = os.path.relpath(project.results.resolve(), top.resolve())
    inside = [] if results == "." or results.startswith("..") else [f":(exclude,literal){results}"]
    return *(f":(exclude,glob){pattern}" for pattern in PROSE), *inside


def _touching(top: Path, commits: set[str], paths: Sequence[str]) -> set[str]:
    """Return the commits that changed any of these paths. A merge counts only for what it changed by itself."""
    if not commits:
        return set()
    listing = ["diff-tree", "--stdin", "-r", "-c", "--root", "--raw", "--format=%H", "--", *paths]
    if (printed := git(top, *listing, stdin="".join(f"{commit}\n" for commit in commits))) is None:
        raise SetupError(f"git does not accept the paths {', '.join(paths)} of gpukit.sources in asv's configuration")
    return set(re.findall(r"^(\w+)\n+:", printed, re.MULTILINE))
