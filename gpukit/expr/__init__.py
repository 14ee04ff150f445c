"""Many formulas evaluated on the same data, for symbolic regression."""

from gpukit.expr.batch import Batch, Fit
from gpukit.expr.syntax.definitions import parse
from gpukit.expr.syntax.postfix import Op, Postfix

__all__ = ["Batch", "Fit", "Op", "Postfix", "parse"]
