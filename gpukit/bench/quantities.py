"""Numbers for people."""


def rounded(number: float) -> str:
    """Three significant digits."""
    number = float(f"{number:.3g}")
    if number and not 1 <= abs(number) < 1e9:
        return f"{number:#.3g}"
    return f"{number:,.{0 if abs(number) >= 100 else 1 if abs(number) >= 10 else 2}f}"


def duration(seconds: float | None) -> str:
    """Spell a time in the largest unit that gives at least 1."""
    if seconds is None:
        return ""
    seconds = float(f"{seconds:.3g}")
    units = ((unit, scale) for unit, scale in [("s", 1), ("ms", 1e3), ("µs", 1e6)] if abs(seconds) * scale >= 1)
    unit, scale = next(units, ("ns", 1e9))
    return f"{rounded(seconds * scale)} {unit}"


def span(seconds: float) -> str:
    """A long time, in its two largest units."""
    if seconds < 59.5:
        return f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours:,} h {minutes} min" if hours else f"{minutes} min"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size(nbytes: float) -> tuple[float, str]:
    """The scale and unit in which to show this many bytes."""
    units = ((scale, unit) for scale, unit in [(2**30, "GiB"), (2**20, "MiB")] if abs(nbytes) >= scale)
    return next(units, (1, "B"))


def quantity(value: float, unit: str) -> str:
    """A value in one of asv's units."""
    if unit == "seconds":
        return duration(value)
    scale, unit = size(value) if unit == "bytes" else (1, "" if unit == "unit" else unit)
    return f"{amount(value / scale)} {unit}".rstrip()


def amount(number: float) -> str:
    """A whole number in full, and any other rounded."""
    return f"{number:,.0f}" if number == int(number) and abs(number) < 1e15 else rounded(number)
