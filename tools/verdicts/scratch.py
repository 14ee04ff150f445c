"""A small asv project in a folder of its own. This module is also the asv plugin for its kind of environment."""

import json
import os
import subprocess
import sys
import venv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from asv.environment import Environment

ROOT = Path(__file__).parents[2]

_CONFIG = {
    "version": 1,
    "project": "scratch",
    "repo": ".",
    "branches": ["HEAD"],
    "plugins": [f".{__name__}", ".gpukit.bench.asv_plugin"],
    "environment_type": "borrowed",
    "launch_method": "forkserver",
    "build_command": [],
    "install_command": [],
    "uninstall_command": [],
    "env_dir": ".asv/env",
}


class Borrowed(Environment):
    """It installs nothing: it sees the commit's files, this gpukit, and the packages of the Python that made it."""

    tool_name = "borrowed"

    def _setup(self) -> None:
        venv.create(self._path, symlinks=True)
        [packages] = Path(self._path).glob("lib/*/site-packages")
        borrowed = [folder for folder in sys.path if Path(folder).resolve() != Path.cwd()]
        (packages / "borrowed.pth").write_text("\n".join([self._build_root, str(ROOT), *borrowed]))
        Path(self._path, "bin/pip").symlink_to("python")  # asv looks for one

    def __init__(self, conf: Any, python: str, requirements: Any, variables: Any) -> None:
        self._requirements = requirements
        super().__init__(conf, python, requirements, variables)

    def run(self, args: list[str], **options: Any) -> Any:
        return self.run_executable("python", args, **options)


class Scratch:
    """`suite` is the text of its benchmarks, and `config` adds to asv's configuration."""

    def __init__(self, root: Path, suite: str, **config: Any) -> None:
        self.root = root
        files = {"asv.conf.json": json.dumps(_CONFIG | config), ".gitignore": "/.asv/\n__pycache__/\n"}
        self.write(files | {"benchmarks/__init__.py": "", "benchmarks/suite.py": suite})
        self.git("init")

    def write(self, files: Mapping[str, str]) -> None:
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)

    def commit(self, files: Mapping[str, str], message: str = "Change") -> str:
        self.write(files)
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", message)
        return self.git("rev-parse", "HEAD")

    def git(self, *arguments: str) -> str:
        identity = ["-c", "user.name=scratch", "-c", "user.email=scratch@localhost", "-c", "commit.gpgsign=false"]
        done = subprocess.run(["git", *identity, *arguments], cwd=self.root, capture_output=True, text=True, check=True)
        return done.stdout.strip()

    def start(self, module: str, *arguments: str, **variables: str) -> subprocess.Popen[str]:
        return start(self.root, module, *arguments, **variables)

    def run(self, module: str, *arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
        return run(self.root, module, *arguments, **variables)


def start(folder: Path, module: str, *arguments: str, **variables: str) -> subprocess.Popen[str]:
    """`python -m module`, with this gpukit."""
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    pipes: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command, variables = [sys.executable, "-m", module, *arguments], {**os.environ, "PYTHONPATH": path, **variables}
    return subprocess.Popen(command, cwd=folder, env=variables, text=True, **pipes)


def run(folder: Path, module: str, *arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
    with start(folder, module, *arguments, **variables) as process:
        output, errors = process.communicate()
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)


def compared(folder: Path, *arguments: str) -> list[dict[str, Any]]:
    """The rows of `gpukit compare`. Each is also appended to the file that GPUKIT_STUDY_LOG names, if it is set."""
    done = run(folder, "gpukit", "compare", *arguments, "--format", "json")
    if done.returncode not in (0, 1) or not done.stdout:
        sys.exit(done.stdout + done.stderr)
    rows: list[dict[str, Any]] = json.loads(done.stdout)["rows"]
    if log := os.environ.get("GPUKIT_STUDY_LOG"):
        with Path(log).open("a") as file:
            file.writelines(f"{json.dumps(row)}\n" for row in rows)
    return rows
