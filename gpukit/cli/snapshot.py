"""`gpukit snapshot`. Its package needs an extra, so each command imports it."""

import dataclasses
import enum
import json
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from gpukit.bench.quantities import counted, span
from gpukit.cli.options import option
from gpukit.cli.output import print_table, printable
from gpukit.report import Project

if TYPE_CHECKING:
    from gpukit.snapshot import Plan, Snapshot, Status

MAX_LISTED = 20


class _RunByDefault(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, args if not args or args[0] in self.commands else ["run", *args])


class Executor(enum.StrEnum):
    SLURM = "slurm"
    LOCAL = "local"


app = typer.Typer(cls=_RunByDefault, no_args_is_help=True, help="Benchmark a range of commits past any time limit.")

Folder = Annotated[Path | None, typer.Option(help="Where the snapshot is kept.", show_default=".asv/snapshot")]


@app.command(epilog="Then: gpukit snapshot status, cancel, merge or pack.")
def run(
    context: typer.Context,
    commits: Annotated[str, typer.Argument(metavar="RANGE", help="As for `asv run`, such as HEAD~20..HEAD.")],
    bench: Annotated[list[str] | None, option("A regular expression that chooses benchmarks.", "all")] = None,
    steps: Annotated[int | None, option("Only this many commits, evenly spaced.")] = None,
    environment: Annotated[list[str] | None, option("One of asv's environments.", "all")] = None,
    machine: Annotated[str | None, option("The name that the results go under.", "the GPU's model")] = None,
    executor: Annotated[Executor | None, option("Where it runs.", "slurm if there is an sbatch")] = None,
    time_limit: Annotated[str | None, option("Of a task, and so of any one benchmark.", "4h")] = None,
    shards: Annotated[int | None, option("How many tasks.", "enough to fit the limit")] = None,
    parallelism: Annotated[int | None, option("How many run at once.", "8; locally, one a GPU")] = None,
    setup: Annotated[list[str] | None, option("A line of bash to run first, such as 'module load cuda'.")] = None,
    python: Annotated[str | None, option("The command for a Python with gpukit, as in a container.")] = None,
    partition: Annotated[str | None, option("As for sbatch.", panel="Slurm")] = None,
    account: Annotated[str | None, option("As for sbatch.", panel="Slurm")] = None,
    constraint: Annotated[str | None, option("As for sbatch.", panel="Slurm")] = None,
    gres: Annotated[str | None, option("What a task gets, or none.", "gpu:1", panel="Slurm")] = None,
    sbatch: Annotated[list[str] | None, option("Another of its options, such as mem=32G.", panel="Slurm")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Stay until the jobs end.", rich_help_panel="Slurm")] = False,
    config: Annotated[Path | None, option("A TOML file of these options.", "benchmarks/snapshot.toml")] = None,
    folder: Folder = None,
    retry_failed: Annotated[bool, typer.Option("--retry-failed", help="Count failures as missing.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the plan and the batch script only.")] = False,
) -> None:
    """Run the benchmarks that are still missing for these commits. Exits 1 if one fails."""
    from gpukit.snapshot import Settings

    snapshot = _snapshot(folder)
    settings = Settings.read(config) if config else snapshot.settings()
    given = {name: context.params[name] for name in vars(settings) if context.params[name] not in (None, (), [])}
    settings = dataclasses.replace(settings, **given)
    if dry_run:
        plan = snapshot.plan(commits, settings, retry_failed=retry_failed)
        _print_plan(plan)
        if plan.shards and settings.on_slurm:
            print(f"\n{printable(snapshot.script(plan))}", end="")
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it, too, merges what is finished
    snapshot.start(commits, settings, retry_failed=retry_failed)
    _conclude(snapshot.wait() if wait and settings.on_slurm else snapshot.status())


@app.command()
def status(
    folder: Folder = None, as_json: Annotated[bool, typer.Option("--json", help="Print a JSON object.")] = False
) -> None:
    """Show progress, failures and the time left. Exits 1 if a benchmark has failed, or the work has stopped short."""
    _conclude(_snapshot(folder).status(), as_json=as_json)


@app.command()
def cancel(folder: Folder = None) -> None:
    """End this snapshot's jobs and processes. What is finished is kept."""
    _print_status(_snapshot(folder).cancel())


@app.command()
def merge(folder: Folder = None) -> None:
    """Add what is finished so far to the project's results. The end of a snapshot does this itself."""
    print(f"Merged {counted(_snapshot(folder).merge(), 'run')}.")


@app.command()
def pack(
    archive: Annotated[Path, typer.Argument(help="The zip file to write.")] = Path("snapshot.zip"),
    folder: Folder = None,
) -> None:
    """Write a finished snapshot as one archive, which `gpukit compare` and `gpukit site` take as --results."""
    _snapshot(folder).pack(archive)
    print(printable(f"The snapshot is in {archive}"))


def _snapshot(folder: Path | None) -> "Snapshot":
    from gpukit.snapshot import Snapshot

    return Snapshot(Project.find(), folder, lambda line: print(printable(line), flush=True))


def _print_plan(plan: "Plan") -> None:
    shards = range(len(plan.shards))
    sizes, loads = list(map(plan.size, shards)), list(map(plan.load, shards))
    parts = {"commit": len(plan.commits), "environment": len(plan.environments), "benchmark": len(plan.units)}
    product = " \N{MULTIPLICATION SIGN} ".join(counted(count, noun) for noun, count in parts.items())
    print(printable(f"{product}: {sum(sizes):,} of {counted(plan.total, 'run')} to do."))
    if not plan.shards:
        return
    where = "on Slurm" if plan.settings.on_slurm else "on this machine"
    print(f"{counted(len(shards), 'shard')} {where}, {min(plan.parallelism, len(shards))} at a time.")
    print(f"Estimated time: {span(plan.seconds)}, for {span(sum(loads))} of work, without builds or any queue.")
    if guessed := sum(not unit.recorded for unit in plan.units):
        print(f"The duration is a guess for {counted(guessed, 'benchmark')}.")
    for unit in [unit for unit in plan.units if unit.recorded and unit.seconds > plan.allowance][:MAX_LISTED]:
        print(printable(f"{unit.name} has taken {span(unit.seconds)}, so it may not fit the time limit."))
    print()
    rows = [
        (
            str(shard),
            f"{len({batch.commit for batch in plan.shards[shard]}):,}",
            f"{sizes[shard]:,}",
            span(loads[shard]),
        )
        for shard in shards[:MAX_LISTED]
    ]
    headings = ("Shard", "Commits", "Runs", "Time")
    print_table(headings, rows, headings)
    if rest := loads[MAX_LISTED:]:
        print(f"and {len(rest):,} more, of {span(min(rest))} to {span(max(rest))}")


def _conclude(status: "Status", *, as_json: bool = False) -> None:
    if as_json:
        print(json.dumps({"version": 1, **dataclasses.asdict(status)}, indent=2, default=str))
    else:
        _print_status(status)
    if status.failures or status.lost or status.state in ("stopped", "cancelled"):
        raise typer.Exit(1)


def _print_status(status: "Status") -> None:
    if not status.total:
        return print(f"The snapshot is {status.state}, and has no plan yet.")
    done = f"{status.done:,} of {counted(status.total, 'run')} done ({100 * status.done // status.total}%)"
    lines = [f"The snapshot of {status.range} is {status.state}: {done}, {len(status.failures):,} failed."]
    for title, counts in {"Machines": status.machines, "Tasks": status.tasks}.items():
        lines += [f"{title}: {', '.join(f'{count:,} {name}' for name, count in counts.items())}"] * bool(counts)
    if status.done < status.total:
        lines.append(f"Time left: about {span(status.seconds_left or 0)} of running.")
    lines += [f"A task ended early: {words}" for words in status.lost[:MAX_LISTED]]
    lines += [f"{f.commit[:8]} {f.benchmark}: {f.reason}; see {f.log}" for f in status.failures[:MAX_LISTED]]
    if len(status.failures) > MAX_LISTED:
        lines.append(f"and {len(status.failures) - MAX_LISTED:,} more failures, which `status --json` lists")
    if status.state in ("stopped", "cancelled"):
        lines.append("The same command again does what is missing.")
    elif status.state == "finished":
        lines.append("The results are merged." if status.merged else "Now run `gpukit snapshot merge`.")
    print(printable("\n".join(lines)))
