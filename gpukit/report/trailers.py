"""Reads a history's waivers: the `Accept-slowdown` trailers of its commits, and asv's `regressions_first_commits`."""

import fnmatch
import logging
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from gpukit.report.culprits import touching
from gpukit.report.git import commit_named, git, tip_of, top_of
from gpukit.report.model import Waiver
from gpukit.report.project import Project
from gpukit.report.waivers import Waivers

KEY = "Accept-slowdown"
FORM = f"{KEY}: CASE: REASON"
MAX_LENGTH = 1000

# git's own reading takes only the last paragraph, but a squash leaves trailers among the text, and may indent them.
_TRAILER = re.compile(rf"(?im)^([ \t]*){KEY}[ \t]*:(.*(?:\n\1[ \t]+\S.*)*)")

_log = logging.getLogger(__name__)


def read_waivers(repository: Path | None, tips: Iterable[str], project: Project | None) -> Waivers:
    """Read the trailers of `tips` and their ancestors, and the configuration of the `project`."""
    waivers, unread = _accepting(repository, tips) if repository else ([], [])
    if project is None:
        return Waivers(waivers, {}, unread)
    for pattern, first in project.first_commits.items():
        commit = None if first is None else commit_named(project.repository, first)
        if first is None or commit:
            waivers.append(Waiver(pattern, commit))
        else:
            _log.warning("regressions_first_commits names %s, which git does not know here", first)
    named = project.branches if any("@" in pattern for pattern in project.first_commits) else []
    branches = {branch: tip for branch in named if (tip := tip_of(project.repository, branch))}
    return Waivers(waivers, branches, unread)


def parse(text: str) -> tuple[str, str] | None:
    """Split a trailer's value into a regular expression for its cases, and its reason. Return None if it lacks one."""
    for colon in re.finditer(r" ?: ", text) if len(text) <= MAX_LENGTH else ():
        case, reason = text[: colon.start()].strip("`"), text[colon.end() :]
        if case and case.count("(") <= case.count(")"):  # a parameter may have a colon of its own
            glob = case.replace("[", "[[]")
            return "|".join(fnmatch.translate(glob + rest) for rest in ("", "[.(]*")), reason
    return None


def _accepting(repository: Path, tips: Iterable[str]) -> tuple[list[Waiver], list[tuple[str, str]]]:
    """Return the waivers of the trailers, and those trailers that could not be read."""
    waivers, unread, found = [], [], list(_trailers(repository, tips))
    changing = touching(top_of(repository), {commit for commit, _ in found}, [])
    for commit, text in found:
        if parsed := parse(text):
            waivers.append(Waiver(parsed[0], commit, parsed[1], reaches_back=commit not in changing))
        else:
            unread.append((commit, text[:MAX_LENGTH]))
    return waivers, unread


def _trailers(repository: Path, tips: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield each trailer's commit and its value on one line, newest first."""
    if asked := "".join(f"{tip}\n" for tip in tips if re.fullmatch(r"[0-9a-f]{40,64}", tip)):
        search = "--stdin", "--topo-order", "--regexp-ignore-case", f"--grep={KEY}"
        layout = "-z", "--no-show-signature", "--encoding=UTF-8", "--format=%H%n%B"
        for entry in (git(repository, "log", "--ignore-missing", *search, *layout, stdin=asked) or "").split("\0"):
            commit, _, message = entry.partition("\n")
            yield from ((commit, " ".join(found[2].split())) for found in _TRAILER.finditer(message))
