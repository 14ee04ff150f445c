"""A parameter table as text in the layout of Concrete's, as CSV, or as JSON."""

import csv
import io
import itertools
import json
from typing import Any

from gpukit.tfhe.search.cases import ParameterTable
from gpukit.tfhe.search.solution import Solution

VERSION = 1

_STEPS = {"br": "bootstrap", "ks": "keyswitch", "cb": "circuit", "pp": "packing"}


def as_text(table: ParameterTable, kind: str, security: int, failure: float, model: str) -> str:
    lines = [f"security level: {security}", f"target p_error: {_short(failure)}"]
    lines += [*[f"model: {model}"] * (model != "concrete"), "per precision and log norm2:"]
    heading = "".join(f" {step}_l,{step}_b," for step in _steps(kind))
    for precision, rows in itertools.groupby(table.items(), lambda row: row[0][0]):
        lines += ["", f"  - {precision}: # bits", f"    -ln2:   k,  N,    n,{heading}  cost, p_error"]
        for (_, log2_norm), solution in rows:
            if solution is None:
                lines.append(f"    # no solution starting from log norm2 = {log2_norm}")
                break
            lines.append(f"    - {log2_norm:<2}:{_cells(solution)}")
    return "\n".join([*lines, ""])


def as_csv(table: ParameterTable, kind: str, security: int, failure: float, model: str) -> str:
    about = _about(kind, security, failure, model)
    writer = csv.DictWriter(
        text := io.StringIO(), ["precision", "log2_norm", *_fields(kind), *about], lineterminator="\n"
    )
    writer.writeheader()
    writer.writerows(row | about for row in _rows(table, kind))
    return text.getvalue()


def as_json(table: ParameterTable, kind: str, security: int, failure: float, model: str) -> str:
    return json.dumps(_about(kind, security, failure, model) | {"rows": _rows(table, kind)}, indent=1) + "\n"


FORMATS = {"text": as_text, "csv": as_csv, "json": as_json}


def _steps(kind: str) -> list[str]:
    return list(_STEPS)[: 4 if kind == "wop" else 2]


def _fields(kind: str) -> list[str]:
    splits = [f"{_STEPS[step]}_{part}" for step in _steps(kind) for part in ("levels", "base_log")]
    return ["glwe_dimension", "polynomial_size", "lwe_dimension", *splits, "cost", "failure"]


def _about(kind: str, security: int, failure: float, model: str) -> dict[str, Any]:
    return {"version": VERSION, "kind": kind, "security": security, "target_failure": failure, "model": model}


def _rows(table: ParameterTable, kind: str) -> list[dict[str, Any]]:
    return [
        {"precision": p, "log2_norm": w} | {name: solution and getattr(solution, name) for name in _fields(kind)}
        for (p, w), solution in table.items()
    ]


def _cells(solution: Solution) -> str:
    k, size, n, *splits, cost, failure = (getattr(solution, name) for name in _fields(solution.kind))
    first, *others = (f"{levels:4}, {base_log:2}," for levels, base_log in zip(splits[::2], splits[1::2], strict=True))
    return (
        f"{k:4}, {size.bit_length() - 1:2}, {n:4}, {'  '.join([first, *others])} {int(cost) >> 20:6}, {_short(failure)}"
    )


def _short(chance: float) -> str:
    digits, exponent = f"{chance:.1e}".split("e")
    return f"{digits}e{int(exponent)}"
