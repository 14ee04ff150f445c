"""What is kept about the install of a commit into an environment. It outlasts the environment itself."""

import hashlib
import json
import shutil
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from gpukit import files
from gpukit.report.results import load
from gpukit.snapshot import relocate

FORMAT = 1

WORKING = "working"
"""In place of a commit, the name under which the environments that asv installs into wait for the next."""


@dataclass(frozen=True)
class Build:
    """An install's outcome. `date` is the commit's, in milliseconds, and `failure` a failed build's output."""

    date: int
    seconds: float = 0.0
    failure: str | None = None
    packages: Mapping[str, str] = field(default_factory=dict)

    @property
    def built(self) -> bool:
        return self.failure is None

    @staticmethod
    def path(store: Path, commit: str, environment: str) -> Path:
        return store / commit / f"{hashlib.sha256(environment.encode()).hexdigest()[:16]}.json"

    @classmethod
    def read(cls, store: Path, commit: str, environment: str) -> Self | None:
        try:
            return cls(**load(cls.path(store, commit, environment), FORMAT)["build"])
        except (FileNotFoundError, KeyError, TypeError, ValueError):
            return None

    def write(self, store: Path, commit: str, environment: str) -> None:
        files.write_text(self.path(store, commit, environment), json.dumps({"version": FORMAT, "build": vars(self)}))


def remove_environments(store: Path, but: Container[str]) -> None:
    """Free the disk of the frozen environments of all other commits."""
    for place in list(filter(Path.is_dir, store.glob("*/*"))):
        if place.parent.name != WORKING and place.parent.name not in but:
            relocate.stamp(place).unlink(missing_ok=True)
            shutil.rmtree(place, ignore_errors=True)
