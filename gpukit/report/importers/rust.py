"""Rust's harnesses: Criterion's folder, and the lines that `cargo bench` prints."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from gpukit.report.importers import spreads
from gpukit.report.importers.model import FAILED, SKIPPED, Measurement, Run, parameter, series, within

_NUMBER = r"\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d+(?:\.\d+)?"
_LINE = re.compile(r"(?:^|\s)test (?P<name>.+?) +\.\.\. ?(?P<outcome>.*)")
_TIMED = re.compile(rf"bench:\s*({_NUMBER}) (\S+) \(\+/- ({_NUMBER})\)(?: = (\d+) MB/s)?")
_COLOURS = re.compile(r"\x1b(?:\[[0-9;]*m|\(B)")

# libtest takes 50 samples, and prints the distance between their 5th and 95th percentiles.
_LIBTEST_SAMPLES, _LIBTEST_DEVIATIONS = 50, 3.29


def read_criterion(folder: Path, text_of: Callable[[Path], str]) -> Iterator[Run]:
    """Read each case's latest run, which is in `new`. The others are baselines."""
    measurements = []
    for path in sorted(folder.rglob("benchmark.json")):
        if path.resolve().parent.name == "new":
            with within(path.relative_to(folder)):
                about = json.loads(text_of(path))
                name = "/".join(filter(None, (about["group_id"], about["function_id"])))
                params = {} if about["value_str"] is None else {"input": parameter(about["value_str"])}
                work = about["throughput"] or {}
                work = work.get("ElementsAndBytes") or {key.lower(): amount for key, amount in work.items()}
                nbytes = work.get("bytes") or work.get("bytesdecimal") or work.get("bits", 0) / 8
            with within(path.with_name("sample.json").relative_to(folder)):
                taken = json.loads(text_of(path.with_name("sample.json")))
                samples = [time / calls * 1e-9 for time, calls in zip(taken["times"], taken["iters"], strict=True)]
                median, spread = spreads.of_samples(samples)
                record = series(bytes_per_second=nbytes / median, items_per_second=work.get("elements", 0) / median)
                measurements.append(Measurement(name, median, params, spread=spread, samples=samples, record=record))
    if not measurements:
        raise ValueError("it has no `new/benchmark.json` in it, as Criterion writes; name any other files themselves")
    yield Run("criterion", measurements)


def is_cargo(text: str) -> bool:
    return re.search(r"\bbench: +\d|\btest result: ", text) is not None


def read_cargo(text: str) -> Iterator[Run]:
    """Read libtest's lines, or Criterion's with `--output-format bencher`, which have a standard deviation."""
    measurements, in_libtest, name = [], False, None
    for place, line in enumerate(_COLOURS.sub("", text).splitlines(), 1):
        if re.search(r"\brunning \d+ tests?\s*$", line) or "test result: " in line:
            in_libtest = "test result: " not in line
        if match := _LINE.search(line[:4000]):
            if name is not None:  # its process died
                measurements.append(Measurement(name, FAILED))
            name, line = match["name"].strip(), match["outcome"]
        if name is None:
            continue
        with within(f"line {place}"):  # what a benchmark prints can push its outcome to a later line
            if "bench:" in line:
                measurements.append(_timed(name, line[line.index("bench:") :].strip(), in_libtest))
            elif outcome := re.match(r"\s*(?:(FAILED)|ok\s*$|ignored(?:, (.*))?)", line):
                record = {"reason": outcome[2]} if outcome[2] else {}
                measurements.append(Measurement(name, FAILED if outcome[1] else SKIPPED, record=record))
            else:
                continue
        name = None
    if in_libtest or name is not None:
        raise ValueError("it ends before its last benchmarks do, so it is truncated")
    yield Run("cargo-bench", measurements)


def _timed(name: str, outcome: str, in_libtest: bool) -> Measurement:
    if not (match := _TIMED.fullmatch(outcome)):
        raise ValueError(f"{outcome[:80]!r} is not like 'bench: 1,234.50 ns/iter (+/- 5.00)'")
    value, deviation = (float(match[group].replace(",", "")) for group in (1, 3))
    if in_libtest:
        spread = spreads.of_deviation(value, deviation / _LIBTEST_DEVIATIONS, _LIBTEST_SAMPLES)
    else:
        spread = spreads.of_deviation(value, deviation)
    return Measurement(
        name, value, unit=match[2], spread=spread, record=series(bytes_per_second=int(match[4] or 0) * 1e6)
    )
