"""The TFHE kernels, and the launch of the linear one."""

from pathlib import Path

from gpukit.runtime import Call, Device, DeviceArray, KernelFamily, Launch, Struct, cached_plan
from gpukit.tfhe.polynomials import Words
from gpukit.tfhe.tuning import THREADS

SHAPE = Struct("Shape", count="i8", dimension="i4", columns="i4", body_column="i4", body_stride="i4")
KERNELS = KernelFamily(Path(__file__).with_name("kernels"), structs=[SHAPE], THREADS=THREADS)


def combine(
    call: Call, a: DeviceArray, factors: Words, b: DeviceArray | None, sign: int, plains: Words, out: DeviceArray
) -> None:
    """Compute factors * a + sign * b + plains. `factors` and `plains` have one word, or one for each ciphertext."""
    factor, plain = ((0, call.input(x)) if x.ndim else (int(x), None) for x in (factors, plains))
    _plan(call.gpu, a.size // a.shape[-1])(call, (a, *factor, b, sign % 2**64, *plain, a.shape[-1], out))


@cached_plan
def _plan(gpu: Device, count: int) -> Launch:
    return KERNELS("combine").prepare(grid=count, block=THREADS)
