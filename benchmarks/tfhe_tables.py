"""The search for TFHE parameters, on one core of the CPU. The timed spaces are those of Concrete's own benchmarks."""

from typing import Any

import numpy as np

from .harness import WallClock, needs

_ONE_MASK = {"log2_size": (8, 16), "glwe_dimension": 1, "lwe_dimension": (512, 2047)}
TIMED = {
    "pbs": ((1, 8), _ONE_MASK, 202),
    "dag": ((1, 8), _ONE_MASK, 202),
    "wop": ((1, 16), {"log2_size": (10, 11), "glwe_dimension": (1, 2), "lwe_dimension": (450, 600)}, 23),
}
"""The precisions, the space, and how many cases have a solution."""


def timed_table(kind: str) -> None:
    (precisions, space, solved), tfhe = TIMED[kind], needs("gpukit.tfhe")
    table = tfhe.parameter_table(kind, precisions, space=tfhe.Space(**space))
    np.testing.assert_equal(sum(solution is not None for solution in table.values()), solved)


class _OnTheWallClock(WallClock):
    repeat = 5

    def setup(self, *params: Any) -> None:
        needs("gpukit.tfhe.search")


class Warm(_OnTheWallClock):
    """The Pareto fronts of the decompositions are cached, and nothing else is."""

    repeat, warmup_time = 21, 0.1

    def time_pbs_table(self) -> None:
        timed_table("pbs")

    def time_simulated_dag_table(self) -> None:
        timed_table("dag")

    def time_wop_pbs_table(self) -> None:
        timed_table("wop")


class Cold(_OnTheWallClock):
    params, param_names = [list(TIMED)], ["kind"]

    def setup(self, kind: str) -> None:
        super().setup()
        fronts = needs("gpukit.tfhe.search.fronts")
        fronts.rings.cache_clear()
        fronts.keyswitches.cache_clear()

    def time_table(self, kind: str) -> None:
        timed_table(kind)


class Full(Cold):
    """The default space, cold. WoP-PBS has the largest search."""

    params, repeat = [["wop"]], 3

    def time_table(self, kind: str) -> None:
        needs("gpukit.tfhe").parameter_table(kind)

    def peakmem_table(self, kind: str) -> None:
        self.time_table(kind)


class Circuit(_OnTheWallClock):
    repeat = 1

    def time_10000_nodes(self) -> None:
        """Builds and optimises a running sum of lookups. Each depends on all before it, which is the slowest shape."""
        circuit = needs("gpukit.tfhe").Circuit()
        total = circuit.input()
        for node in range(5000):
            total += circuit.lookup(total, 1 + node % 5)
        np.testing.assert_array_less(circuit.optimize(per="circuit", failure=1e-6).failure, 1e-6)
