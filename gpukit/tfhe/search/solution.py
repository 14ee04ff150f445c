"""A search's answer."""

import math
from dataclasses import dataclass, field

from gpukit.errors import ArgumentError
from gpukit.tfhe import noise
from gpukit.tfhe.parameters import COVERED, USUAL_FAILURE, Gaussian, Parameters, is_covered


@dataclass(frozen=True)
class Solution:
    """A search's answer. `cost` is in operations, and the model's `failure` is at most the `target`.

    Only WoP-PBS has the `circuit` and `packing` decompositions. Only a measured answer has the `seconds` of a batch of
    lookups, and its `speedup` over the answer with the fewest operations.
    """

    kind: str
    security: int
    precision: int
    cost: float
    failure: float
    glwe_dimension: int
    polynomial_size: int
    lwe_dimension: int
    keyswitch_levels: int
    keyswitch_base_log: int
    bootstrap_levels: int
    bootstrap_base_log: int
    circuit_levels: int | None = None
    circuit_base_log: int | None = None
    packing_levels: int | None = None
    packing_base_log: int | None = None
    seconds: float | None = None
    speedup: float | None = None
    target: float = field(default=USUAL_FAILURE, repr=False, compare=False)

    def parameters(self) -> Parameters:
        """Return a set for `keygen`, with the least secure Gaussian noise. It allows the target, or 2^-64 if more."""
        k, size = self.glwe_dimension, self.polynomial_size
        if not is_covered(k, size):
            raise ArgumentError(
                f"this answer has k = {k} and N = {size:,}, but {COVERED}; "
                "search with space=Space(log2_size=(8, 13)) for one that runs"
            )
        small, large = (math.sqrt(noise.secure_variance(x, self.security)) for x in (self.lwe_dimension, k * size))
        return Parameters(
            message_bits=self.precision,
            lwe_dimension=self.lwe_dimension,
            glwe_dimension=k,
            polynomial_size=size,
            lwe_noise=Gaussian(small),
            glwe_noise=Gaussian(large),
            bootstrap_base_log=self.bootstrap_base_log,
            bootstrap_levels=self.bootstrap_levels,
            keyswitch_base_log=self.keyswitch_base_log,
            keyswitch_levels=self.keyswitch_levels,
            circuit_base_log=self.circuit_base_log,
            circuit_levels=self.circuit_levels,
            packing_base_log=self.packing_base_log,
            packing_levels=self.packing_levels,
            failure=max(self.target, USUAL_FAILURE),
        )
