"""The folder that holds a snapshot. The nodes must all see it, and no file in it has two writers."""

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import filelock

from gpukit import files
from gpukit.errors import FileError, SetupError
from gpukit.report.project import Project
from gpukit.report.results import load
from gpukit.snapshot import journal
from gpukit.snapshot.plan import ANY_MACHINE, Item, Plan

FORMAT = 1


@dataclass(frozen=True)
class Folder:
    path: Path

    @classmethod
    def of(cls, project: Project, path: files.PathLike | None) -> Self:
        return cls(Path(path or project.root / ".asv" / "snapshot").resolve())

    @property
    def mark(self) -> str:
        """Tells this snapshot's processes from all others."""
        return hashlib.sha256(bytes(self.path)).hexdigest()[:16]

    @property
    def environments(self) -> Path:
        return self.path / "environments"

    @property
    def slurm(self) -> Path:
        """submitit's own: batch scripts, and the log of each task."""
        return self.path / "slurm"

    @property
    def cancellation(self) -> Path:
        """The file that stops every process of the snapshot while it exists."""
        return self.path / "cancelled"

    @property
    def preparation(self) -> Path:
        """The file that exists from the start of a command until that has written its plan."""
        return self.path / "preparing"

    def log(self, item: Item, name: str) -> Path:
        tag = hashlib.sha256(json.dumps(item).encode()).hexdigest()[:8]
        return self.path / "logs" / f"{item.commit[:8]}-{re.sub(r'[^A-Za-z0-9_.]', '_', name)[:150]}-{tag}.log"

    def create(self) -> None:
        """Make the folder. One with other things in it is refused, since its contents get replaced and removed."""
        with files.naming(self.path, "create"):
            self.path.mkdir(parents=True, exist_ok=True)
            if not (self.path / "journals").is_dir() and any(self.path.iterdir()):
                raise SetupError(f"{self.path} is neither empty nor a snapshot; choose another --folder")
            for name in ("journals", "logs", "stamps"):
                (self.path / name).mkdir(exist_ok=True)

    @contextlib.contextmanager
    def locked(self, patience: float = 2) -> Iterator[None]:
        """Held while a command prepares, submits, or works locally. The system frees it however the command ends."""
        lock = filelock.FileLock(self.path / "lock")
        try:
            lock.acquire(timeout=patience)
        except filelock.Timeout:
            raise SetupError(f"another command is at work in {self.path}; see `gpukit snapshot status`") from None
        try:
            yield
        finally:
            lock.release()

    @property
    def busy(self) -> bool:
        if not (self.path / "lock").exists():
            return False
        try:
            with self.locked(patience=0.2):
                return False
        except SetupError:
            return True

    def read_plan(self) -> Plan | None:
        path = self.path / "plan.json"
        try:
            return Plan.from_json(load(path, FORMAT))
        except FileNotFoundError:
            return None
        except (KeyError, TypeError, ValueError) as error:
            raise FileError(f"cannot read {path}: {error}; remove it and start again, which loses no result") from None

    def require_plan(self) -> Plan:
        if plan := self.read_plan():
            return plan
        raise SetupError(f"there is no snapshot in {self.path}; `gpukit snapshot RANGE` starts one")

    def write_plan(self, plan: Plan) -> None:
        # A journal's name starts with the number of its plan, so that the names sort by age.
        number = 1 + max((int(path.name.partition("-")[0]) for path in self._journals("*")), default=0)
        journal.begin(self.path / "journals" / f"{number:06}-{plan.name}.jsonl").close()
        files.write_text(self.path / "plan.json", json.dumps({"version": FORMAT, **plan.to_json()}))

    def new_journal(self, plan: Plan, shard: int) -> Path:
        [first] = self._journals(plan.name)
        starts = len(self._shard_journals(plan, shard))
        return first.with_stem(f"{first.stem}-{shard}-{starts:06}")

    def entries(self, machine: str | None) -> dict[Item, journal.Entry]:
        """Return all the work that was ever done in this folder."""
        return journal.read(self._journals("*"), machine) if machine else {}

    def done(self, machine: str | None, *, retry_failed: bool) -> set[Item]:
        return {item for item, entry in self.entries(machine).items() if not (retry_failed and entry.failure)}

    def machine(self, plan: Plan) -> str | None:
        """The plan's own, or else that of its first task."""
        claim = self.stamp(plan, "machine")
        return plan.machine or (os.readlink(claim) if claim.is_symlink() else None)  # noqa: PTH115

    def claim(self, plan: Plan, machine: str) -> None:
        """Refuse a machine that is not the plan's. A link is made with its text in one step, even over NFS."""
        with contextlib.suppress(FileExistsError):
            os.symlink(machine, self.stamp(plan, "machine"))  # noqa: PTH211
        if (own := self.machine(plan)) not in (machine, ANY_MACHINE):
            raise SetupError(
                f"this task got the machine {machine}, but the snapshot is on {own}; "
                "run it again with a --constraint, --gres or --partition that names one model"
            )

    def shard_entries(self, plan: Plan, shard: int) -> dict[Item, journal.Entry]:
        return journal.read(self._shard_journals(plan, shard))

    def _shard_journals(self, plan: Plan, shard: int) -> list[Path]:
        return self._journals(f"{plan.name}-{shard}-*")

    def _journals(self, pattern: str) -> list[Path]:
        return sorted((self.path / "journals").glob(f"{'[0-9]' * 6}-{pattern}.jsonl"))

    def stamp(self, plan: Plan, event: int | str) -> Path:
        """An empty file, which says that a shard has ended, or that all the results are `merged`."""
        return self.path / "stamps" / f"{plan.name}-{event}"
