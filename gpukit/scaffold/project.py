"""The files that `gpukit init` adds, fitted to the project that is there."""

import json
import os
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from gpukit.errors import SetupError
from gpukit.files import write_text
from gpukit.report.project import CONFIG_NAMES, Project
from gpukit.scaffold.source import requirement
from gpukit.scaffold.workflows import template, workflows

_PIP = "in-dir={env_dir} python -m pip install --quiet"
_ON_PATH = (
    "in-dir={env_dir} python -c \"import site, sys; open(site.getsitepackages()[0] + '/project.pth', 'w')"
    ".write(sys.argv[1] + chr(10) + sys.argv[1] + '/src')\" {build_dir}"
)
_IGNORED = ["/.asv/", ".writing-*", "/site/", "__pycache__/"]


@dataclass
class Outcome:
    created: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)


def init(folder: str | os.PathLike[str], source: str | None = None) -> Outcome:
    """Add what is missing. A file that exists is kept, with advice if it needs a line of ours."""
    root, outcome = Path(folder).resolve(), Outcome()
    if root.exists() and not root.is_dir():
        raise SetupError(f"{root} is not a folder")
    files = _plan(root, requirement(source), outcome.advice)
    for name in files:
        if blocked := next((p for p in (root / name).parents if os.path.lexists(p) and not p.is_dir()), None):
            raise SetupError(f"{blocked} is not a folder, so {name} cannot be made")
    for name, text in files.items():
        (outcome.created if _create(root / name, text) else outcome.kept).append(name)
    return outcome


def _plan(root: Path, gpukit: str, advice: list[str]) -> dict[str, str]:
    # Quoted in JSON and YAML, and a word in asv's commands.
    name = re.sub(r"[^\w.-]+", "-", root.name).strip("-.") or "project"
    package, suite, results = _is_package(root), "benchmarks", "benchmarks/results"
    files = {}
    if any((root / config).exists() for config in CONFIG_NAMES):
        project = Project.find(root)
        suite, results = (_plain_path(project.config[key]) for key in ("benchmark_dir", "results_dir"))
        if ".gpukit.bench.asv_plugin" not in str(project.config.get("plugins")):
            advice.append(
                'In asv\'s configuration, set "plugins": [".gpukit.bench.asv_plugin"] and "launch_method": '
                f'"forkserver", and install {suite}/requirements.txt into its environments.'
            )
    if not (root / CONFIG_NAMES[1]).exists():
        files[CONFIG_NAMES[0]] = _asv_config(name, package, results)
    files |= {
        f"{suite}/__init__.py": "",
        f"{suite}/sample.py": template("sample.py"),
        f"{suite}/scoreboard.toml": template("scoreboard.toml"),
        f"{suite}/requirements.txt": template("requirements.txt", gpukit=gpukit),
        ".gitignore": "".join(f"{line}\n" for line in _IGNORED),
    }
    docs = f"{suite}/docs" if (root / "docs").exists() else "docs"
    files["mkdocs.yml"] = template("mkdocs.yml", name=json.dumps(name, ensure_ascii=False), docs=docs)
    if not (root / "mkdocs.yml").exists():
        files[f"{docs}/index.md"] = template("index.md")
    elif "gpukit" not in _text(root / "mkdocs.yml"):
        advice.append("In mkdocs.yml, add `gpukit` to the plugins; put `<!-- gpukit:scoreboard -->` in a page.")
    test = f"python -m pip install --quiet pytest{' .' if package else ''} && python -m pytest"
    ours = f"-r {suite}/requirements.txt"
    files |= workflows(
        install=f"{ours} PyGithub",
        site_install=f"{ours} 'mkdocs<2' 'mkdocs-material<10' matplotlib",
        test=test,
        gpu_test=test,
        results=results,
    )

    if (root / ".gitignore").exists() and ".asv" not in _text(root / ".gitignore"):
        advice.append(f"Add these to .gitignore: {' '.join(_IGNORED)}")
    if "file:" in gpukit and not (root / suite / "requirements.txt").exists():
        advice.append(f"{suite}/requirements.txt names a path on this machine. The workflows need a URL there.")
    if not (root / ".git").exists():
        advice.append("This is not the root of a git repository, which asv and the workflows expect.")
    return files


def _asv_config(name: str, package: bool, results: str) -> str:
    # The first install brings the dependencies. The second replaces a build that has the same version number.
    install = [f"{_PIP} {{wheel_file}}", f"{_PIP} --no-deps --force-reinstall {{wheel_file}}"]
    build = ["python -m pip wheel --quiet --no-deps -w {build_cache_dir} {build_dir}"]
    config = {
        "version": 1,
        "project": name,
        "project_url": "../",
        "repo": ".",
        "branches": ["HEAD"],
        "plugins": [".gpukit.bench.asv_plugin"],
        "environment_type": "virtualenv",
        "launch_method": "forkserver",
        "build_command": build if package else [],
        "install_command": [
            f"{_PIP} -r {{conf_dir}}/benchmarks/requirements.txt",
            *(install if package else [_ON_PATH]),
        ],
        "uninstall_command": [],
        "regressions_thresholds": {r".*\.(time_call|track_energy)": 0.25, r"sample\.HostCopy\.": 1.0},
        "env_dir": ".asv/env",
        "results_dir": results,
        "html_dir": ".asv/html",
    }
    return json.dumps(config, indent=4) + "\n"


def _is_package(root: Path) -> bool:
    try:
        tables = tomllib.loads(_text(root / "pyproject.toml"))
    except tomllib.TOMLDecodeError as error:
        raise SetupError(f"{root / 'pyproject.toml'}: {error}") from None
    return (root / "setup.py").exists() or "project" in tables or "build-system" in tables


def _plain_path(path: str) -> str:
    if not re.fullmatch(r"[\w.][\w./-]*", path) or ".." in Path(path).parts:
        raise SetupError(f"asv's folder {path!r} must be inside the project, and plain enough for a shell script")
    return Path(path).as_posix()


def _text(path: Path) -> str:
    return path.read_text("utf-8-sig", errors="replace") if path.is_file() else ""


def _create(path: Path, text: str) -> bool:
    """Write a whole file, unless anything has that name already."""
    if os.path.lexists(path):
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    write_text(path, text)
    return True
