"""TFHE: arithmetic and lookup tables on encrypted integers. It is neither audited nor constant-time."""

from gpukit.tfhe import noise
from gpukit.tfhe.bounds import Bounds
from gpukit.tfhe.ciphertexts import Ciphertexts
from gpukit.tfhe.client import ClientKey, keygen
from gpukit.tfhe.integers.array import Integers
from gpukit.tfhe.integers.operations import compute, maximum, minimum, where
from gpukit.tfhe.packing import Packed, PackingKey
from gpukit.tfhe.parameters import NAMED, Gaussian, Parameters, TUniform
from gpukit.tfhe.randomness import InsecureSeedWarning
from gpukit.tfhe.search.cases import optimize, parameter_table
from gpukit.tfhe.search.circuit import Circuit
from gpukit.tfhe.search.solution import Solution
from gpukit.tfhe.search.space import Space
from gpukit.tfhe.server import ServerKey
from gpukit.tfhe.switching import KeyswitchKey, keyswitch, packing_keyswitch

__all__ = [
    "NAMED",
    "Bounds",
    "Ciphertexts",
    "Circuit",
    "ClientKey",
    "Gaussian",
    "InsecureSeedWarning",
    "Integers",
    "KeyswitchKey",
    "Packed",
    "PackingKey",
    "Parameters",
    "ServerKey",
    "Solution",
    "Space",
    "TUniform",
    "compute",
    "keygen",
    "keyswitch",
    "maximum",
    "minimum",
    "noise",
    "optimize",
    "packing_keyswitch",
    "parameter_table",
    "where",
]
