"""TFHE: arithmetic and lookup tables on encrypted integers. It is neither audited nor constant-time."""

from gpukit.tfhe import noise
from gpukit.tfhe.ciphertexts import Ciphertexts
from gpukit.tfhe.client import ClientKey, keygen
from gpukit.tfhe.packing import Packed, PackingKey
from gpukit.tfhe.parameters import NAMED, Gaussian, Parameters, TUniform
from gpukit.tfhe.randomness import InsecureSeedWarning
from gpukit.tfhe.server import ServerKey
from gpukit.tfhe.switching import KeyswitchKey, keyswitch, packing_keyswitch

__all__ = [
    "NAMED",
    "Ciphertexts",
    "ClientKey",
    "Gaussian",
    "InsecureSeedWarning",
    "KeyswitchKey",
    "Packed",
    "PackingKey",
    "Parameters",
    "ServerKey",
    "TUniform",
    "keygen",
    "keyswitch",
    "noise",
    "packing_keyswitch",
]
