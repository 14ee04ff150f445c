"""A sealed-bid auction on encrypted 32-bit bids. The highest bidder wins, and pays the second highest bid.

The server sees no bid, and the client learns only the winner and the price. Run it with `cuda`, or slowly with `cpu`.
"""

import sys

import numpy as np

from gpukit import tfhe


def auction(bids: tfhe.Integers) -> tuple[tfhe.Integers, tfhe.Integers]:
    """Return the winner's place and the price. The bids, of which there are a power of two, meet in rounds.

    Each round is one batch. Of equal bids, the earlier wins.
    """
    best, second, winner = bids, 0 * bids, np.arange(len(bids), dtype="uint8")
    while len(best) > 1:
        later = best[1::2] > best[::2]
        beaten = tfhe.where(later, best[::2], best[1::2])
        best, second, winner = (tfhe.where(later, each[1::2], each[::2]) for each in (best, second, winner))
        second = tfhe.maximum(second, beaten)
    return winner[0], second[0]


def main(device: str = "cuda") -> None:
    client, server = tfhe.keygen(tfhe.Parameters.named("4bit-multibit"), device=device)
    bids = client.encrypt([1_250_000, 980_000, 1_410_500, 1_399_999], dtype="uint32")
    with server:
        winner, price = auction(bids)
    print(f"Bidder {client.decrypt(winner)} wins, and pays {client.decrypt(price):,}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
