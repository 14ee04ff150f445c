"""Matches the kernels of two results, and says for each how its time changed and what changed in it."""

import collections
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from gpukit.bench.quantities import amount
from gpukit.report.records import Kernel

SHOWN_CLASSES = 3
SAME = "same"

Launches = Sequence[Kernel]
"""The entries of one record that share a kernel's name."""


@dataclass(frozen=True)
class Part:
    """A kernel, or some other part of a call's time. `seconds` is what it gained, and `what` is what changed in it."""

    name: str
    seconds: float
    what: str = ""


def matched(base: Sequence[Kernel], head: Sequence[Kernel]) -> list[tuple[Launches, Launches]]:
    """Match kernels by name, then by machine code, and then by the name without its template arguments."""
    before, after = _by_name(base), _by_name(head)
    keys: list[Callable[[Kernel], object]] = [
        lambda kernel: kernel.name,
        lambda kernel: kernel.code or kernel.name,
        lambda kernel: kernel.name.partition("<")[0],
    ]
    partners: dict[str, Launches] = {}
    for key in keys:
        for name, new in after.items():
            old = next((old for old in before if key(before[old][0]) == key(new[0])), None)
            if name not in partners and old is not None:
                partners[name] = before.pop(old)
    return [*((partners.get(name, ()), new) for name, new in after.items()), *((old, ()) for old in before.values())]


def parts(base: Sequence[Kernel], head: Sequence[Kernel]) -> list[Part]:
    return [Part((new or old)[0].name, seconds(new) - seconds(old), what(old, new)) for old, new in matched(base, head)]


def seconds(launches: Launches) -> float:
    return sum(kernel.seconds for kernel in launches)


def shape(sizes: Sequence[int]) -> str:
    """Spell a launch's shape, without the dimensions of 1 at its end."""
    kept = max((i for i, size in enumerate(sizes) if size != 1), default=0) + 1
    return "\N{MULTIPLICATION SIGN}".join(map(amount, sizes[:kept]))


def what(old: Launches, new: Launches) -> str:
    if not old or not new:
        return "added" if new else "gone"
    found = []
    if {kernel.code for kernel in old} != {kernel.code for kernel in new} and all(k.code for k in (*old, *new)):
        details = ", ".join(_code_changes(*_longest_unshared(old, new, lambda kernel: kernel.code)))
        found.append("machine code changed" + (f": {details}" if details else ""))
    elif not all(kernel.is_known for kernel in (*old, *new)):
        found += ["machine code not recorded", *_code_changes(old[0], new[0])]
    if launch := ", ".join(_launch_changes(old, new)):
        found.append(f"launch changed: {launch}")
    if old[0].name != new[0].name:
        found.append(f"was {old[0].name}")
    return "; ".join(found) or SAME


def _by_name(kernels: Sequence[Kernel]) -> dict[str, list[Kernel]]:
    found = collections.defaultdict(list)
    for kernel in kernels:
        found[kernel.name].append(kernel)
    return found


def _longest_unshared(old: Launches, new: Launches, key: Callable[[Kernel], object]) -> tuple[Kernel, Kernel]:
    """Pick from each side the entry that best stands for what the other lacks."""

    def pick(own: Launches, other: Launches) -> Kernel:
        return max(own, key=lambda kernel: (key(kernel) not in map(key, other), kernel.seconds))

    return pick(old, new), pick(new, old)


def _code_changes(old: Kernel, new: Kernel) -> Iterator[str]:
    yield from _changed("registers", old.registers, new.registers)
    yield from _changed("spills", old.spills, new.spills, " B")
    if old.mix and new.mix:
        counts = {name: (old.mix.get(name, 0), new.mix.get(name, 0)) for name in {**old.mix, **new.mix}}
        total = counts.pop("instructions", (0, 0))
        # The constant keeps a class of one or two instructions from outranking a large one that doubled.
        ranked = sorted(counts, key=lambda name: -abs(counts[name][1] - counts[name][0]) / (abs(max(counts[name])) + 8))
        for name in ranked[:SHOWN_CLASSES]:
            yield from _changed(name, *counts[name])
        yield from _changed("instructions", *total)


def _launch_changes(old: Launches, new: Launches) -> Iterator[str]:
    totals = [sum(kernel.launches for kernel in side) for side in (old, new)]
    yield from _changed("launches", totals[0], totals[1])
    counts = [collections.Counter[object]() for _ in range(2)]
    for count, side in zip(counts, (old, new), strict=True):
        for kernel in side:
            count[kernel.launch] += kernel.launches
    if counts[0].keys() != counts[1].keys():
        before, after = _longest_unshared(old, new, lambda kernel: kernel.launch)
        for name, a, b in [("grid", before.grid, after.grid), ("block", before.block, after.block)]:
            if a != b:
                yield f"{name} {shape(a)} → {shape(b)}"
        yield from _changed("shared memory", before.shared, after.shared, " B")
        yield from _changed("size", before.bytes, after.bytes, " B")
    elif counts[0] != counts[1] and totals[0] == totals[1]:
        yield "another mix of shapes"


def _changed(name: str, old: float | None, new: float | None, unit: str = "") -> Iterator[str]:
    if old is not None and new is not None and old != new:
        yield f"{name} {amount(old)} → {amount(new)}{unit}"
