"""The branch that GitHub Pages serves. Each change to it is a commit that touches one site's files alone."""

import random
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from gpukit.errors import SetupError
from gpukit.github.api import BOT
from gpukit.report.project import checked_git
from gpukit.report.site import install

BRANCH = "gh-pages"
PREVIEWS = "review"
MAX_BYTES = 500 * 2**20
ATTEMPTS = 10

_IDENTITY = {"NAME": BOT, "EMAIL": f"41898282+{BOT}@users.noreply.github.com"}


def preview_path(number: int) -> str:
    return f"{PREVIEWS}/pr-{number:d}"


def put(built: Path, number: int | None = None) -> None:
    """Publish a built site at the top, or as the preview of a pull request."""
    with tempfile.TemporaryDirectory() as scratch:
        plain = _plain_copy(built, Path(scratch, "site"))
        if number is None and (plain / PREVIEWS).exists():
            raise SetupError(f"the site has its own {PREVIEWS}, which is where the previews go; rename that page")
        if number is None:
            _change("Publish the site", lambda top: install(plain, top))
        else:
            _change(f"Publish {preview_path(number)}", lambda top: install(plain, top / preview_path(number)))


def remove(number: int) -> None:
    _change(f"Remove {preview_path(number)}", lambda top: shutil.rmtree(top / preview_path(number), ignore_errors=True))


def _plain_copy(built: Path, copy: Path) -> Path:
    """Without links and hidden files. A pull request made it, and git would act on a `.git` or a `.gitattributes`."""
    if not (built / "index.html").is_file():
        raise SetupError(f"{built} holds no site")
    if sum(path.lstat().st_size for path in built.rglob("*")) > MAX_BYTES:
        raise SetupError(f"the site is larger than {MAX_BYTES >> 20} MiB")

    def unwanted(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if name.startswith(".") or Path(folder, name).is_symlink()]

    return shutil.copytree(built, copy, ignore=unwanted)


def _change(subject: str, edit: Callable[[Path], None]) -> None:
    """Through the checkout's `origin`, but with an index and a work tree of its own. A lost race starts it afresh."""
    repository = _git({}, "rev-parse", "--absolute-git-dir")
    for attempt in range(1, ATTEMPTS + 1):
        with tempfile.TemporaryDirectory() as scratch:
            (top := Path(scratch, "top")).mkdir()
            own = {"GIT_DIR": repository, "GIT_WORK_TREE": str(top), "GIT_INDEX_FILE": f"{scratch}/index"}
            own |= {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in _IDENTITY.items()}
            if parent := _tip():
                _git({}, "fetch", "--quiet", "--depth=1", "--no-tags", "origin", parent)
                _git(own, "read-tree", "--reset", "-u", parent)
            edit(top)
            if not parent and not any(top.iterdir()):
                return
            (top / ".nojekyll").touch()
            _git(own, "add", "--all", "--force")
            tree = _git(own, "write-tree")
            if parent and tree == _git({}, "rev-parse", f"{parent}^{{tree}}"):
                return
            commit = _git(own, "commit-tree", tree, *(["-p", parent] if parent else []), "-m", subject)
        try:
            _git({}, "push", "--quiet", "origin", f"{commit}:refs/heads/{BRANCH}")
            return
        except SetupError:
            if attempt == ATTEMPTS or _tip() == parent:
                raise
            time.sleep(random.uniform(0, attempt))


def _tip() -> str:
    return _git({}, "ls-remote", "origin", f"refs/heads/{BRANCH}").partition("\t")[0]


def _git(variables: dict[str, str], *arguments: str) -> str:
    return checked_git(variables.get("GIT_WORK_TREE"), variables, *arguments)
