"""`gpukit expr fit` as one ranking from several files."""

import csv
import io
import json
import math
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from gpukit.expr.files import run
from tests.expr import nist
from tests.support import SHARED

RNG = np.random.default_rng(0)
T, S = np.linspace(0.5, 4, 24), RNG.uniform(0.1, 0.3, 24)
Y = 3 * T**2 - 1 + RNG.normal(0, S)


def save(path, header, *columns):
    np.savetxt(path, np.column_stack(columns), delimiter=",", header=header, comments="")


@pytest.fixture
def rank(run_gpukit):
    """Writes each list of lines to a file, and ranks them on data.csv."""
    save("data.csv", "t,err,y", T, S, Y)

    def rank(files, *options, data="data.csv", device="cpu"):
        for name, lines in files.items():
            if lines is not None:
                Path(name).write_text("\n".join(lines))
        done = run_gpukit("expr", "fit", *map(str, files), str(data), "--device", device, *options)
        done.rows = list(csv.DictReader(io.StringIO(done.out)))
        return done

    return rank


def places(done):
    return [f"{row['file']}:{row['line']}" for row in done.rows]


def test_three_dialects_come_out_in_one_notation_with_each_function_once(rank, device):
    files = {
        "a.esr": ["a0*x", "a0*pow(x,2) + a1", "re(a1*x**2) - Abs(a0)", "zoo"],
        "b.pysr": ["(x0 * 1.5) + -0.5", "(square(x0) - 0.5) * twice(1.25)"],
        "c.operon": ["((2.000 * X1) * (1.100 * X1)) + (-0.900)"],
    }
    dialects = "--dialect", "esr", "--dialect", "pysr", "--dialect", "operon"
    done = rank(files, *dialects, "--refit-constants", "--define", "twice(x) = 2 * x", device=device)
    assert (done.status, places(done)) == (1, ["a.esr:2", "b.pysr:2", "b.pysr:1", "a.esr:1", "a.esr:4"])
    assert [row["expression"] for row in done.rows[1:4]] == ["(square(t) - p1)*(2*p2)", "t*p1 + p2", "p1*t"]
    assert [(row["same"], row["same_as"]) for row in done.rows[:2]] == [("1", "a.esr:3"), ("1", "c.operon:1")]
    assert "a.esr:4:1: unknown name 'zoo'" in done.err

    Path("ranking.csv").write_text(done.out)
    again = rank({"ranking.csv": None}, "--iterations", "0")
    assert [float(row["loss"]) for row in again.rows[:4]] == pytest.approx([float(r["loss"]) for r in done.rows[:4]])


@pytest.mark.parametrize("options", [(), ("--loss", "r2"), ("--loss", "gaussian"), ("--sigma", "err")], ids=str)
def test_statistics_of_a_straight_line_are_the_textbooks(rank, options):
    [row] = rank({"m": ["p1 * t + p2"]}, "--rank-by", "bic", *options).rows
    known = "--sigma" in options
    line, covariance = np.polyfit(T, Y, 1, w=1 / S if known else None, cov="unscaled" if known else True)
    errors = Y - np.polyval(line, T)
    sigma = S if known else np.full(24, errors.std())
    likelihood, count = stats.norm.logpdf(errors, scale=sigma).sum(), 3 - known
    assert json.loads(row["standard_errors"]) == pytest.approx(np.sqrt(np.diag(covariance)))
    assert float(row["aic"]) == pytest.approx(2 * count - 2 * likelihood)
    assert float(row["bic"]) == pytest.approx(count * math.log(24) - 2 * likelihood)
    information = np.array([np.sum((T / sigma) ** 2), np.sum(sigma**-2.0)])
    parameters = np.sum(np.log(information / 3) / 2 + np.log(abs(line)))
    assert float(row["description_length"]) == pytest.approx(-likelihood + 5 * math.log(4) + parameters)


def test_parameter_that_is_lost_in_its_noise_is_set_to_zero_for_the_description(rank):
    save("flat.csv", "t,err,y", T, 0 * T + 1, 2 * T + 1e-3)
    [row] = rank({"m": ["p1 * t + p2"]}, "--rank-by", "aic", "--sigma", "err", data="flat.csv").rows
    likelihood = stats.norm.logpdf(np.full(24, 1e-3)).sum()
    slope = math.log(T @ T / 3) / 2 + math.log(2)
    assert float(row["description_length"]) == pytest.approx(-likelihood + 5 * math.log(4) + slope)


def test_written_fractions_count_as_parameters_and_redundant_ones_have_no_error(rank):
    done = rank({"m": ["2.95 * t^2 - 1", "p1 * p2 * t + p4"]}, "--rank-by", "aic")
    assert [row["parameters"] for row in done.rows] == ["1", "3"]
    errors = json.loads(done.rows[1]["standard_errors"])
    assert errors == [None, None, None, pytest.approx(np.polyfit(T, Y, 1, cov=True)[1][1, 1] ** 0.5)]


@pytest.mark.parametrize("key", ["loss", "aic", "bic", "description-length"])
def test_top_is_the_start_of_the_whole_ranking_whatever_the_chunks(rank, key, monkeypatch):
    lines = [
        f"p1 * t^{power} + {rest}" for power in (1, 2, 3) for rest in ("0", "p2", "p2 + p3 * t", "p2 * sin(9 * t)")
    ]
    whole = rank({"m": lines}, "--rank-by", key)
    keys = [float(row[key.replace("-", "_")]) for row in whole.rows]
    assert (keys, len(keys)) == (sorted(keys), 11)  # two of them are the same line
    monkeypatch.setattr(run, "MIN_CHUNK_LINES", 2)
    monkeypatch.setitem(run.CHUNK_VALUES, "cpu", 1)
    assert rank({"m": lines}, "--rank-by", key, "--top", "3").rows == whole.rows[:3]


@pytest.mark.parametrize("key", ["loss", "aic"])
def test_smaller_of_two_forms_stands_for_both_however_they_round(rank, key):
    forms = [f"(p1*t*t + p2) * {n} / {n}" for n in range(3, 20)]
    done = rank({"a.txt": [*forms, "p1*t*t + p2"]}, "--dtype", "float32", "--rank-by", key)
    assert (places(done), done.rows[0]["same"]) == (["a.txt:18"], "17")


@pytest.mark.parametrize("key", ["loss", "aic"])
def test_first_of_equally_small_forms_stands_for_all_however_they_round(rank, key):
    forms = [f"(p1*t*t + p2) * {n} / {n}" for n in range(3, 20)]
    for first in range(0, 17, 4):
        done = rank({"b.txt": forms[first:] + forms[:first], "a.txt": forms[:1]}, "--rank-by", key)
        assert (places(done), done.rows[0]["same"]) == (["b.txt:1"], "17")


def test_functions_that_agree_only_on_the_rows_are_not_merged(rank):
    save("two.csv", "t,y", np.arange(8) % 2 + 1, np.arange(8) ** 2)
    done = rank({"m": ["p1 * t + p2", "p1 * t^2 + p2", "p1 * (t + p2)"]}, "--rank-by", "loss", data="two.csv")
    assert sorted((row["line"], row["same_as"]) for row in done.rows) == [("1", "m:3"), ("2", "")]


def test_held_out_rows_are_scored_and_not_fitted(rank):
    save("test.csv", "y,err,t", Y[:5] + 1, S[:5], T[:5])
    [row] = rank({"m": ["p1 * t"]}, "--test", "test.csv").rows
    slope = T @ Y / (T @ T)
    assert float(row["test_loss"]) == pytest.approx(np.mean((slope * T[:5] - Y[:5] - 1) ** 2))

    done = rank({"m": ["p1"]}, "--holdout", "0.25", "--seed", "3")
    out = np.random.default_rng(3).permutation(24) < 6
    assert float(done.rows[0]["loss"]) == pytest.approx(Y[~out].var())
    assert float(done.rows[0]["test_loss"]) == pytest.approx(np.mean((Y[out] - Y[~out].mean()) ** 2))
    assert "rows: 18; held out: 6" in done.err


def test_front_of_all_the_files_is_listed_and_drawn(rank):
    files = {"$a$": ["p1 * t", "p1 * t^2 + p2", "p1 * t * t + (p2 - p3)"], "=b": ["p1", "-t"]}
    done = rank(files, "--pareto", "--plot", "front.svg")
    assert places(done) == ["'=b:1", "$a$:1", "$a$:2"]
    assert "$a$:2" in Path("front.svg").read_text()
    rows = rank(files, "--loss", "mae").rows
    assert not any(cell.startswith(("=", "-")) for row in rows for cell in row.values())
    assert {row["aic"] + row["standard_errors"] for row in rows} == {""}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--dialect", "esr") * 3, "give --dialect once, or once for each of the 2 files, not 3 times"),
        (("--dialect", "sympy"), "--dialect must be 'gpukit' or"),
        (("--holdout", "20"), "--holdout must be above 0 and below 1"),
        (("--holdout", "0.001"), "leaves one side none of the 24 rows"),
        (("--holdout", "0.5", "--test", "other.csv"), "not both"),
        (("--test", "other.csv"), "other.csv has the target and inputs 'y', 'u', but data.csv 'y', 't', 'err'"),
        (("--test", "gaps.csv"), "gaps.csv"),
        (("--loss", "mae", "--rank-by", "aic"), "is for least squares"),
        (("--define", "f = 1"), "a definition looks like"),
    ],
)
def test_mistake_is_named_and_nothing_is_written(rank, options, message):
    save("other.csv", "u,y", T, Y)
    save("gaps.csv", "t,err,y", np.append(np.nan, T[1:]), S, Y)
    done = rank({"a": ["t"], "b": ["t"]}, *options)
    assert (done.status, done.out) == (2, "")
    assert message in done.err


@pytest.mark.skipif(not nist.PATHS, reason="needs the shared data")
def test_standard_errors_are_nists_certified_ones(rank):
    for path in nist.PATHS:
        problem = nist.Problem.read(path)
        save("nist.csv", "x1,y", problem.X, problem.y)
        options = "--rank-by", "aic", "--iterations", "0", "--params", ",".join(map(str, problem.certified))
        [row] = rank({"m": [" ".join(problem.model.split())]}, *options, data="nist.csv").rows
        assert json.loads(row["standard_errors"]) == pytest.approx(problem.deviations, 1e-5), path.name


@pytest.mark.skipif(not (SHARED / "data").exists(), reason="needs the shared data")
def test_esrs_best_eight_on_nikuradses_data_are_three(rank):
    lines = (SHARED / "data/expressions/complexity5.esr").read_text().splitlines()
    best = [lines[number - 1] for number in (236, 114, 250, 586, 257, 464, 640, 546)]
    done = rank({"m": best}, "--dialect", "esr", "--rank-by", "loss", data=SHARED / "data/nikuradse_1.csv")
    assert [(row["line"], row["same"]) for row in done.rows] == [("1", "2"), ("4", "3"), ("8", "0")]
