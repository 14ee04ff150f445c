"""scoreboard.toml: which case fills each row of the scoreboard, and what it is compared with."""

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


def read_targets(path: Path) -> list[Target]:
    try:
        data = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        if data.get("version") != FORMAT:
            raise ValueError(f"its version is {data.get('version')!r}, and this gpukit reads version {FORMAT}")
        _refuse_unknown(data, ["version", "stated_for", "row"], "the file")
        rows = data.get("row", [])
        if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
            raise ValueError("each row must be a [[row]] table")
        shared = {"stated_for": data["stated_for"]} if "stated_for" in data else {}
        targets = [_target(shared | row, f"row {number}") for number, row in enumerate(rows, 1)]
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise SetupError(f"{path}: {error}") from None
    ids = [target.id for target in targets]
    if twice := next((name for name in ids if ids.count(name) > 1), None):
        raise SetupError(f"{path}: two rows have the id {twice!r}")
    return targets


def _target(row: dict[str, Any], where: str) -> Target:
    _refuse_unknown(row, [field.name for field in dataclasses.fields(Target)], where)
    for key in ["id", "case", *(need for given in row for need in _NEEDS.get(given, []))]:
        if key not in row:
            raise ValueError(f"{where} lacks {key}")
    if "peer_case" in row and "peer_seconds" in row:
        raise ValueError(f"{where} has both peer_case and peer_seconds")
    for key, value in row.items():
        if key.endswith("_seconds") and not (type(value) in (int, float) and 0 < value < math.inf):
            raise ValueError(f"{where}: {key} must be a positive number, not {value!r}")
        if not key.endswith("_seconds") and not isinstance(value, str):
            raise ValueError(f"{where}: {key} must be text, not {value!r}")
    return Target(**row)


def _refuse_unknown(table: dict[str, Any], known: list[str], where: str) -> None:
    for key in table:
        if key not in known:
            raise ValueError(f"{where} has the unknown key {key!r}; it takes {', '.join(known)}")
