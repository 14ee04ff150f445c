"""Gathers the commands, and turns errors into one message."""

import logging
import signal
import sys
from typing import Annotated, Any, NoReturn

import typer

import gpukit
from gpukit.cli import compare, doctor, expr, github, importing, init, report, snapshot, tfhe
from gpukit.cli.output import checked_stdout, printable

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for command in (
    doctor.doctor,
    init.init,
    compare.compare,
    compare.explain,
    compare.export,
    report.scoreboard,
    report.site,
):
    app.command()(command)
app.command("import")(importing.import_files)
app.add_typer(snapshot.app, name="snapshot")
app.add_typer(expr.app, name="expr")
app.add_typer(tfhe.app, name="tfhe")
app.add_typer(github.app, name="github")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"gpukit {gpukit.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Continuous GPU benchmarking on asv, and the CUDA kernels that it times."""


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(f"gpukit: warning: {printable(record.getMessage())}", file=sys.stderr)


def _without_flag_types(command: Any) -> Any:
    """Keep the help from showing `<bool>` after each flag, as if it took a value."""
    for parameter in command.get_params(typer.Context(command)):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for subcommand in getattr(command, "commands", {}).values():
        _without_flag_types(subcommand)
    return command


def main() -> None:
    logging.basicConfig(level=logging.WARNING, handlers=[_Warnings(logging.WARNING)])
    try:
        with checked_stdout():
            _without_flag_types(typer.main.get_command(app))(prog_name="gpukit")
    except BrokenPipeError:  # the reader has seen enough
        sys.exit(128 + signal.SIGPIPE)
    except (gpukit.Error, OSError) as error:
        _fail(str(error))
    except MemoryError as error:
        _fail(f"out of host memory{f': {error}' if str(error) else ''}")


def _fail(message: str) -> NoReturn:
    print(f"gpukit: {printable(message)}", file=sys.stderr)
    sys.exit(2)
