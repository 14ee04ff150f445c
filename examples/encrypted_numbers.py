"""Adds and compares encrypted 16-bit numbers.

A number is eight digits of 2 bits, each in a ciphertext of the `4bit` set. The two spare bits hold a carry, or let one
lookup see two values. Run it with `cuda` or `cpu`.
"""

import sys

import numpy as np
from numpy.typing import NDArray

from gpukit import tfhe

BASE, DIGITS = 4, 8
LESS, EQUAL, GREATER = range(3)

Numbers = list[tfhe.Ciphertexts]
"""A batch for each digit, least significant first."""


def encrypt(client: tfhe.ClientKey, numbers: NDArray[np.int64]) -> Numbers:
    """The declared bound lets the server see that its sums fit, so that each lookup is one bootstrap."""
    return [client.encrypt(numbers // BASE**place % BASE, max=BASE - 1) for place in range(DIGITS)]


def decrypt(client: tfhe.ClientKey, numbers: Numbers) -> NDArray[np.int64]:
    return sum(client.decrypt(digit) * BASE**place for place, digit in enumerate(numbers))


def add(server: tfhe.ServerKey, a: Numbers, b: Numbers) -> Numbers:
    """The sums have one more digit. Two lookups of a column share its keyswitch."""
    digits, carry = [], 0
    for x, y in zip(a, b, strict=True):
        column = server.keyswitch(x + y + carry)
        digits.append(server.bootstrap(column, lambda m: m % BASE))
        carry = server.bootstrap(column, lambda m: m // BASE)
    return [*digits, carry]


def compare(server: tfhe.ServerKey, a: Numbers, b: Numbers) -> tfhe.Ciphertexts:
    """LESS, EQUAL or GREATER. A higher digit that differs outweighs the verdict on all the lower ones."""
    verdict, middle = EQUAL, 2 * (BASE - 1) + EQUAL
    for x, y in zip(a, b, strict=True):
        verdict = server.apply(2 * (x - y + BASE - 1) + verdict, lambda m: EQUAL + np.sign(m - middle))
    return verdict


def main(device: str = "cuda") -> None:
    client, server = tfhe.keygen(tfhe.Parameters.named("4bit"), device=device)
    a, b = np.array([40_000, 1234, 32_767]), np.array([2026, 1234, 65_535])
    hidden = encrypt(client, a), encrypt(client, b)

    sums, verdicts = add(server, *hidden), compare(server, *hidden)  # the server sees no number

    for x, y, total, verdict in zip(a, b, decrypt(client, sums), client.decrypt(verdicts), strict=True):
        print(f"{x} + {y} = {total}, and {x} {'<=>'[verdict]} {y}")


if __name__ == "__main__":
    main(*sys.argv[1:])
