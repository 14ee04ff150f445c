"""NIST's Statistical Reference Datasets for nonlinear regression."""

import re
from dataclasses import dataclass

import numpy as np

from tests.support import SHARED

PATHS = sorted((SHARED / "data" / "nist").glob("*.dat"))


@dataclass
class Problem:
    model: str
    X: np.ndarray
    y: np.ndarray
    starts: np.ndarray
    certified: np.ndarray
    deviations: np.ndarray

    @classmethod
    def read(cls, path):
        text = path.read_text()
        model = re.search(r"\n\s+y\s+=(.*?)\+\s+e\s*\n", text, re.DOTALL)[1].replace("[", "(").replace("]", ")")
        values = np.array([line.split() for line in re.findall(r"b\d+ =(.*)", text)], float).T
        data = np.loadtxt(text.rpartition("Data:")[2].splitlines()[1:])
        return cls(
            re.sub(r"\bx\b", "x1", re.sub(r"b(\d)", r"p\1", model)), data[:, 1:], data[:, 0], values[:2], *values[2:]
        )

    def digits(self, params):
        """Of the least accurate parameter."""
        return -np.log10(max(np.abs(params / self.certified - 1).max(), 1e-11))
