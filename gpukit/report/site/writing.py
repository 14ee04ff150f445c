"""Writes the site's data files."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

ASSETS = Path(__file__).with_name("assets")


def write_files(out: Path, files: Iterable[tuple[str, Any]]) -> None:
    """Write each content under its path: bytes as they are, and anything else as JSON that a browser can read."""
    made = set()
    for name, content in files:
        if (path := out / name).parent not in made:
            path.parent.mkdir(parents=True, exist_ok=True)
            made.add(path.parent)
        if not isinstance(content, bytes):
            content = json.dumps(content, separators=(",", ":"), allow_nan=False).encode()
        path.write_bytes(content)


def with_nulls(values: NDArray[np.float64]) -> list[Any]:
    """Return an array as lists for JSON, with None for each value that cannot be drawn."""
    drawable = abs(values) < 1e100
    listed: list[Any] = (values if drawable.all() else np.where(drawable, values, None)).tolist()  # type: ignore[call-overload]
    return listed
