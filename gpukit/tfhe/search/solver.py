"""From a question to its Solution: for one case, or for many at once."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gpukit.errors import ArgumentError
from gpukit.runtime.checks import choose, find_gpu, integer
from gpukit.tfhe import noise
from gpukit.tfhe.parameters import COVERED, MODULI, is_covered, widths
from gpukit.tfhe.search import measuring
from gpukit.tfhe.search.branch_and_bound import firsts
from gpukit.tfhe.search.constraints import Constraints
from gpukit.tfhe.search.problems import DOT_TERMS, Field, Lookups, Problem, WithoutPadding
from gpukit.tfhe.search.solution import Solution
from gpukit.tfhe.search.space import Setting

MAX_BATCH = 2**16


class Question:
    """Some cases, each with its greatest precision. `problem` poses them in a setting."""

    def __init__(
        self, precisions: Sequence[int], constraints: Constraints, problem: Callable[[Setting], Problem]
    ) -> None:
        self._precisions, self._demands, self._problem = np.array(precisions), constraints, problem

    @classmethod
    def of_norms(cls, kind: str, precisions: Sequence[int], norms: Sequence[float], failure: float) -> "Question":
        """A weighted sum of earlier results and then a lookup, with a padding bit or for "wop" without."""
        ones, gains = [1] * len(norms), np.array(norms, float) ** 2
        problem: Callable[[Setting], Problem]
        if kind == "wop":
            residues = {p: (sum(widths(p)) * 4 ** (max(widths(p)) - 1), 0.25 / max(MODULI[p])) for p in {*precisions}}
            more, margins = np.array([residues[p] for p in precisions]).T
            gains *= more
            problem = partial(WithoutPadding, precisions=precisions)
        else:
            margins = noise.margin(np.array(precisions))
            problem = partial(Lookups, lookups=ones, terms=[DOT_TERMS] * len(ones))
        weights = np.array([np.zeros(len(ones)), gains, ones]) / margins**2
        return cls(precisions, Constraints(weights[:, None], failure), problem)

    def cheapest(self, setting: Setting, share: float = 1) -> list[Solution | None]:
        """Solve each case, and report that `share` of its cost."""
        answers: list[Solution | None] = [None] * len(self._precisions)
        for case, solution in self._solutions(setting, share=share):
            answers[case] = solution
        return answers

    def best(self, setting: Setting, cost: str, batch: int) -> Solution | None:
        """Solve the only case."""
        choose("cost", cost, "operations", "measured")
        batch = integer(batch, "batch", 1, MAX_BATCH)
        if cost == "operations":
            return self.cheapest(setting)[0]
        if setting.kind == "wop":
            raise ArgumentError('cost="measured" needs kind "pbs" or "dag"; WoP-PBS is ranked by its operations')
        if not (rings := tuple(ring for ring in setting.rings if is_covered(*ring))):
            raise ArgumentError(f"nothing in this space can be measured: {COVERED}")
        find_gpu("cuda")
        found = self._solutions(replace(setting, rings=rings), measuring.SLACK)
        return measuring.fastest((solution for _, solution in found), batch)

    def _solutions(self, setting: Setting, slack: float | None = None, share: float = 1) -> list[tuple[int, Solution]]:
        """Return solutions with their cases: the first of each, or else all within `slack` of it."""
        problem = self._problem(setting)
        found, costs, failures = self._demands.solve(problem, slack or 1)
        kept = slice(None) if slack else firsts(found)
        found = found[:, kept]
        case, ring, levels, n = found[[Field.CASE, Field.RING, Field.KEYSWITCH, Field.DIMENSION]]
        columns = [self._precisions[case], share * costs[kept], failures[kept]]
        columns += [problem.rings.k[ring], problem.rings.size[ring], n, levels, problem.keyswitches.base_log(levels, n)]
        for field in Field.ROTATION, Field.CIRCUIT, Field.PACKING:
            if front := problem.fronts.get(field):
                columns += [table.take(problem.place(field, found)) for table in (front.levels, front.base_log)]
        rows = zip(case.tolist(), *(column.tolist() for column in columns), strict=True)
        solution = partial(Solution, setting.kind, setting.security, target=self._demands.failure)
        return [(row[0], solution(*row[1:])) for row in rows]
