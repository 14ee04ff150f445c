"""`gpukit expr eval` and `gpukit expr fit`."""

import contextlib
import dataclasses
import functools
import sys
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from gpukit import files, runtime
from gpukit.cli.options import option
from gpukit.cli.output import printable, writing
from gpukit.errors import ArgumentError
from gpukit.expr.files import comparison
from gpukit.expr.files import plot as plotting
from gpukit.expr.files.candidates import Chunk, read_candidates
from gpukit.expr.files.comparison import Comparison, Source
from gpukit.expr.files.measurements import Measurements
from gpukit.expr.files.run import Outcome, chunk_lines, run
from gpukit.expr.files.scoring import Settings, read_values
from gpukit.expr.files.table import read_table
from gpukit.expr.fitting.method import ITERATIONS, MAX_ITERATIONS, MAX_RESTARTS
from gpukit.expr.syntax.dialects import DIALECTS
from gpukit.runtime.checks import choose

app = typer.Typer(no_args_is_help=True, help="Score a file of expressions against a table of measurements.")

MAX_TOP = 1_000_000


_column = functools.partial(option, metavar="COLUMN")

_FILE_HELP = "One a line, or a column of a table; may be gzipped."
_COLUMN_HELP, _DIALECT_HELP = "The column of EXPRESSIONS that holds them.", "Whose names the expressions use."
_EACH = "Give it once, or once for each file."

Expressions = Annotated[Path, typer.Argument(metavar="EXPRESSIONS", help=_FILE_HELP)]
Data = Annotated[Path, typer.Argument(metavar="DATA", help="CSV, TSV, whitespace-separated, .xlsx, .parquet or .npy.")]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="Write the CSV here, not to standard output.")]
Target = Annotated[str | None, _column("The column to predict: a name, or a number from 1.", "the last of numbers")]
Weights = Annotated[str | None, _column("A column of weights for the rows.")]
Sigma = Annotated[str | None, _column("A column of the target's errors, which gives the weights 1 / sigma^2.")]
ExpressionColumn = Annotated[str | None, _column(_COLUMN_HELP)]
HeaderRow = Annotated[int | None, typer.Option(min=0, help="The line of DATA with its names, or 0 for none.")]
Sheet = Annotated[str | None, option("The sheet of DATA, in a workbook that has several.", metavar="NAME")]
ExpressionSheet = Annotated[str | None, option("The sheet of EXPRESSIONS, likewise.", metavar="NAME")]
Dialect = Annotated[Literal["gpukit", "pysr", "operon", "esr"], typer.Option(help=_DIALECT_HELP)]
Variables = Annotated[
    Literal["names", "numbers"] | None,
    typer.Option(help="Go by the header's names, or the dialect's numbers, where the two disagree."),
]
Define = Annotated[
    list[str] | None, option("A function of your own, as in 'inv(x) = 1/x'. Give it once for each.", metavar="TEXT")
]
Loss = Annotated[Literal["mse", "mae", "r2", "gaussian"], typer.Option(help="What the column `loss` holds.")]
Params = Annotated[
    str, typer.Option(metavar="LIST", help="Values of the parameters, as in 0.5,2. Others are 1.", show_default=False)
]
Top = Annotated[int | None, typer.Option(min=1, max=MAX_TOP, metavar="K", help="List only the K best.")]
Pareto = Annotated[bool, typer.Option("--pareto", help="List only the Pareto front of size against loss.")]
Plot = Annotated[Path | None, typer.Option(help="Draw the front and the best fit, as .png, .svg or .pdf.")]
Dtype = Annotated[Literal["float32", "float64"], typer.Option(help="The type of the arithmetic.")]
Fastmath = Annotated[bool, typer.Option("--fastmath", help="Use the GPU's approximate float32 functions.")]
Engine = Annotated[Literal["auto", "interpreter", "ptx"], typer.Option(help="What computes the losses on the GPU.")]
Device = Annotated[Literal["cuda", "cpu"], typer.Option(help="cpu runs the NumPy reference, which is slow.")]


@app.command("eval")
def evaluate(
    expressions: Expressions,
    data: Data,
    output: Output = None,
    target: Target = None,
    weights: Weights = None,
    sigma: Sigma = None,
    column: ExpressionColumn = None,
    header_row: HeaderRow = None,
    sheet: Sheet = None,
    expression_sheet: ExpressionSheet = None,
    dialect: Dialect = "gpukit",
    variables: Variables = None,
    define: Define = None,
    loss: Loss = "mse",
    params: Params = "",
    top: Top = None,
    pareto: Pareto = False,
    plot: Plot = None,
    dtype: Dtype = "float64",
    fastmath: Fastmath = False,
    engine: Engine = "auto",
    device: Device = "cuda",
) -> None:
    """Give each expression's loss, with its parameters as they are. Exits 1 if a line is bad."""
    settings = Settings(loss, dtype, device, engine, fastmath, _values(params))
    _check(settings, [expressions, data], output, plot)
    measured = Measurements.of(
        read_table(data, header_row, sheet), dialect, target, weights, sigma, variables, define or ()
    )
    _score(expressions, expression_sheet, column, measured, settings, output, top, pareto, plot)


@app.command()
def fit(
    expressions: Annotated[list[Path], typer.Argument(metavar="EXPRESSIONS", help=_FILE_HELP)],
    data: Data,
    output: Output = None,
    target: Target = None,
    weights: Weights = None,
    sigma: Sigma = None,
    column: Annotated[list[str] | None, _column(f"{_COLUMN_HELP} {_EACH}")] = None,
    header_row: HeaderRow = None,
    sheet: Sheet = None,
    expression_sheet: ExpressionSheet = None,
    dialect: Annotated[
        list[str] | None, option(f"{_DIALECT_HELP} {_EACH}", "gpukit", metavar="|".join(DIALECTS))
    ] = None,
    variables: Variables = None,
    define: Define = None,
    loss: Loss = "mse",
    params: Params = "",
    iterations: Annotated[
        int, typer.Option(min=0, max=MAX_ITERATIONS, help="The most steps from each start.")
    ] = ITERATIONS,
    restarts: Annotated[int, typer.Option(min=1, max=MAX_RESTARTS, help="How many starts to try.")] = 1,
    seed: Annotated[int, typer.Option(min=0, help="Decides the later starts, and the rows held out.")] = 0,
    refit_constants: Annotated[
        bool, typer.Option("--refit-constants", help="Fit the written numbers too, and write the new ones in.")
    ] = False,
    rank_by: Annotated[
        Literal["loss", "aic", "bic", "description-length"] | None,
        option(f"List the best {comparison.TOP} distinct functions by this, with their statistics, in one notation."),
    ] = None,
    test: Annotated[Path | None, option("A table like DATA, for the ranking's test_loss.", metavar="FILE")] = None,
    holdout: Annotated[
        float | None, option("Keep this share of DATA's rows out of the fit, for test_loss.", metavar="SHARE")
    ] = None,
    top: Top = None,
    pareto: Pareto = False,
    plot: Plot = None,
    dtype: Dtype = "float64",
    fastmath: Fastmath = False,
    engine: Engine = "auto",
    device: Device = "cuda",
) -> None:
    """Fit each expression's parameters, and give them with its loss. Exits 1 if a line is bad.

    Several files, --rank-by, --test or --holdout give one ranking of the best distinct functions.
    """
    settings = Settings(
        loss, dtype, device, engine, fastmath, _values(params), iterations, restarts, seed, refit_constants
    )
    dialects, columns = _each(dialect or ["gpukit"], "--dialect", expressions), _each(column, "--column", expressions)
    for name in dialects:
        choose("--dialect", name, *DIALECTS)
    _check(settings, [*expressions, data, *filter(None, [test])], output, plot)
    roles: dict[str, Any] = {"weights": weights, "sigma": sigma, "variables": variables, "define": define or ()}
    if len(expressions) == 1 and (rank_by, test, holdout) == (None, None, None):
        measured = Measurements.of(read_table(data, header_row, sheet), dialects[0], target, **roles)
        _score(expressions[0], expression_sheet, columns[0], measured, settings, output, top, pareto, plot)
        return

    _check_ranking(settings, rank_by, test, holdout, top)
    table = read_table(data, header_row, sheet)
    # The output's notation goes by the header, and has no functions of the user's.
    own = Measurements.of(table, "gpukit", target, weights, sigma)
    by_dialect, held_out = {name: Measurements.of(table, name, target, **roles) for name in dialects}, None
    if test:
        other = read_table(test, header_row, sheet)
        held_out = Measurements.of(other, "gpukit", own.target.name or target, weights, sigma, "names").like(own)
    elif holdout:
        out = np.random.default_rng(seed).permutation(len(own.y)) < round(holdout * len(own.y))
        own, held_out = own.rows(~out), dataclasses.replace(own.rows(out), named_like_parameters={})
        by_dialect = {name: each.rows(~out) for name, each in by_dialect.items()}
    lines = chunk_lines(device, len(own.y))
    sources = [
        Source(path, _with_progress(read_candidates(path, named, lines, expression_sheet)), by_dialect[name])
        for path, name, named in zip(expressions, dialects, columns, strict=True)
    ]
    ranking = Comparison(own, held_out, settings, (rank_by or "loss").replace("-", "_"), top or comparison.TOP)
    with files.replacing(plot) if plot else contextlib.nullcontext() as picture:
        with writing(output) as written:
            outcomes = ranking.run(sources, written, best=bool(top) or not pareto, front=pareto)
        if plot and picture:
            entries = ranking.front()
            labels = [f"{entry.path.name[-24:]}:{entry.row.line}" for entry in entries]
            front = [*map(ranking.in_one_notation, entries)]
            plotting.draw(picture, plotting.format_of(plot), front, own, loss, labels)
    _finish([*zip(expressions, outcomes, strict=True)], own, settings, held_out)


def _each(values: list[str] | None, name: str, paths: list[Path]) -> list[Any]:
    """Return an option's value for each file. An empty one stands for none."""
    if values and len(values) not in (1, len(paths)):
        raise ArgumentError(f"give {name} once, or once for each of the {len(paths)} files, not {len(values)} times")
    return [value or None for value in values or [""]] * (len(paths) // len(values or [""]))


def _check_ranking(
    settings: Settings, rank_by: str | None, test: Path | None, holdout: float | None, top: int | None
) -> None:
    if holdout is not None and (test or not 0 < holdout < 1):
        raise ArgumentError("give --test or --holdout, not both" if test else "--holdout must be above 0 and below 1")
    if settings.kind == "mae" and rank_by not in (None, "loss"):
        raise ArgumentError(f"--rank-by {rank_by} is for least squares, and so not for --loss mae")
    if top and top > comparison.MAX_TOP:
        raise ArgumentError(f"a ranking may have a --top of {comparison.MAX_TOP:,} at most")


def _values(text: str) -> list[float]:
    try:
        return read_values(text)
    except ValueError:
        raise ArgumentError(f"--params must be finite numbers, as in 0.5,2, not {text!r}") from None


def _check(settings: Settings, inputs: list[Path], output: Path | None, plot: Path | None) -> None:
    """What can be refused before any file is read."""
    if settings.fastmath and settings.dtype != "float32":
        raise ArgumentError("--fastmath needs --dtype float32")
    if output and plot and output.resolve() == plot.resolve():
        raise ArgumentError(f"--output and --plot are both {output}")
    for path in filter(None, (output, plot)):
        files.refuse_overwriting(path, inputs)
    if plot:
        plotting.format_of(plot)
    if settings.device == "cuda":
        runtime.device()


def _score(
    expressions: Path,
    sheet: str | None,
    column: str | None,
    measured: Measurements,
    settings: Settings,
    output: Path | None,
    top: int | None,
    pareto: bool,
    plot: Path | None,
) -> None:
    chunks = read_candidates(expressions, column, chunk_lines(settings.device, len(measured.y)), sheet)
    rows_share_the_screen = not (output or top or pareto) and sys.stdout.isatty()
    with files.replacing(plot) if plot else contextlib.nullcontext() as picture:
        with writing(output) as out:
            shown = chunks if rows_share_the_screen else _with_progress(chunks)
            with contextlib.closing(shown):
                outcome = run(shown, measured, settings, out, top, pareto)
        if plot and picture:
            plotting.draw(picture, plotting.format_of(plot), outcome.ranking.front(), measured, settings.kind)
    _finish([(expressions, outcome)], measured, settings)


def _with_progress(chunks: Iterator[Chunk]) -> Generator[Chunk, None, None]:
    console, count = Console(stderr=True), 0
    parts = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    with Progress(
        *parts, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("starting", total=1)
        for chunk in chunks:
            yield chunk
            count += len(chunk.texts)
            bar.update(task, completed=chunk.share_read, description=f"{count:,} expressions", refresh=True)


def _finish(
    outcomes: list[tuple[Path, Outcome]],
    measured: Measurements,
    settings: Settings,
    held_out: Measurements | None = None,
) -> None:
    """Sum up on standard error, and exit with 1 if a line was bad."""
    lines = [
        f"{path}:{row.line}:{row.error.column}: {row.error.reason}"
        for path, outcome in outcomes
        for row in outcome.first_errors
        if row.error
    ]
    count, bad, early = np.sum([(each.count, each.bad, each.stopped_early) for _, each in outcomes], axis=0)
    if early:
        lines.append(f"fits that stopped before they converged: {early:,}; see --iterations")
    if settings.kind == "gaussian" and measured.weights is None:
        lines.append("without --sigma, each expression's sigma is estimated as its root mean squared error")
    rows = f"rows: {len(measured.y):,}" + (f"; held out: {len(held_out.y):,}" if held_out else "")
    lines.append(f"expressions: {count:,}; bad: {bad:,}; {rows}; target: {measured.target.label}")
    print(printable("\n".join(lines)), file=sys.stderr)
    if bad:
        raise typer.Exit(1)
