"""One fitted expression by itself, in float64 on the host, whatever dialect it was written in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gpukit.expr import reference
from gpukit.expr.files.scoring import Row
from gpukit.expr.fitting.derivatives import differentiate
from gpukit.expr.syntax import constants, parser, printer
from gpukit.expr.syntax.dialects import Syntax
from gpukit.expr.syntax.postfix import Op, Postfix

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Model:
    """An expression in which every written number is a parameter too, and the `values` of all of those.

    The `fitted` ones were fitted here. The `estimated` ones are those and any number that is not whole, which the
    program that found the expression will have fitted to the data.
    """

    postfix: Postfix
    values: Floats
    fitted: NDArray[np.bool_]
    estimated: NDArray[np.bool_]

    @classmethod
    def of(cls, row: Row, syntax: Syntax, refitted: bool) -> Self:
        postfix, values = constants.free(parser.parse_each([row.expression], syntax))
        values[: len(row.params)] = row.params
        postfix = _with_signs_in_numbers(postfix, values, len(row.params))
        places = np.arange(len(values))
        fitted = (places < len(row.params)) | refitted
        is_used = np.isin(places, postfix.args[postfix.ops == Op.PARAMETER])
        return cls(postfix, values, fitted, is_used & (fitted | (values != np.rint(values))))

    def predict(self, X: Floats, values: Floats | None = None) -> Floats:
        out = np.empty((1, len(X)))
        reference.evaluate(self.postfix, X, self.values if values is None else values, out)
        return out[0]  # type: ignore[no-any-return]

    def jacobian(self, X: Floats, values: Floats | None = None) -> Floats:
        """Return the derivatives by parameter and row."""
        nodes, at = reference.nodes_of(self.postfix, 0), self.values if values is None else values
        jacobian = np.zeros((len(at), len(X)))
        for place, tangent in differentiate(nodes, X.T, at, self.postfix.constants)[1].items():
            jacobian[place] = tangent
        return jacobian

    def text(self, variables: Sequence[str]) -> str:
        """Return it in gpukit's notation, with a name for each fitted parameter."""
        leaves = [f"p{place + 1}" if self.fitted[place] else value for place, value in enumerate(self.values.tolist())]
        return printer.GPUKIT.write(self.postfix, variables, leaves)


def _with_signs_in_numbers(postfix: Postfix, values: Floats, named: int) -> Postfix:
    """Drop the minus of each written number that has one wherever it stands, and negate its value."""
    for _ in range(2):  # refitting writes its own minus beside one that was there
        numbers = np.flatnonzero((postfix.ops == Op.PARAMETER) & (postfix.args >= named))
        is_negated = np.append(postfix.ops, 0)[numbers + 1] == Op.NEG
        places = np.setdiff1d(postfix.args[numbers], postfix.args[numbers[~is_negated]])
        values[places] *= -1
        signs = numbers[np.isin(postfix.args[numbers], places)] + 1
        ops, args = np.delete(postfix.ops, signs), np.delete(postfix.args, signs)
        postfix = Postfix(ops, args, np.array([0, len(ops)]), postfix.constants)
    return postfix
