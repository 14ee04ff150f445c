"""The TFHE kernels as they would be asked for, for the test that compiles them without a GPU."""

from gpukit.tfhe import NAMED, cuda, cuda_keyswitch, cuda_spectra, tuning
from tests.support import ARCHITECTURES
from tests.tfhe.cases import SHAPES, TOY, WOP

SHARED_BYTES = {"sm_75": 64 * 1024, "sm_80": 163 * 1024, "sm_90": 227 * 1024, "sm_120": 99 * 1024}


def rotation(p, arch, sms=tuning.SmsPerCiphertext.SHARED):
    return cuda_spectra.kernel("rotate", p, tuning.choose(p, sms, SHARED_BYTES[arch]))


def variants():
    """Each file for every architecture, and its other branches for one."""
    everywhere = [
        cuda.KERNELS("combine"),
        cuda.KERNELS("weighted_sums"),
        cuda_spectra.kernel("spread_table", WOP),
        cuda.KERNELS("pack", SHARE=tuning.PACK_SHARE),
        *(cuda_keyswitch.kernel(name, 4, 4) for name in ("split_key", "switch_few", "decompose")),
        *(cuda_spectra.kernel(name, NAMED["4bit-multibit"], LEVELS=1) for name in ("start", "bundle_few", "extract")),
    ]
    yield from ((kernel.name, kernel, ARCHITECTURES) for kernel in everywhere)
    for arch in ARCHITECTURES:
        yield (
            "switch_many",
            cuda_keyswitch.kernel("switch_many", 4, 4, **cuda_keyswitch.pipeline(SHARED_BYTES[arch])),
            [arch],
        )
        yield from ((f"rotate-{name}", rotation(NAMED[name], arch), [arch]) for name in ("4bit", "6bit"))
    yield (
        "bundle_many",
        cuda_spectra.kernel("bundle_many", NAMED["4bit-multibit"], LEVELS=1, THREADS=tuning.BUNDLE_THREADS),
        ARCHITECTURES[2:],
    )
    yield "transform", cuda_spectra.kernel("transform", TOY, tuning.general(TOY, SHARED_BYTES["sm_75"])), ARCHITECTURES
    yield "cmux", cuda_spectra.kernel("cmux", WOP, tuning.general(WOP, SHARED_BYTES["sm_75"])), ARCHITECTURES
    yield "rotate-paired", rotation(NAMED["4bit"], "sm_120", tuning.SmsPerCiphertext.TWO), ["sm_120"]
    yield from ((f"switch_few-{b}", cuda_keyswitch.kernel("switch_few", b, 64 // b), ["sm_90"]) for b in (20, 64))
    yield from (
        (f"rotate-one-{name}", rotation(p, "sm_90", tuning.SmsPerCiphertext.TWO), ["sm_90"])
        for name, p in NAMED.items()
    )
    yield from (
        (f"rotate-{name}", rotation(SHAPES[name], "sm_90"), ["sm_90"]) for name in ("every bit", "pairs", "five masks")
    )
