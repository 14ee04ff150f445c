"""The files that `gpukit init` adds, fitted to the project that is there."""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from gpukit.errors import ArgumentError, SetupError
from gpukit.files import write_text
from gpukit.report.project import CONFIG_NAMES, Project
from gpukit.report.results import IMPORTED
from gpukit.report.site.building import FRONT_PAGE, manual_of
from gpukit.scaffold.config import asv_config
from gpukit.scaffold.layout import Layout, text_of
from gpukit.scaffold.source import libraries, requirement
from gpukit.scaffold.workflows import ASV_RUN, template, workflows

_NO_ROWS = "# The rows of `gpukit scoreboard`, and of the site's front page.\nversion = 1\n"
_IGNORED = ["/.asv/", ".writing-*", "/site/", "__pycache__/"]


@dataclass
class Outcome:
    created: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)
    has_command: bool = False


def init(
    folder: str | os.PathLike[str],
    source: str | None = None,
    *,
    build: str | None = None,
    run: str | None = None,
    with_workflows: bool = True,
) -> Outcome:
    """Add what is missing. A file that exists is kept, with advice if it needs a line of ours.

    `build` and `run` are shell commands, for a project that is timed by a harness of its own.
    """
    if (build is not None and run is None) or any(line is not None and not line.strip() for line in (build, run)):
        raise ArgumentError("--run needs a shell command, and --build needs one and --run")
    root, outcome = Path(folder).resolve(), Outcome()
    if root.exists() and not root.is_dir():
        raise SetupError(f"{root} is not a folder")
    files = _plan(root, source, build, run, with_workflows, outcome)
    for name in files:
        if blocked := next((p for p in (root / name).parents if os.path.lexists(p) and not p.is_dir()), None):
            raise SetupError(f"{blocked} is not a folder, so {name} cannot be made")
    for name, text in files.items():
        (outcome.created if _create(root / name, text) else outcome.kept).append(name)
    return outcome


def _plan(
    root: Path, source: str | None, build: str | None, run: str | None, with_workflows: bool, outcome: Outcome
) -> dict[str, str]:
    about = Layout(root)
    name, package, suite, advice = about.name, about.is_package, "benchmarks", outcome.advice
    results = "results" if (root / "results" / IMPORTED).exists() else "benchmarks/results"
    files, has_suite = {}, False
    if any((root / config).exists() for config in CONFIG_NAMES):
        project = Project.find(root)
        suite, results = (_plain_path(project.config[key]) for key in ("benchmark_dir", "results_dir"))
        if run and run != project.command:
            advice.append(f'In asv\'s configuration, set "gpukit": {json.dumps({"command": run})} and "build_command".')
        run, has_suite = run or project.command, any(path.stem != "__init__" for path in (root / suite).rglob("*.py"))
        if not run and ".gpukit.bench.asv_plugin" not in str(project.config.get("plugins")):
            advice.append(
                'Your benchmarks work as they are. To add a GpuBenchmark, set "plugins": [".gpukit.bench.asv_plugin"] '
                f'and "launch_method": "forkserver" for asv, and install {suite}/requirements.txt in its environments.'
            )
    if not (root / CONFIG_NAMES[1]).exists():
        extension = "torch" in text_of(root / "setup.py")
        files[CONFIG_NAMES[0]] = asv_config(name, results, package=package, extension=extension, build=build, run=run)
    if not (run or has_suite):
        files |= {f"{suite}/__init__.py": "", f"{suite}/sample.py": template("sample.py")}
    gpukit, outcome.has_command = requirement(source, "bench,snapshot" if run else "bench"), bool(run)
    needed = [gpukit, *([] if build else libraries()), *(["pytest"] if run and "pytest" in run else [])]
    files |= {
        f"{suite}/scoreboard.toml": template("scoreboard.toml") if f"{suite}/sample.py" in files else _NO_ROWS,
        f"{suite}/requirements.txt": template("requirements.txt", gpukit="\n".join(needed)),
        ".gitignore": "".join(f"{line}\n" for line in _IGNORED),
    }
    if manual := manual_of(root):
        outcome.kept.append(manual.name)
        if "gpukit" not in text_of(manual):
            advice.append(f"`gpukit site` builds {manual.name} with its own plugins, and adds the pages of results.")
    else:
        docs = f"{suite}/docs" if (root / "docs").exists() else "docs"
        files["mkdocs.yml"] = template("mkdocs.yml", name=json.dumps(name, ensure_ascii=False), docs=docs)
        files[f"{docs}/index.md"] = FRONT_PAGE.read_text("utf-8")
    if with_workflows:
        test = f"python -m pip install --quiet pytest{' .' if package else ''} && python -m pytest"
        ours = f"-r {suite}/requirements.txt"
        files |= workflows(
            install=f"{ours} PyGithub",
            site_install=f"{ours} 'mkdocs<2' 'mkdocs-material<10' matplotlib",
            site_steps=about.site_steps() if manual else (),
            test=test,
            gpu_test=test,
            results=results,
            timing="gpukit snapshot run HEAD --executor local" if run else ASV_RUN,
        )
        if build:  # its tests are not pytest's
            del files[".github/workflows/tests.yml"]
        if any("gh-deploy" in text_of(path) for path in root.glob(".github/workflows/*")):
            advice.append("pages.yml now publishes the site. Remove `mkdocs gh-deploy`, which would overwrite that.")

    if (root / ".gitignore").exists() and ".asv" not in text_of(root / ".gitignore"):
        advice.append(f"Add these to .gitignore: {' '.join(_IGNORED)}")
    if with_workflows and "file:" in gpukit and not (root / suite / "requirements.txt").exists():
        advice.append(f"{suite}/requirements.txt names a path on this machine. The workflows need a URL there.")
    if not (root / ".git").exists():
        advice.append("This is not the root of a git repository, which asv and the workflows expect.")
    return files


def _plain_path(path: str) -> str:
    if not re.fullmatch(r"[\w.][\w./-]*", path) or ".." in Path(path).parts:
        raise SetupError(f"asv's folder {path!r} must be inside the project, and plain enough for a shell script")
    return Path(path).as_posix()


def _create(path: Path, text: str) -> bool:
    """Write a whole file, unless anything has that name already."""
    if os.path.lexists(path):
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    write_text(path, text)
    return True
