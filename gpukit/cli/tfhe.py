"""`gpukit tfhe table`."""

import functools
import re
from pathlib import Path
from typing import Annotated, Literal

import typer

from gpukit.cli.options import option
from gpukit.cli.output import deliver
from gpukit.errors import ArgumentError

app = typer.Typer(no_args_is_help=True, help="Choose parameters for TFHE.")


_range = functools.partial(option, metavar="A[-B]")


@app.command()
def table(
    kind: Annotated[Literal["pbs", "dag", "wop"], typer.Option(help="The work to choose parameters for.")] = "pbs",
    precision: Annotated[str | None, _range("The bits of a message.", "1-10, or 1-16 for wop")] = None,
    security: Annotated[int, typer.Option(help="In bits: 128 or 132.")] = 128,
    failure: Annotated[
        str | None, typer.Option(metavar="P", help="For a lookup, as in 1e-9 or 2^-128.", show_default="four sigma")
    ] = None,
    log2_size: Annotated[str | None, _range("The values of log2 N to try.", "8-17, or 10-11 for wop")] = None,
    glwe_dimension: Annotated[str | None, _range("The values of k to try.", "1-6")] = None,
    lwe_dimension: Annotated[str | None, _range("The values of n to try.", "512-2047, or 450-2047 for wop")] = None,
    max_large_dimension: Annotated[
        int | None, typer.Option(help="The most that kN may be.", show_default="none, or 8192 for wop")
    ] = None,
    model: Annotated[Literal["concrete", "gpukit"], typer.Option(help="Whose switches to count on.")] = "concrete",
    layout: Annotated[Literal["text", "csv", "json"], typer.Option("--format", help="What to write.")] = "text",
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write here, not to standard output.")] = None,
) -> None:
    """Give the cheapest secure parameters for each precision and norm. It needs no GPU."""
    from gpukit.tfhe.parameters import FOUR_SIGMA
    from gpukit.tfhe.search import cases, formats, space

    chance = FOUR_SIGMA if failure is None else _chance(failure)
    searched = space.Space(
        log2_size=_span(log2_size, "--log2-size"),
        glwe_dimension=_span(glwe_dimension, "--glwe-dimension"),
        lwe_dimension=_span(lwe_dimension, "--lwe-dimension"),
        max_large_dimension=max_large_dimension,
    )
    bits = _span(precision, "--precision")
    answers = cases.parameter_table(kind, bits, failure=chance, security=security, space=searched, model=model)
    deliver(formats.FORMATS[layout](answers, kind, security, chance, model), output)
    if failure is None:
        typer.echo(
            f"This table is for a failure rate of {FOUR_SIGMA:.1e} (four sigma), as Concrete's published ones are. "
            "That is too high for real data, for which add --failure 2^-128.",
            err=True,
        )


def _span(text: str | None, flag: str) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"([0-9]{1,18})(?:(?:-|:|\.\.)([0-9]{1,18}))?", text.strip())):
        raise ArgumentError(f"{flag} must be an integer or a range, as in 4 or 1-8, not {text!r}")
    return int(found[1]), int(found[2] or found[1])


def _chance(text: str) -> float:
    power = re.fullmatch(r"2(?:\^|\*\*)(-[0-9.]+)", text.strip())
    try:
        return float(2 ** float(power[1]) if power else text)
    except ValueError:
        raise ArgumentError(f"--failure must be a chance, as in 0.01, 1e-9 or 2^-128, not {text!r}") from None
