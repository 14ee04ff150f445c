"""The working tree as a commit that asv can build. It is on no branch, and the files and the index stay as they are."""

import functools
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from gpukit.errors import SetupError
from gpukit.report.git import checked_git, git


def commit(folder: Path, leave_out: Iterable[Path]) -> str:
    """Commit all that git does not ignore, except the folders to `leave_out`. Return HEAD if nothing differs.

    The same tree gives the same commit, which asv then need not build again.
    """
    top, head = (git(folder, "rev-parse", *question) for question in (["--show-toplevel"], ["--verify", "HEAD"]))
    if top is None or head is None:
        raise SetupError(f"{folder} is no working tree with a commit; name HEAD")
    for line in (git(folder, "status", "--porcelain=v2", "--untracked-files=no") or "").splitlines():
        if (fields := line.split(" ", 8))[2][::2] == "SM":
            raise SetupError(
                f"the submodule {fields[-1]} has uncommitted edits, which cannot be built; commit them there"
            )
    date = f"{git(folder, 'show', '--no-patch', '--format=%ct', head)} +0000"
    identity = {"NAME": "gpukit", "EMAIL": "gpukit@localhost", "DATE": date}
    with tempfile.TemporaryDirectory() as scratch:
        variables = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in identity.items()}
        variables["GIT_INDEX_FILE"] = f"{scratch}/index"
        run = functools.partial(checked_git, top, variables)
        index = folder / str(git(folder, "rev-parse", "--git-path", "index"))
        if index.exists():
            shutil.copy2(index, variables["GIT_INDEX_FILE"])  # its time tells git which entries to doubt
        inside = [path for path in map(Path.resolve, leave_out) if Path(top) in path.parents]
        # git refuses to exclude what it ignores already.
        excluded = [path for path in inside if git(Path(top), "check-ignore", "--no-index", str(path)) is None]
        run("add", "--all", "--", ".", *(f":(exclude,literal){path.relative_to(top)}" for path in excluded))
        tree = run("write-tree")
        if tree == run("rev-parse", "HEAD^{tree}"):
            return head
        return run("commit-tree", "--no-gpg-sign", "-p", head, "-m", "The working tree", tree)
