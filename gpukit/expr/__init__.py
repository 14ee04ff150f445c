"""Many formulas evaluated on the same data, for symbolic regression."""

from gpukit.expr.batch import Batch, Fit
from gpukit.expr.parser import parse
from gpukit.expr.postfix import Op, Postfix

__all__ = ["Batch", "Fit", "Op", "Postfix", "parse"]
