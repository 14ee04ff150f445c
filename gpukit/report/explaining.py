"""One case's kernels on one commit, or on two side by side."""

import itertools
from collections.abc import Callable, Iterator, Sequence

from gpukit.bench.quantities import amount, duration
from gpukit.errors import ArgumentError, SetupError
from gpukit.report import kernel_changes, tables
from gpukit.report.attribution import signed
from gpukit.report.kernel_changes import Launches, shape
from gpukit.report.model import Result
from gpukit.report.records import Kernel
from gpukit.report.store import Store
from gpukit.report.terminal import wrapped

MAX_LISTED = 20
NAME_WIDTH, COLUMN_WIDTH = 24, 20

_FACTS: dict[str, Callable[[Kernel], str]] = {
    "time": lambda kernel: duration(kernel.seconds),
    "launches": lambda kernel: amount(kernel.launches),
    "size": lambda kernel: _optional(kernel.bytes, " B"),
    "grid": lambda kernel: shape(kernel.grid),
    "block": lambda kernel: shape(kernel.block),
    "shared memory": lambda kernel: _optional(kernel.shared, " B"),
    "machine code": lambda kernel: kernel.code or "",
    "registers": lambda kernel: _optional(kernel.registers),
    "spills": lambda kernel: _optional(kernel.spills, " B"),
}


def find(store: Store, name: str, commits: Sequence[str], machine: str | None = None) -> list[list[Result]]:
    """Return the case's results on the commits, for each machine and environment that has them all."""
    found = [_matching(store.results(commit, machine), name, commit) for commit in commits]
    by_place = [{(result.machine, result.environment): result for result in results} for results in found]
    groups = [[own[place] for own in by_place] for place in by_place[0] if all(place in own for own in by_place)]
    if not groups and all(len(results) == 1 and results[0].gpu == found[0][0].gpu for results in found):
        groups = [[results[0] for results in found]]
    if not groups:
        raise ArgumentError(f"no machine has {name} on both commits")
    if all(result.record.kernels is None for group in groups for result in group):
        raise SetupError(
            f"{groups[0][0].label} has no kernel records on {' or '.join(commits)}. They come from timing a "
            "GpuBenchmark with asv, with gpukit's plugin in its configuration and CUPTI installed"
        )
    return groups


def _matching(results: Sequence[Result], name: str, commit: str) -> list[Result]:
    """Find a case by its whole name, in which `.time_device` is optional, or by a part that only it has."""
    selected = [result for result in results if result.selected]
    exact = [r for r in selected if name in (r.case, r.label, r.label.replace(".time_device", "", 1))]
    partial = [r for r in selected if name in r.label or name in r.label.replace(".time_device", "", 1)]
    matches = exact or [r for r in partial if r.method == "time_device"] or partial
    if len({result.case for result in matches}) == 1:
        return matches
    names = sorted({r.label for r in matches or selected if matches or r.method == "time_device"})
    listing = "".join(f"\n  {label}" for label in names[:MAX_LISTED])
    listing += f"\n  and {len(names) - MAX_LISTED:,} more" if len(names) > MAX_LISTED else ""
    problem = (
        f"{name} could be any of these"
        if matches
        else f"{commit} has no case {name}" + "; its GPU cases are" * bool(names)
    )
    raise ArgumentError(problem + (f":{listing}" if names else ""))


def lines(results: Sequence[Result], unit: str, width: int) -> Iterator[str]:
    """Describe the kernels of one case, from its results on one commit or two."""
    records = [result.record for result in results]
    yield from wrapped(f"{results[-1].label} on {results[-1].gpu or results[-1].machine}", width)
    yield ""
    yield _row("", [result.commit[:8] for result in results])
    yield _row("whole call", [tables.value(result, unit, spread=False) for result in results])
    yield _row("gaps between kernels", ["" if record.kernels is None else duration(record.gaps) for record in records])
    yield _row("card", [record.card or "not recorded" for record in records])
    yield _row("occasion", [record.occasion or "not recorded" for record in records])
    comparable = len(records) == 2 and all(record.kernels is not None for record in records)
    for old, new in kernel_changes.matched(
        records[0].kernels or () if len(records) == 2 else (), records[-1].kernels or ()
    ):
        yield ""
        yield from wrapped((new or old)[0].name, width)
        if comparable:
            gained = kernel_changes.seconds(new) - kernel_changes.seconds(old)
            yield from wrapped(f"{signed(gained)}: {kernel_changes.what(old, new)}", width, "  ", "    ")
        yield from _facts([old, new][-len(records) :])


def _facts(sides: Sequence[Launches]) -> Iterator[str]:
    """A block for each variant or launch shape of a kernel."""
    for number, kernels in enumerate(itertools.zip_longest(*sides)):
        rows = {name: [fact(kernel) if kernel else "" for kernel in kernels] for name, fact in _FACTS.items()}
        for name in dict.fromkeys(name for kernel in kernels if kernel for name in kernel.mix):
            rows[name] = [amount(kernel.mix.get(name, 0)) if kernel and kernel.mix else "" for kernel in kernels]
        if number:
            yield ""
        yield from (_row(f"  {name}", cells) for name, cells in rows.items() if any(cells))


def _row(name: str, cells: Sequence[str]) -> str:
    return (f"{name:{NAME_WIDTH}}" + "".join(f" {cell:>{COLUMN_WIDTH}}" for cell in cells)).rstrip()


def _optional(number: float | None, unit: str = "") -> str:
    return "" if number is None else f"{amount(number)}{unit}"
