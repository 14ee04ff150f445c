"""TFHE at each named set. One ciphertext gives the latency, and 4,096 the throughput."""

import functools
import math
import statistics
import time
from typing import Any

import numpy as np

from .harness import WallClock, bench, needs, needs_compiler, only_series


def _set(name: str, bits: int, n: int, k: int, size: int, noise: tuple, split: tuple, grouping: int = 1) -> dict:
    """A case's parameters are stored with its result, so they spell out the set and the sizes of its keys."""
    products = n // grouping * (2**grouping if grouping > 1 else 1)
    return {
        "name": name,
        "message_bits": bits,
        "lwe_dimension": n,
        "glwe_dimension": k,
        "polynomial_size": size,
        "lwe_noise": {"distribution": "TUniform", "bound_log": noise[0]},
        "glwe_noise": {"distribution": "TUniform", "bound_log": noise[1]},
        "bootstrap_base_log": split[0],
        "bootstrap_levels": split[1],
        "keyswitch_base_log": split[2],
        "keyswitch_levels": split[3],
        "grouping": grouping,
        "modulus_bits": 64,
        "keyswitch_key_bytes": 8 * k * size * split[3] * (n + 1),
        "bootstrap_key_bytes": 8 * products * split[1] * (k + 1) ** 2 * size,
    }


FOUR_BITS = _set("4bit", 4, 918, 1, 2048, (45, 17), (23, 1, 4, 4))
SETS = [
    _set("2bit", 2, 879, 4, 512, (46, 17), (23, 1, 5, 3)),
    FOUR_BITS,
    _set("6bit", 6, 1077, 1, 8192, (41, 3), (15, 2, 4, 5)),
    _set("4bit-multibit", 4, 920, 1, 2048, (45, 17), (22, 1, 3, 5), 4),
]

_SERIES = "allocations", "syncs", "registers", "spills", "throttling", "control", "marks"
_RATES = "ps_per_item", "ps_per_byte", "ps_per_flop"


def parameters(stated: dict) -> Any:
    tfhe = needs("gpukit.tfhe")
    noises = {name: tfhe.TUniform(stated[name]["bound_log"]) for name in ("lwe_noise", "glwe_noise")}
    return tfhe.Parameters(
        **{name: stated[name] for name in tfhe.Parameters.__dataclass_fields__ if name in stated} | noises
    )


def _words(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).integers(0, 2**64, shape, np.uint64)


@functools.lru_cache(1)
def _random_key(shape: tuple[int, ...], base_log: int) -> list[Any]:
    """The same on the GPU and the CPU. A real key looks no different."""
    key = _words(*shape)
    return [needs("gpukit.tfhe").KeyswitchKey(key, base_log, shape[1], device) for device in ("cuda", "cpu")]


@functools.lru_cache(1)
def _keys(p: Any) -> tuple[Any, Any]:
    return needs("gpukit.tfhe").keygen(p)


@only_series(*_SERIES, *_RATES)
class _Timed(bench.GpuBenchmark):
    param_names, one_process, repeat = ["set", "count"], True, (5, 200, 0.2)


class Keyswitch(_Timed):
    """With a prepared key."""

    params = [SETS, [1, 16, 128, 1024, 4096]]

    def prepare(self, stated: dict, count: int) -> None:
        needs_compiler()
        p = parameters(stated)
        self.key, self.reference = _random_key(*self.key_of(p))
        self.source = needs("gpukit.runtime").to_device(_words(count, p.large_dimension + 1))
        self.out = None

    def key_of(self, p: Any) -> tuple[tuple[int, ...], int]:
        return p.keyswitch_key_shape, p.keyswitch_base_log

    def run(self, stated: dict, count: int) -> None:
        self.out = self.key(self.source, out=self.out)

    def check(self, stated: dict, count: int) -> None:
        rows = np.linspace(0, count - 1, min(count, 5), dtype=int)
        np.testing.assert_array_equal(self.out.numpy()[rows], self.reference(self.source.numpy()[rows]))

    def work(self, stated: dict, count: int) -> bench.Work:
        """The operations are the tensor cores': a multiply and an add for each ciphertext and byte of the key."""
        key_bytes = 8 * math.prod(self.key_of(parameters(stated))[0])
        moved = key_bytes + self.source.nbytes + self.out.nbytes
        return bench.Work(bytes=moved, items=count, flops=2 * key_bytes * count, precision=None)


class Pack(Keyswitch):
    """The packing keyswitch, with the bootstrap's decomposition."""

    params = [[FOUR_BITS], [128]]

    def key_of(self, p: Any) -> tuple[tuple[int, ...], int]:
        return (p.large_dimension, p.bootstrap_levels, p.glwe_dimension + 1, p.polynomial_size), p.bootstrap_base_log

    def check(self, stated: dict, count: int) -> None:
        np.testing.assert_array_equal(self.out.numpy(), self.reference(self.source.numpy()))


class Bootstrap(_Timed):
    """From the small key to the large one, with a random table for each ciphertext."""

    params = [SETS, [1, 4096]]

    def prepare(self, stated: dict, count: int) -> None:
        needs_compiler()
        (self.client, self.server), rng = _keys(parameters(stated)), np.random.default_rng(0)
        entries = 2 ** stated["message_bits"]
        messages, tables = rng.integers(0, entries, count), rng.integers(0, entries, (count, entries))
        self.source = self.server.keyswitch(self.client.encrypt(messages).to_device())
        self.tables, self.expected = needs("gpukit.runtime").to_device(tables), tables[np.arange(count), messages]
        self.out = None

    def run(self, stated: dict, count: int) -> None:
        self.out = self.server.bootstrap(self.source, self.tables, out=self.out)

    def check(self, stated: dict, count: int) -> None:
        np.testing.assert_array_equal(self.client.decrypt(self.out), self.expected)

    def work(self, stated: dict, count: int) -> bench.Work:
        """The flops are the textbook's: 5 m log2 m for a transform of m complex points, and 8 for each product."""
        parts, points = stated["glwe_dimension"] + 1, stated["polynomial_size"] // 2
        steps, levels = stated["lwe_dimension"] // stated["grouping"], stated["bootstrap_levels"]
        transforms = steps * parts * (levels + 1) * 5 * points * int(math.log2(points))
        products = stated["bootstrap_key_bytes"] // 16  # one for each complex number of the key
        moved = stated["bootstrap_key_bytes"] + 8 * count * (stated["lwe_dimension"] + 2 * points * (parts - 1) + 2)
        return bench.Work(bytes=moved, items=count, flops=count * (transforms + 8 * products), precision="float64")


class Batches(Bootstrap):
    """More and more ciphertexts, at the two sets of four bits."""

    params, repeat = [[FOUR_BITS, SETS[-1]], [1, 8, 64, 128, 512, 4096]], (5, 20, 0.05)


class Wop(_Timed):
    """A lookup without padding in a random table, with the parameters that `optimize` gives for so many bits."""

    params, param_names, repeat = [[8, 16], [1, 128]], ["bits", "count"], (5, 20, 0.05)

    def prepare(self, bits: int, count: int) -> None:
        needs_compiler()
        needs("gpukit.tfhe.wop")
        self.client, self.server = _keys(needs("gpukit.tfhe").optimize(bits, kind="wop").parameters())
        table, messages = (np.random.default_rng(n).integers(0, 2**bits, n) for n in (2**bits, count))
        self.source, self.table = self.client.encrypt(messages).to_device(), needs("gpukit.runtime").to_device(table)
        self.expected, self.out = table[messages], None

    def run(self, bits: int, count: int) -> None:
        self.out = self.server.apply(self.source, self.table, out=self.out)

    def check(self, bits: int, count: int) -> None:
        np.testing.assert_array_equal(self.client.decrypt(self.out), self.expected)

    def work(self, bits: int, count: int) -> bench.Work:
        return bench.Work(items=count)


class Integer:
    """An operator on random uint64 that are on the GPU, with the multi-bit set, until its new result is complete."""

    version, unit, timeout = "1", "seconds", 300.0
    params, param_names = [["add", "less", "multiply"], [1]], ["operation", "count"]
    samples = 15

    def setup(self, operation: str, count: int) -> None:
        needs_compiler()
        needs("gpukit.tfhe.integers")
        self.client, self.server = _keys(parameters(SETS[-1]))
        self.plain = _words(2, count)
        self.hidden = [self.client.encrypt(numbers, dtype="uint64").to_device() for numbers in self.plain]

    def track_wall(self, operation: str, count: int) -> float:
        function, wait, times = getattr(np, operation), needs("gpukit.runtime").synchronize, []
        with self.server:
            for _ in range(1 + self.samples):
                start = time.perf_counter()
                result = function(*self.hidden)
                wait()
                times.append(time.perf_counter() - start)
        np.testing.assert_array_equal(self.client.decrypt(result), function(*self.plain))
        return statistics.median(times[1:])


class IntegerBatch(Integer):
    params, samples = [["add", "less"], [1024]], 3


class _OnTheWallClock(WallClock):
    params, param_names = [[FOUR_BITS]], ["set"]
    repeat = 3


class Keygen(_OnTheWallClock):
    """Until the server key is ready on the GPU."""

    def setup(self, stated: dict) -> None:
        needs_compiler()
        _keys(parameters(stated))  # compiles

    def time_call(self, stated: dict) -> None:
        needs("gpukit.tfhe").keygen(parameters(stated))


class Cpu(_OnTheWallClock):
    """The NumPy path: a keyswitch and a bootstrap of one ciphertext."""

    server = None

    def setup(self, stated: dict) -> None:
        if self.server is None:  # asv calls this before every sample
            client, self.server = needs("gpukit.tfhe").keygen(parameters(stated), device="cpu")
            self.source = client.encrypt(3)
            np.testing.assert_equal(client.decrypt(self.time_call(stated)), 12)

    def time_call(self, stated: dict) -> Any:
        return self.server.apply(self.source, lambda m: 15 - m)
