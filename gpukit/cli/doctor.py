"""`gpukit doctor`."""

import shutil

import typer

from gpukit.cli.output import print_table
from gpukit.extras import install_hint


def doctor() -> None:
    """Show what is installed, what is missing, and how to get it. Exits 1 if kernels cannot run here."""
    from gpukit.bench import cupti
    from gpukit.runtime.diagnose import Finding, diagnose, package

    try:
        cupti.library()
        cupti_finding = Finding("CUPTI", "found")
    except cupti.AuditUnavailableError:
        cupti_finding = Finding("CUPTI", "not found", cupti.REMEDY)
    git = shutil.which("git")
    for_kernels = diagnose()
    groups = {
        "kernels": for_kernels,
        "benchmarks": [
            Finding("git", git) if git else Finding("git", "not found", "install git"),
            package("asv", "asv", install_hint("bench")),
            package("nvidia-ml-py", "pynvml", install_hint("bench")),
            cupti_finding,
        ],
        "the site": [package("mkdocs-material", "material", install_hint("site"))],
        "snapshots": [package("submitit", "submitit", install_hint("snapshot"))],
    }
    rows = [
        (finding.name, purpose, "ok" if finding.ok else "missing", str(finding).removeprefix(f"{finding.name}: "))
        for purpose, findings in groups.items()
        for finding in findings
    ]
    print_table(["Requirement", "For", "State", "Details"], rows)
    if not all(finding.ok for finding in for_kernels):
        print('\nKernels cannot run here. device="cpu" needs none of the above.')
        raise typer.Exit(1)
