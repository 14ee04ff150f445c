"""What a project's own files say: its name, whether pip builds it, and what its mkdocs site needs."""

import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any

from gpukit.errors import SetupError

_DOCS = ("docs", "doc")
_REQUIREMENTS = ("{0}/requirements.txt", "requirements-{0}.txt", "requirements/{0}.txt", "{0}-requirements.txt")
_PIP = "python -m pip install --quiet"


class Layout:
    def __init__(self, root: Path) -> None:
        self._root = root
        try:
            self._tables = tomllib.loads(text_of(root / "pyproject.toml"))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise SetupError(f"{root / 'pyproject.toml'}: {error}") from None

    @property
    def name(self) -> str:
        """The name in pyproject.toml, or else the folder's, as one word for asv's commands."""
        stated = self._get("project", "name") or self._get("tool", "poetry", "name")
        name = unicodedata.normalize("NFC", stated if isinstance(stated, str) else self._root.name)
        return re.sub(r"[^\w.-]+", "-", name).strip("-.") or "project"

    @property
    def is_package(self) -> bool:
        return (self._root / "setup.py").exists() or "project" in self._tables or "build-system" in self._tables

    def site_steps(self) -> list[str]:
        """Return commands that install the site's theme and plugins: those that the project lists, or mkdocs finds."""
        for docs in _DOCS:
            for path in (pattern.format(docs) for pattern in _REQUIREMENTS):
                if (self._root / path).is_file():
                    return [f"{_PIP} -r {path}"]
            if self._get("project", "optional-dependencies", docs):
                return [f"{_PIP} '.[{docs}]'"]
            if self._get("dependency-groups", docs):
                return [f"{_PIP} 'pip>=25.1'", f"{_PIP} --group {docs}"]
        return [f"mkdocs get-deps | xargs {_PIP}"]

    def _get(self, *keys: str) -> Any:
        found: Any = self._tables
        for key in keys:
            found = found.get(key) if isinstance(found, dict) else None
        return found


def text_of(path: Path) -> str:
    """Return a file's text, which is empty if there is no such file."""
    return path.read_text("utf-8-sig", errors="replace") if path.is_file() else ""
