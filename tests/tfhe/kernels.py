"""The TFHE kernels as they would be asked for, for the test that compiles them without a GPU."""

from gpukit.tfhe import NAMED, cuda_keyswitch, launches, teams
from tests.support import ARCHITECTURES
from tests.tfhe.cases import SHAPES

SHARED_BYTES = {"sm_75": 64 * 1024, "sm_80": 163 * 1024, "sm_90": 227 * 1024, "sm_120": 99 * 1024}


def rotation(p, arch, room=teams.Room.SHARED):
    return teams.rotation(p, teams.choose(p, room, SHARED_BYTES[arch]))


def variants():
    """Each file for every architecture, and its other branches for one."""
    everywhere = [
        launches.kernel("combine"),
        cuda_keyswitch.packing(),
        *(cuda_keyswitch.kernel(name, 4, 4) for name in ("split_key", "switch_few", "decompose")),
        *(teams.kernel(name, NAMED["4bit-multibit"]) for name in ("start", "bundle", "extract")),
    ]
    yield from ((kernel.name, kernel, ARCHITECTURES) for kernel in everywhere)
    for arch in ARCHITECTURES:
        yield "switch_many", cuda_keyswitch.product(4, 4, cuda_keyswitch.ring(SHARED_BYTES[arch])), [arch]
        yield from ((f"rotate-{name}", rotation(NAMED[name], arch), [arch]) for name in ("4bit", "6bit"))
    yield "rotate-paired", rotation(NAMED["4bit"], "sm_120", teams.Room.TWO), ["sm_120"]
    yield from ((f"switch_few-{b}", cuda_keyswitch.kernel("switch_few", b, 64 // b), ["sm_90"]) for b in (20, 64))
    yield from ((f"rotate-one-{name}", rotation(p, "sm_90", teams.Room.TWO), ["sm_90"]) for name, p in NAMED.items())
    yield from (
        (f"rotate-{name}", rotation(SHAPES[name], "sm_90"), ["sm_90"]) for name in ("every bit", "pairs", "five masks")
    )
