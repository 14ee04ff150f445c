import csv
import functools
import json

import pytest

from gpukit import tfhe
from tests.support import python


@pytest.fixture
def table(run_gpukit):
    return functools.partial(run_gpukit, "tfhe", "table")


def test_default_is_the_pbs_table_as_text():
    done = python("-m", "gpukit", "tfhe", "table")
    assert done.returncode == 0
    assert "a failure rate of 6.3e-05 (four sigma)" in done.stderr
    assert done.stdout.splitlines()[:7] == [
        "security level: 128",
        "target p_error: 6.3e-5",
        "per precision and log norm2:",
        "",
        "  - 1: # bits",
        "    -ln2:   k,  N,    n, br_l,br_b, ks_l,ks_b,  cost, p_error",
        "    - 0 :   5,  8,  592,    1, 15,     3,  3,     30, 5.6e-5",
    ]
    assert done.stdout.count("# bits") == 10


@pytest.mark.parametrize("kind", ["pbs", "dag", "wop"])
def test_csv_and_json_have_every_case_with_the_options_applied(table, kind):
    options = f"--kind {kind} --precision 2-3 --security 132 --failure 2^-128 --log2-size 10-11 --glwe-dimension 2"
    options = [*options.split(), "--lwe-dimension", "600-1000", "--max-large-dimension", "4096", "--model", "gpukit"]
    space = tfhe.Space(log2_size=(10, 11), glwe_dimension=2, lwe_dimension=(600, 1000), max_large_dimension=4096)
    expected = tfhe.parameter_table(kind, (2, 3), security=132, failure=2.0**-128, space=space, model="gpukit")
    document = json.loads(table(*options, "--format", "json").out)
    rows = document.pop("rows")
    assert document == {"version": 1, "kind": kind, "security": 132, "target_failure": 2.0**-128, "model": "gpukit"}
    assert list(csv.DictReader(table(*options, "--format", "csv").out.splitlines())) == [
        {name: "" if value is None else str(value) for name, value in (row | document).items()} for row in rows
    ]
    assert {solution is None for solution in expected.values()} == {True, False}
    for row, (case, solution) in zip(rows, expected.items(), strict=True):
        assert (row.pop("precision"), row.pop("log2_norm")) == case
        assert row == {name: solution and getattr(solution, name) for name in row}
        assert ("packing_levels" in row) == (kind == "wop")


def test_no_solution_is_not_an_error(table):
    done = table("--precision", "16", "--failure", "0.01")
    assert (done.status, done.out.splitlines()[-1]) == (0, "    # no solution starting from log norm2 = 0")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--security 80", "security must be 128 or 132 bits, not 80"),
        ("--precision 5-3", "precision from 5 to 3 is empty; it may range from 1 to 16"),
        ("--precision 0-17", "precision must be an integer from 1 to 16"),
        ("--precision four", "--precision must be an integer or a range"),
        ("--lwe-dimension 1-" + "9" * 5000, "--lwe-dimension must be an integer or a range"),
        ("--log2-size 8 --glwe-dimension 1", "the space is empty"),
        *((f"--failure {f}", "failure must be a number from 2**-128 to 0.5") for f in ("2^-129", "nan", "0", "2")),
        *((f"--failure {f}", "--failure must be a chance") for f in ("1%", "2^-.", "2^9999")),
        ("--kind lwe", "'wop'"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_option_is_refused_and_leaves_the_file(table, tmp_path, options, message):
    assert table("--precision", "1", "-o", "table.txt").out == ""
    done = table(*options.split(), "-o", "table.txt")
    assert (done.status, done.out) == (2, "")
    assert message in done.err
    assert (tmp_path / "table.txt").read_text() == table("--precision", "1").out
