"""What the launches of the TFHE kernels share, and that of the linear one."""

import functools
from pathlib import Path

from gpukit import primitives
from gpukit.primitives.tiling import launcher
from gpukit.runtime import Call, Constant, DeviceArray, Kernel
from gpukit.tfhe.polynomials import Words

THREADS = 256


@functools.cache
def kernel(name: str, **constants: Constant) -> Kernel:
    return Kernel.from_file(
        Path(__file__).with_name("kernels") / f"{name}.cu",
        name,
        constants={"THREADS": THREADS} | constants,
        options=["--std=c++17"],
        include_dirs=[Path(primitives.__file__).with_name("kernels")],
    )


def combine(
    call: Call, a: DeviceArray, factors: Words, b: DeviceArray | None, sign: int, plains: Words, out: DeviceArray
) -> None:
    """factors * a + sign * b + plains. Each of `factors` and `plains` is one word, or one for each ciphertext."""
    factor, plain = ((0, call.input(x).pointer) if x.ndim else (int(x), 0) for x in (factors, plains))
    words = a.shape[-1]
    arguments = a.pointer, *factor, b.pointer if b else 0, sign % 2**64, *plain, words, out.pointer
    launcher(kernel("combine"), a.size // words, THREADS)(call, arguments)
