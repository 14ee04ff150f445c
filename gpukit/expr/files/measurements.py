"""Gives a table's columns their roles: the target, its weights, and the variables that expressions can name."""

import collections
import dataclasses
import logging
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpukit.errors import ArgumentError, FileError
from gpukit.expr.dialects import Syntax, dialect_with
from gpukit.expr.files.table import Column, Table
from gpukit.expr.postfix import Postfix


@dataclass(frozen=True, eq=False)
class Measurements:
    """X has a column for each of `inputs`: the numeric ones, which are numbered, and then any of text."""

    table: Table
    target: Column
    inputs: list[Column]
    X: NDArray[np.float64]
    y: NDArray[np.float64]
    weights: NDArray[np.float64] | None
    syntax: Syntax

    @classmethod
    def of(
        cls, table: Table, dialect: str, target: str | None = None, weights: str | None = None, sigma: str | None = None
    ) -> "Measurements":
        """Columns are given by name, or by their place in the file from 1. `sigma` gives the weights 1 / sigma²."""
        if weights is not None and sigma is not None:
            raise ArgumentError("give --weights or --sigma, not both")
        option, given = ("--weights", weights) if sigma is None else ("--sigma", sigma)
        weighting = None if given is None else _find(table, given, option)
        has_header = any(column.name for column in table.columns)
        # Under a header, a first column without a name is a row index.
        rest = [c for c in table.columns if c is not weighting and (c.place or c.name or not has_header)]
        numeric = [column for column in rest if column.is_numeric]
        if target is None and not numeric:
            raise FileError(f"{table.path} has no column of numbers to be the target")
        chosen = numeric[-1] if target is None else _find(table, target, "--target")
        numbered = [column for column in numeric if column is not chosen]
        inputs = numbered + [column for column in rest if column.name and not column.is_numeric]
        X = np.array([column.values for column in inputs]).reshape(len(inputs), len(table.rows)).T
        w = None if weighting is None else _weights(table, weighting, is_sigma=sigma is not None)
        return cls(table, chosen, inputs, X, table.numbers(chosen), w, _syntax(dialect, inputs, len(numbered), chosen))

    def check_used(self, postfix: Postfix) -> None:
        """A bad cell matters only once an expression reads its column."""
        for column in np.flatnonzero(postfix.column_uses):
            self.table.numbers(self.inputs[column])


def _find(table: Table, given: str, option: str) -> Column:
    found = [column for column in table.columns if column.name == given.strip() != ""]
    if not found and given.isdecimal() and len(given) < 9 and 1 <= int(given) <= len(table.columns):
        return table.columns[int(given) - 1]
    if len(found) != 1:
        names = "".join(f"{column.name[:40]!r}, " for column in table.columns[:20] if column.name)
        raise ArgumentError(
            f"{option}: {table.path} has {'several columns' if found else 'no column'} {given!r}; "
            f"give {names}{'or ' if names else ''}a number from 1 to {len(table.columns)}"
        )
    return found[0]


def _weights(table: Table, column: Column, is_sigma: bool) -> NDArray[np.float64]:
    values = table.numbers(column)
    bad = values <= 0 if is_sigma else values < 0
    if bad.any():
        raise table.error(column, int(bad.argmax()), "an error must be above 0" if is_sigma else "a weight is negative")
    if not values.any():
        raise FileError(f"{table.path}: every weight in {column.label} is 0")
    return values**-2 if is_sigma else values


def _syntax(dialect: str, inputs: list[Column], numbered: int, target: Column) -> Syntax:
    """The dialect, with the columns' names added to its own."""
    syntax, log = Syntax.of(dialect), logging.getLogger(__name__)
    uses = collections.Counter(column.name for column in inputs)
    names = {c.name: place for place, c in enumerate(inputs) if uses[c.name] == 1 and syntax.can_name_column(c.name)}
    for column in inputs[:numbered]:
        if syntax.parameters.place(column.name) is not None:
            log.warning("in an expression, %r is a parameter and not %s", column.name, column.label)
    taken = {*syntax.columns, *syntax.constants}
    names = {
        n: p for n, p in names.items() if p < numbered or not (n in taken or dialect_with(n))
    }  # text hides nothing
    run = syntax.variables and dataclasses.replace(syntax.variables, count=numbered)
    # Such as x0 and x1 in the header, where the dialect's x1 is the first column.
    if run and (clashes := [name for name, place in names.items() if run.place(name) not in (None, place)]):
        if dialect == "gpukit":
            run = None
        else:
            log.warning(
                "the dialect %s numbers the columns from %s, so the header's %s is not used",
                dialect,
                run.name(0),
                clashes[0],
            )
            names = {name: place for name, place in names.items() if name not in clashes}
    own = {name: place for name, place in syntax.columns.items() if place < numbered and name != target.name}
    of_text = frozenset(name for name, place in names.items() if place >= numbered)
    return dataclasses.replace(syntax, variables=run, columns=own | names, unlisted=of_text)
