"""The branch that GitHub Pages serves. Each change to it is a commit that touches one site's files alone."""

import re
import shutil
import tempfile
from pathlib import Path

from gpukit.errors import SetupError
from gpukit.github import branches
from gpukit.report.git import checked_git
from gpukit.report.site import install

REF = "refs/heads/gh-pages"
PREVIEWS = "review"
MAX_BYTES = 500 * 2**20


def preview_path(number: int) -> str:
    return f"{PREVIEWS}/pr-{number:d}"


def put(built: Path, number: int | None = None) -> None:
    """Publish a built site at the top, or as the preview of a pull request."""
    with tempfile.TemporaryDirectory() as scratch:
        plain = _plain_copy(built, Path(scratch, "site"))
        if number is None and (plain / PREVIEWS).exists():
            raise SetupError(f"the site has its own {PREVIEWS}, which is where the previews go; rename that page")
        place = "" if number is None else preview_path(number)

        def edit(top: Path) -> None:
            install(plain, top / place)
            (top / ".nojekyll").touch()

        branches.change(REF, f"Publish {place or 'the site'}", edit)


def remove(number: int) -> None:
    path = preview_path(number)
    branches.change(REF, f"Remove {path}", lambda top: shutil.rmtree(top / path, ignore_errors=True))


def previews() -> list[int]:
    """The pull requests that have one."""
    tip = branches.fetch(REF)
    names = checked_git(None, {}, "ls-tree", "--full-tree", "--name-only", tip, f"{PREVIEWS}/") if tip else ""
    return [int(number) for number in re.findall(rf"(?m)^{PREVIEWS}/pr-([1-9][0-9]{{0,8}})$", names)]


def _plain_copy(built: Path, copy: Path) -> Path:
    """Copy a site without links and hidden files: a pull request made it, and git would act on a `.git` in it."""
    if not (built / "index.html").is_file():
        raise SetupError(f"{built} holds no site")
    if sum(path.lstat().st_size for path in built.rglob("*")) > MAX_BYTES:
        raise SetupError(f"the site is larger than {MAX_BYTES >> 20} MiB")

    def unwanted(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if name.startswith(".") or Path(folder, name).is_symlink()]

    return shutil.copytree(built, copy, ignore=unwanted)
