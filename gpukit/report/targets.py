"""scoreboard.toml: which case fills each row of the scoreboard, and what it is compared with."""

import collections
import dataclasses
import math
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpukit.errors import SetupError

FORMAT = 1


@dataclass(frozen=True)
class Target:
    """A `[[row]]`. Its peer is timed as `peer_case`, or else stated in `peer_seconds` with a `peer_source`.

    Stated times and limits hold only for the GPU that is named in `stated_for`.
    """

    id: str
    case: str
    work: str = ""
    peer: str | None = None
    peer_case: str | None = None
    peer_seconds: float | None = None
    peer_source: str | None = None
    limit_seconds: float | None = None
    stated_for: str | None = None


_NEEDS = {
    "peer_case": ["peer"],
    "peer_seconds": ["peer", "peer_source", "stated_for"],
    "limit_seconds": ["stated_for"],
}


@dataclass(frozen=True)
class Group:
    """A `[[group]]`: the rows whose ids start with `prefix`. `method` is the site's page on how they are measured."""

    prefix: str
    title: str
    method: str | None = None


@dataclass(frozen=True)
class Board:
    """The scoreboard's file. `ceilings` has bytes a second for `memory`, and else operations a second."""

    targets: list[Target]
    groups: list[Group] = dataclasses.field(default_factory=list)
    ceilings: dict[str, float] = dataclasses.field(default_factory=dict)
    stated_for: str | None = None

    def group_of(self, row_id: str) -> Group | None:
        return next((group for group in self.groups if row_id.startswith(group.prefix)), None)


def read_targets(path: Path) -> list[Target]:
    """The rows of a scoreboard.toml."""
    return read_board(path).targets


def read_board(path: Path) -> Board:
    try:
        return _board(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise SetupError(f"{path}: {error}") from None


def _board(data: dict[str, Any]) -> Board:
    if data.get("version") != FORMAT:
        raise ValueError(f"its version is {data.get('version')!r}, and this gpukit reads version {FORMAT}")
    _refuse_unknown(data, ["version", "stated_for", "ceilings", "group", "row"], "the file")
    shared = {"stated_for": data["stated_for"]} if "stated_for" in data else {}
    targets = [_target(shared | row, where) for where, row in _tables(data, "row")]
    if twice := [name for name, count in collections.Counter(target.id for target in targets).items() if count > 1]:
        raise ValueError(f"two rows have the id {twice[0]!r}")
    groups = [Group(**_checked(Group, group, ["prefix", "title"], where)) for where, group in _tables(data, "group")]
    ceilings = data.get("ceilings", {})
    if not isinstance(ceilings, dict) or (ceilings and not shared):
        raise ValueError("ceilings must be a [ceilings] table, and needs stated_for at the top")
    for name, rate in ceilings.items():
        _require_positive(rate, f"ceilings: {name}")
    return Board(targets, groups, ceilings, **shared)


def _tables(data: dict[str, Any], key: str) -> list[tuple[str, dict[str, Any]]]:
    tables = data.get(key, [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise ValueError(f"each {key} must be a [[{key}]] table")
    return [(f"{key} {number}", table) for number, table in enumerate(tables, 1)]


def _target(row: dict[str, Any], where: str) -> Target:
    _checked(Target, row, ["id", "case", *(need for given in row for need in _NEEDS.get(given, []))], where)
    if "peer_case" in row and "peer_seconds" in row:
        raise ValueError(f"{where} has both peer_case and peer_seconds")
    return Target(**row)


def _checked(kind: type[Target | Group], table: dict[str, Any], needed: list[str], where: str) -> dict[str, Any]:
    _refuse_unknown(table, [field.name for field in dataclasses.fields(kind)], where)
    for key in needed:
        if key not in table:
            raise ValueError(f"{where} lacks {key}")
    for key, value in table.items():
        if key.endswith("_seconds"):
            _require_positive(value, f"{where}: {key}")
        elif not isinstance(value, str):
            raise ValueError(f"{where}: {key} must be text, not {value!r}")
    return table


def _require_positive(value: Any, name: str) -> None:
    if not (type(value) in (int, float) and 0 < value < math.inf):
        raise ValueError(f"{name} must be a positive number, not {value!r}")


def _refuse_unknown(table: dict[str, Any], known: list[str], where: str) -> None:
    for key in table:
        if key not in known:
            raise ValueError(f"{where} has the unknown key {key!r}; it takes {', '.join(known)}")
