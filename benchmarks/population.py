"""The expression workloads: a seeded population of formulas, and data shaped like Nikuradse's pipe measurements."""

import hashlib
import os
import random
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

SIZE = 250_000
DIGEST = "41ca51ecb54f5b04da39373046f6ed96c8f5e8e1f3fb9ab7680a84f0078e6da6"
"""SHA-256 of the whole population, a line each. The stated baselines were measured on exactly these lines."""

MAX_PARAMS = 6
PARAM_STEP = 0.3
"""Parameter p_i is PARAM_STEP * i."""

SHAPES = {"small": (SIZE, 362), "medium": (10_000, 10_860), "large": (1000, 1_000_000)}
"""Expressions and rows. The names go by the size of the data."""

_LEAVES = ("x1", "x2", "p?", "p?")
_FUNCTIONS = ("abs", "log", "exp")
_OPERATORS = "++--***//^"


def generate(count: int) -> list[str]:
    """Distinct formulas of 7 to 12 nodes, each with a variable, like the candidates of an exhaustive search."""
    rng = random.Random(0)

    def formula(size: int) -> str:
        if size == 1:
            return rng.choice(_LEAVES)
        if size > 2 and rng.random() >= 0.15:
            split, operator = rng.randint(1, size - 2), rng.choice(_OPERATORS)
            return f"({formula(split)} {operator} {formula(size - split - 1)})"
        return f"{rng.choice(_FUNCTIONS)}({formula(size - 1)})"

    distinct: dict[str, None] = {}
    while len(distinct) < count:
        if re.search(r"x\d", text := formula(rng.randint(7, 12))):
            distinct[text] = None
    return [text.replace("?", "{}").format(*range(1, MAX_PARAMS + 1)) for text in distinct]


def digest(lines: list[str]) -> str:
    return hashlib.sha256("".join(f"{line}\n" for line in lines).encode()).hexdigest()


def population(count: int) -> list[str]:
    """The first `count` formulas. asv starts a process for every case, so the whole is kept in its environment."""
    folder = os.environ.get("ASV_ENV_DIR")
    if count < SIZE or not folder:
        return generate(count)
    kept = Path(folder, "population.txt")
    if kept.exists() and digest(lines := kept.read_text(errors="replace").splitlines()) == DIGEST:
        return lines
    lines = generate(SIZE)
    if digest(lines) != DIGEST:
        raise RuntimeError("this Python's random module gives another population, so times would not compare")
    with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as file:
        file.write("\n".join(lines))
    Path(file.name).replace(kept)
    return lines


@dataclass(frozen=True)
class Workload:
    expressions: list[str]
    X: NDArray[np.float32]
    y: NDArray[np.float32]
    params: NDArray[np.float32]

    @property
    def operators(self) -> int:
        """In all the expressions. Each has one pair of parentheses."""
        return sum(text.count("(") for text in self.expressions)

    @classmethod
    def make(cls, expressions: int, rows: int) -> "Workload":
        rng = np.random.default_rng(0)
        roughness = rng.choice([15, 30.6, 60, 126, 252, 507], rows)
        X = np.column_stack([roughness, rng.uniform(3.6, 6.0, rows)]).astype(np.float32)
        y = rng.uniform(0.25, 0.8, rows).astype(np.float32)
        values = (PARAM_STEP * np.arange(1, MAX_PARAMS + 1)).astype(np.float32)
        return cls(population(expressions), X, y, np.tile(values, (expressions, 1)))
