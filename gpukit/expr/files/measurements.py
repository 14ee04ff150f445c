"""Gives a table's columns their roles: the target, its weights, and the variables that expressions can name."""

import collections
import dataclasses
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpukit.errors import ArgumentError, FileError
from gpukit.expr.files.table import Column, Table
from gpukit.expr.syntax.definitions import syntax_of
from gpukit.expr.syntax.dialects import NAME, Numbered, Syntax, dialect_with
from gpukit.expr.syntax.postfix import Op, Postfix

_CHOOSE = "choose the first with --variables names, or the second with --variables numbers"


@dataclass(frozen=True, eq=False)
class Measurements:
    """A table's columns by role. X has the `inputs`: the numeric ones, which are numbered, then any of text."""

    table: Table
    target: Column
    inputs: list[Column]
    X: NDArray[np.float64]
    y: NDArray[np.float64]
    weights: NDArray[np.float64] | None
    syntax: Syntax
    named_like_parameters: dict[int, Column]
    has_errors: bool

    @classmethod
    def of(
        cls,
        table: Table,
        dialect: str,
        target: str | None = None,
        weights: str | None = None,
        sigma: str | None = None,
        variables: str | None = None,
        define: Sequence[str] = (),
    ) -> "Measurements":
        """Choose the columns by name, or by position from 1. `sigma` gives the weights 1 / sigma².

        Where the header disagrees with the dialect, `variables` says whether to go by "names" or by "numbers".
        """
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
        syntax = _syntax(dialect, define, inputs, len(numbered), [chosen, *filter(None, [weighting])], variables)
        alike = {} if variables else {syntax.parameters.place(column.name): column for column in numbered}
        unclear = {place: column for place, column in alike.items() if place is not None}
        return cls(table, chosen, inputs, X, table.numbers(chosen), w, syntax, unclear, sigma is not None)

    @property
    def names(self) -> list[str]:
        """The name of each input in the dialect: its header's if that can be used, and else its number's."""
        named, run = {place: name for name, place in self.syntax.columns.items()}, self.syntax.variables
        return [named.get(place) or (run or Numbered("column", 1)).name(place) for place in range(len(self.inputs))]

    def rows(self, chosen: NDArray[np.bool_]) -> "Measurements":
        weights = None if self.weights is None else self.weights[chosen]
        if not (chosen.any() if weights is None else weights.any()):
            raise ArgumentError(f"--holdout leaves one side none of the {len(chosen):,} rows, or none with a weight")
        return dataclasses.replace(self, X=self.X[chosen], y=self.y[chosen], weights=weights)

    def like(self, other: "Measurements") -> "Measurements":
        """Return these measurements with their inputs in the order of another table's, which has the same ones."""
        own, wanted = ([column.name for column in (each.target, *each.inputs)] for each in (self, other))
        if sorted(own) != sorted(wanted) or own[0] != wanted[0] or (own != wanted and len({*own}) < len(own)):
            found, needed = (", ".join(repr(name[:40]) for name in names[:20]) for names in (own, wanted))
            raise FileError(f"{self.table.path} has the target and inputs {found}, but {other.table.path} {needed}")
        order = list(range(len(self.inputs))) if own == wanted else [own.index(name) - 1 for name in wanted[1:]]
        return dataclasses.replace(self, inputs=[self.inputs[i] for i in order], X=self.X[:, order])

    def check_used(self, postfix: Postfix) -> None:
        """A bad cell matters only once an expression reads its column, and an unclear name once one has it."""
        for used in np.flatnonzero(postfix.column_uses):
            self.table.numbers(self.inputs[used])
        for place, column in self.named_like_parameters.items():
            if ((postfix.ops == Op.PARAMETER) & (postfix.args == place)).any():
                raise ArgumentError(f"{column.name} is {column.label} by the header, but also a parameter; {_CHOOSE}")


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


def _syntax(
    dialect: str,
    define: Sequence[str],
    inputs: list[Column],
    numbered: int,
    others: list[Column],
    variables: str | None,
) -> Syntax:
    """The dialect, with the columns' names added to its own. `others` are the target and the weights."""
    syntax, uses = syntax_of(dialect, define=define), collections.Counter(column.name for column in inputs)
    names = {
        column.name: place
        for place, column in enumerate(inputs)
        if uses[column.name] == 1
        and (syntax.can_name_column(column.name) or (variables == "names" and re.fullmatch(NAME, column.name)))
    }
    taken = {*syntax.columns, *syntax.constants}  # which a column of text must not hide
    names = {
        name: place for name, place in names.items() if place < numbered or not (name in taken or dialect_with(name))
    }
    run = syntax.variables and dataclasses.replace(syntax.variables, count=numbered)
    if run and (clashes := _clashes(run, inputs[:numbered], others)):
        if variables == "numbers":
            names = {name: place for name, place in names.items() if run.place(name) is None}
        elif variables == "names" or dialect == "gpukit":
            run = None
        else:
            column, place = clashes[0]
            by_number = inputs[place].label if 0 <= place < numbered else "no column"
            raise ArgumentError(
                f"{column.name} is {column.label} by the header, but {by_number} by {dialect}'s numbering, which "
                f"starts at {run.name(0)}; {_CHOOSE}"
            )
    own = {name: place for name, place in syntax.columns.items() if place < numbered}
    own = own if variables == "numbers" else {name: place for name, place in own.items() if name != others[0].name}
    of_text = frozenset(name for name, place in names.items() if place >= numbered)
    columns = names | own if variables == "numbers" else own | names
    return dataclasses.replace(syntax, variables=run, columns=columns, unlisted=of_text)


def _clashes(run: Numbered, numbered: list[Column], others: list[Column]) -> list[tuple[Column, int]]:
    """The columns whose names the numbering gives to another place, each with that place."""
    clashes = [(column, run.place(column.name)) for own, column in enumerate(numbered) if column.name != run.name(own)]
    clashes += [(column, run.place(column.name)) for column in others if run.place(column.name) in range(run.count)]
    return [(column, place) for column, place in clashes if place is not None]
