"""Running git."""

import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

from gpukit.errors import SetupError


def git(folder: Path, *arguments: str, stdin: str = "") -> str | None:
    """What git prints in `folder`, or None if it fails."""
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, input=stdin, capture_output=True, text=True, errors="replace"
        )
    except (OSError, ValueError):
        return None
    return None if done.returncode else done.stdout.strip()


def checked_git(folder: str | None, variables: Mapping[str, str], *arguments: str) -> str:
    """What git prints in `folder` with these further environment variables. Its failure is a SetupError."""
    environment = {**os.environ, **variables}
    done = subprocess.run(
        ["git", *arguments], cwd=folder, env=environment, capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        raise SetupError(f"git {arguments[0]} failed: {done.stderr.strip()}")
    return done.stdout.strip()


def commit_named(folder: Path, name: str) -> str | None:
    """The hash of the commit that git knows by this name in `folder`."""
    answer = git(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
    return answer if answer and re.fullmatch(r"[0-9a-f]+", answer) else None


def tip_of(folder: Path, branch: str) -> str | None:
    """Return a branch's latest commit. A clone may have only the remote's branch."""
    return commit_named(folder, branch) or commit_named(folder, f"origin/{branch}")


def top_of(folder: Path) -> Path:
    """Return the top of the working tree that holds `folder`, or without one the folder itself."""
    return Path(git(folder, "rev-parse", "--show-toplevel") or folder)
