"""Parameter sets, and the noise that they call for."""

import functools
import math
from dataclasses import dataclass, field, replace
from numbers import Real

from gpukit.errors import ArgumentError
from gpukit.runtime.checks import choose, integer

MAX_DIMENSION, MAX_GLWE_DIMENSION, MAX_GROUPING = 4096, 8, 4
MIN_SIZE, MAX_SIZE = 16, 16384

COVERED = "gpukit's kernels cover k up to 8 for N up to 4,096, k up to 6 for N = 8,192, and k = 1 for N = 16,384"
"""One block of threads has a whole GLWE ciphertext."""

MAX_KEY_BYTES = 2**34

USUAL_FAILURE = 2.0**-64
"""An operation that would fail more often is refused, unless its parameters were chosen for a higher rate."""

FOUR_SIGMA = 1 - 0.999936657516
"""The chance of failure in Concrete's published tables."""

MODULI = {
    1: (2,),
    2: (4,),
    3: (8,),
    4: (2, 3, 7),
    5: (2, 3, 7),
    6: (2, 5, 7),
    7: (3, 7, 8),
    8: (5, 7, 8),
    9: (3, 5, 7, 8),
    10: (7, 12, 13),
    11: (5, 7, 8, 9),
    12: (7, 8, 9, 11),
    13: (3, 5, 7, 8, 11),
    14: (5, 7, 8, 9, 11),
    15: (11, 13, 15, 16),
    16: (7, 8, 9, 11, 13),
}
"""WoP-PBS holds a message of so many bits as its residues."""


@dataclass(frozen=True)
class TUniform:
    """Noise that is uniform from -2^bound_log to 2^bound_log, with the two ends half as likely."""

    bound_log: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "bound_log", integer(self.bound_log, "bound_log", 0, 62))

    @property
    def variance(self) -> float:
        """The variance on the torus, where the modulus is 1."""
        return math.ldexp((2 * 4.0**self.bound_log + 1) / 6, -128)


@dataclass(frozen=True)
class Gaussian:
    """Normal noise. `std` is the standard deviation on the torus, where the modulus is 1."""

    std: float

    def __post_init__(self) -> None:
        if not isinstance(self.std, float) or not 2**-64 <= self.std <= 2**-5:
            raise ArgumentError(f"std must be a fraction of the modulus, from 2**-64 to 2**-5, not {self.std!r}")
        object.__setattr__(self, "std", float(self.std))

    @property
    def variance(self) -> float:
        return self.std**2


Noise = TUniform | Gaussian


def is_covered(k: int, size: int) -> bool:
    return size <= MAX_SIZE and k <= {8192: 6, 16384: 1}.get(size, MAX_GLWE_DIMENSION)


@functools.cache
def widths(precision: int) -> tuple[int, ...]:
    """The bits of each residue."""
    return tuple(math.ceil(math.log2(modulus)) for modulus in MODULI[precision])


def decomposition(base_log: object, levels: object, prefix: str = "", widest: int = 64) -> tuple[int, int]:
    checked = integer(base_log, f"{prefix}base_log", 1, widest), integer(levels, f"{prefix}levels", 1, 64)
    if (bits := math.prod(checked)) > 64:
        raise ArgumentError(f"{prefix}base_log times {prefix}levels is {bits}, but a word has 64 bits")
    return checked


def check_key_size(name: str, shape: tuple[int, ...]) -> None:
    if (size := 8 * math.prod(shape)) > MAX_KEY_BYTES:
        raise ArgumentError(f"the {name} would take {size:,} bytes, but a key may take {MAX_KEY_BYTES:,}")


@dataclass(frozen=True, kw_only=True)
class Parameters:
    """A parameter set. `keygen` refuses one with less than 128 bits of security, unless it is declared `insecure`.

    The small key has `lwe_dimension` bits, and the large one `glwe_dimension` polynomials of `polynomial_size`. A
    `grouping` above 1 makes the bootstrap multi-bit. A set with the `circuit` and `packing` decompositions is for
    WoP-PBS. An operation whose chance of a wrong message is above `failure` is refused. Sets that differ only in
    `failure` and `insecure` are equal, and their keys and ciphertexts mix.
    """

    message_bits: int
    lwe_dimension: int
    glwe_dimension: int
    polynomial_size: int
    lwe_noise: Noise
    glwe_noise: Noise
    bootstrap_base_log: int
    bootstrap_levels: int
    keyswitch_base_log: int
    keyswitch_levels: int
    grouping: int = 1
    circuit_base_log: int | None = None
    circuit_levels: int | None = None
    packing_base_log: int | None = None
    packing_levels: int | None = None
    failure: float = field(default=USUAL_FAILURE, compare=False)
    insecure: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        def settle(name: str, least: int, most: int) -> int:
            object.__setattr__(self, name, number := integer(getattr(self, name), name, least, most))
            return number

        if (size := settle("polynomial_size", MIN_SIZE, MAX_SIZE)).bit_count() != 1:
            raise ArgumentError(f"polynomial_size must be a power of two, not {size:,}")
        if not is_covered(settle("glwe_dimension", 1, MAX_GLWE_DIMENSION), size):
            raise ArgumentError(f"glwe_dimension is {self.glwe_dimension} and polynomial_size {size:,}, but {COVERED}")
        settle("message_bits", 1, max(MODULI) if self.is_wop else size.bit_length() - 1)
        if settle("lwe_dimension", 1, MAX_DIMENSION) % settle("grouping", 1, MAX_GROUPING):
            raise ArgumentError(f"lwe_dimension must be a multiple of the grouping, {self.grouping}")
        steps = [("bootstrap_", 32), ("keyswitch_", 64), *[("circuit_", 32), ("packing_", 64)] * self.is_wop]
        for step, widest in steps:
            decomposition(settle(f"{step}base_log", 1, widest), settle(f"{step}levels", 1, 64), step)
        for name in "lwe_noise", "glwe_noise":
            if not isinstance(getattr(self, name), Noise):
                raise ArgumentError(f"{name} must be a TUniform or a Gaussian, not {getattr(self, name)!r}")
        if not isinstance(self.failure, Real) or not 0 < self.failure <= 1:
            raise ArgumentError(f"failure must be a chance, above 0 and up to 1, not {self.failure!r}")
        object.__setattr__(self, "failure", float(self.failure))
        if not isinstance(self.insecure, bool):
            raise ArgumentError(f"insecure must be True or False, not {self.insecure!r}")
        check_key_size("bootstrap key", self.bootstrap_key_shape)
        check_key_size("keyswitch key", self.keyswitch_key_shape)
        if self.circuit_levels and self.circuit_base_log:
            if self.grouping > 1 or self.circuit_base_log * self.circuit_levels == 64:
                raise ArgumentError("WoP-PBS needs a grouping of 1, and a circuit decomposition of at most 63 bits")
            check_key_size("circuit bootstrap key", self.circuit_key_shape)

    @staticmethod
    def named(name: str) -> "Parameters":
        choose("name", name, *NAMED)
        return NAMED[name]

    @property
    def name(self) -> str:
        """That of the named set that it equals, or else "custom"."""
        return next((name for name, named in NAMED.items() if named == self), "custom")

    @property
    def is_wop(self) -> bool:
        return (self.circuit_base_log, self.circuit_levels, self.packing_base_log, self.packing_levels) != (None,) * 4

    @property
    def moduli(self) -> tuple[int, ...]:
        """The moduli of a message's residues, which only WoP-PBS has."""
        return MODULI[self.message_bits] if self.is_wop else ()

    @property
    def residue_bits(self) -> tuple[int, ...]:
        return widths(self.message_bits) if self.is_wop else ()

    @property
    def large_dimension(self) -> int:
        return self.glwe_dimension * self.polynomial_size

    @property
    def message_shift(self) -> int:
        """A message stands so many bits up in a word, below one bit of padding."""
        return 63 - self.message_bits

    @property
    def steps(self) -> int:
        """The external products of a bootstrap."""
        return self.lwe_dimension // self.grouping

    @property
    def keyswitch_key_shape(self) -> tuple[int, int, int]:
        return self.large_dimension, self.keyswitch_levels, self.lwe_dimension + 1

    @property
    def bootstrap_key_shape(self) -> tuple[int, int, int, int, int, int]:
        """The axes are step, term, level, row, column and coefficient. A classic step has one term."""
        polynomials, terms = self.glwe_dimension + 1, 2**self.grouping if self.grouping > 1 else 1
        return self.steps, terms, self.bootstrap_levels, polynomials, polynomials, self.polynomial_size

    @property
    def circuit_key_shape(self) -> tuple[int, int, int, int, int]:
        """The key of a circuit bootstrap's packing keyswitch is a GGSW ciphertext of each bit of the large key."""
        return self.large_dimension, self.packing_levels or 0, *self.bootstrap_key_shape[3:]

    @property
    def keyswitch_key_bytes(self) -> int:
        return 8 * math.prod(self.keyswitch_key_shape)

    @property
    def bootstrap_key_bytes(self) -> int:
        return 8 * math.prod(self.bootstrap_key_shape)


_FOUR_BITS = Parameters(
    message_bits=4,
    lwe_dimension=918,
    glwe_dimension=1,
    polynomial_size=2048,
    lwe_noise=TUniform(45),
    glwe_noise=TUniform(17),
    bootstrap_base_log=23,
    bootstrap_levels=1,
    keyswitch_base_log=4,
    keyswitch_levels=4,
)

NAMED = {
    "2bit": replace(
        _FOUR_BITS,
        message_bits=2,
        lwe_dimension=879,
        glwe_dimension=4,
        polynomial_size=512,
        lwe_noise=TUniform(46),
        keyswitch_base_log=5,
        keyswitch_levels=3,
    ),
    "4bit": _FOUR_BITS,
    "6bit": replace(
        _FOUR_BITS,
        message_bits=6,
        lwe_dimension=1077,
        polynomial_size=8192,
        lwe_noise=TUniform(41),
        glwe_noise=TUniform(3),
        bootstrap_base_log=15,
        bootstrap_levels=2,
        keyswitch_levels=5,
    ),
    "4bit-multibit": replace(
        _FOUR_BITS, lwe_dimension=920, bootstrap_base_log=22, keyswitch_base_log=3, keyswitch_levels=5, grouping=4
    ),
}
"""The sets that Zama publishes with TFHE-rs, for 128 bits of security."""
