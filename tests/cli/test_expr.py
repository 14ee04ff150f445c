import csv
import gzip
import io
import json

import numpy as np
import pytest
from scipy import stats

from gpukit.expr.files import run
from tests.support import SHARED, python

T = np.linspace(0.5, 4, 15)
Y = 3 * T**2 - 1


@pytest.fixture
def command(tmp_path, run_gpukit):
    """Runs `gpukit expr` in a folder with data.csv, on lines of expressions or on a file of them."""
    np.savetxt("data.csv", np.column_stack([T, 0 * T + 2, Y]), delimiter=",", header="t,s,y", comments="")

    def command(verb, expressions, *options, data="data.csv", device="cpu"):
        if isinstance(expressions, list):
            (tmp_path / "models.txt").write_text("\n".join(expressions))
            expressions = "models.txt"
        done = run_gpukit("expr", verb, expressions, data, "--device", device, *options)
        done.rows = list(csv.DictReader(io.StringIO(done.out)))
        return done

    return command


def column(done, name):
    return [json.loads(row[name]) for row in done.rows if not row["error"]]


def test_eval_gives_a_row_for_each_expression(command, device):
    done = command("eval", ["# models", "p1 * t^2 - p2", "", "x1 + x2"], "--params", "3", device=device)
    assert done.status == 0
    assert done.out.startswith("line,expression,loss,params,error\n2,p1 * t^2 - p2,")
    assert (column(done, "line"), column(done, "params")) == ([2, 4], [[3, 1], []])
    assert column(done, "loss") == pytest.approx([0, np.mean((T + 2 - Y) ** 2)])
    assert "target: column 3 ('y')" in done.err


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_what_fit_writes_reads_back_with_the_same_losses(command, device, dtype):
    texts = ["p1 * t^2 + p2", "-t * p1 + 2.5", "+0.5 * t ^ 2.1 - -3", "-1"]
    for options in ([], ["--refit-constants"]):
        fitted = command("fit", texts, "--dtype", dtype, *options, device=device)
        assert command("fit", texts, "--dtype", dtype, *options, "-o", "fits.csv.gz", device=device).out == ""
        again = command("eval", "fits.csv.gz", "--dtype", dtype, device=device)
        assert column(fitted, "params")[0][:2] == pytest.approx([3, -1], rel=1e-4)
        assert column(again, "params") == column(fitted, "params")
        assert column(again, "loss") == pytest.approx(column(fitted, "loss"), rel=1e-6, abs=1e-10)
    assert column(fitted, "loss")[2] < 1e-9


def test_fit_that_stops_early_is_marked_and_counted(command, device):
    texts = ["p1 * t ^ p2 + p3", "t", "log(-t) * p1", "("]
    early, full = (command("fit", texts, *options, device=device) for options in (["--iterations", 1], []))
    assert [row["converged"] for row in early.rows] == ["no", "yes", "no", ""]
    assert [row["converged"] for row in full.rows] == ["yes", "yes", "no", ""]
    assert "stopped before they converged: 1;" in early.err
    assert "converged" not in full.err


def test_likelihood_without_sigma_estimates_it(command, device):
    done, line = (
        command("fit", ["p1 * t + p2"], "--loss", "gaussian", device=device),
        np.polyval(np.polyfit(T, Y, 1), T),
    )
    assert column(done, "loss") == pytest.approx([-stats.norm.logpdf(Y, line, np.std(Y - line)).sum()])
    assert "sigma is estimated" in done.err


def test_no_cell_is_a_formula(command):
    texts = ["-x1 + 2", " +x1", "p1 * x1", "1 / (x1 - x1)", "=cmd|' /C calc'!A0", "@SUM(1)", "-x1) + (2", "\x1b[2J"]
    done = command("eval", texts, "--params=-4", "--loss", "r2")
    assert [row["expression"] for row in done.rows[:2]] == ["(-x1 + 2)", "(+x1)"]
    assert float(done.rows[3]["loss"]) == -np.inf
    for cell in (cell for row in done.rows for cell in row.values()):
        assert not cell.startswith(("=", "+", "-", "@", "\t")) or np.isfinite(float(cell))
    assert "\x1b" not in done.out + done.err
    command("eval", texts, "-o", "out.csv")
    assert [bool(row["error"]) for row in command("eval", "out.csv").rows] == [False] * 4 + [True] * 4


def test_bad_lines_get_their_own_rows_and_the_others_still_run(command, device):
    bad = {
        "  t + lg(s)": "column 7: unknown function 'lg'; did you mean 'log'?",
        "x0 + 1": "column 1: there is no 'x0': counting starts at 'x1' (--dialect pysr",
        "1 + x3": "column 5: variable 'x3' is past the limit, 'x2'",
        "t * p33": "column 5: parameter 'p33' is past the limit, 'p32'",
        "p32 + 1": "column 1: it has 33 parameters and constants to fit",
    }
    done = command("fit", [*["p1"] * 600, *bad, "p1 * t"], "--refit-constants", device=device)
    assert done.status == 1
    for line, (row, (text, cause)) in enumerate(zip(done.rows[600:], bad.items(), strict=False), 601):
        assert (row["line"], row["expression"], row["loss"], row["params"]) == (str(line), text.strip(), "", "")
        assert row["error"].startswith(f"line {line}, {cause}")
    assert column(done, "params")[-2:] == [[pytest.approx(Y.mean())], [pytest.approx(T @ Y / (T @ T))]]
    assert "models.txt:601:7: unknown function" in done.err


def test_a_bad_line_that_is_cut_short_does_not_read_back_as_a_good_one(command):
    command("eval", ["1" * 2000 + "?"], "-o", "out.csv")
    assert command("eval", "out.csv").status == 1


def test_unusable_parameters_in_a_column_are_that_lines_error(command):
    done = command("eval", ["expression,params", "p1 + p2,1", "p1,abc", "p1,2;3", "p1,"])
    assert "takes 2 parameters" in done.rows[0]["error"]
    assert "not a list of finite numbers" in done.rows[1]["error"]
    assert column(done, "params") == [[2], [1]]


@pytest.mark.parametrize("loss", ["mse", "r2"])
def test_top_and_pareto_hold_across_chunks(command, monkeypatch, loss):
    monkeypatch.setattr(run, "MAX_CHUNK_LINES", 2)
    texts = ["log(-t)", "p1 * t", "(", "p1", "p1 + p2 + 0 * t", "p1 * t^2 + p2", "t", "p1 * t^2", "p1 * t + p2"]
    top, front = (command("fit", texts, "--loss", loss, *options) for options in (["--top", 3], ["--pareto"]))
    assert [row["line"] for row in top.rows] == ["6", "8", "9", "3"]
    assert list(zip(column(front, "size"), column(front, "line"), strict=True)) == [(1, 4), (3, 2), (5, 8), (7, 6)]
    assert column(command("fit", texts, "--loss", loss, "--top", 2, "--pareto"), "line") == [6, 8, 4, 2]
    assert top.status == front.status == 1


def test_results_do_not_depend_on_the_chunks(command, monkeypatch, device):
    texts = [f"sin(p1 * t + {i}) * p2" for i in range(5)]
    whole = command("fit", texts, "--restarts", 3, "--seed", 7, device=device).out
    monkeypatch.setattr(run, "MAX_CHUNK_LINES", 2)
    assert command("fit", texts, "--restarts", 3, "--seed", 7, device=device).out == whole


def test_plot_names_the_front_and_the_target(command, tmp_path):
    assert command("fit", ["p1", "p1 * t"], "--plot", "front.svg").status == 0
    for words in ("Pareto front", "line 2: p1 * t", "measured y"):
        assert words in (tmp_path / "front.svg").read_text()
    command("eval", ["log(-t)"], "--plot", "front.png")
    assert (tmp_path / "front.png").read_bytes().startswith(b"\x89PNG")


def test_a_file_without_expressions_gives_the_header_alone(command):
    done = command("eval", ["# none"])
    assert (done.status, done.out) == (0, "line,expression,loss,params,error\n")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--target", "z"], "no column 'z'"),
        (["--params", "1,x"], "--params must be finite numbers"),
        (["--plot", "a.gif"], "must end in .png"),
        (["--plot", "nowhere/a.png"], "nowhere/a.png"),
        (["-o", "nowhere/a.csv"], "nowhere/a.csv"),
        (["-o", "data.csv"], "already one of this command's files"),
        (["--fastmath"], "needs --dtype float32"),
    ],
)
def test_bad_options_are_refused_before_any_work(command, options, message):
    done = command("eval", ["t"], *options)
    assert (done.status, done.out) == (2, "")
    assert message in done.err


def test_a_late_failure_leaves_the_old_output_whole(command, tmp_path, monkeypatch):
    monkeypatch.setattr(run, "MAX_CHUNK_LINES", 1)
    (tmp_path / "out.csv").write_text("old")
    (tmp_path / "holed.csv").write_text("a,b,y\n1,,2\n3,4,5\n")
    done = command("eval", ["a", "b"], "-o", "out.csv", data="holed.csv")
    assert (done.status, done.err) == (2, "gpukit: holed.csv: row 2, column 2 ('b'): the cell is empty\n")
    assert "missing.txt" in command("eval", "missing.txt", "-o", "out.csv").err
    assert (tmp_path / "out.csv").read_text() == "old"
    assert not list(tmp_path.glob(".*"))


def test_a_terminal_is_shown_progress_and_a_missing_gpu_is_reported(command, tmp_path):
    (tmp_path / "many.gz").write_bytes(gzip.compress(b"t + 1\n" * 1500))
    arguments = "-m", "gpukit", "expr", "eval", "many.gz", "data.csv", "-o", "out.csv"
    done = python(*arguments, "--device", "cpu", cwd=tmp_path, FORCE_COLOR="1", TERM="xterm")
    assert "1,500 expressions" in done.stderr
    assert "100%" in done.stderr
    done = python(*arguments, cwd=tmp_path, CUDA_VISIBLE_DEVICES="")
    assert (done.returncode, "the GPU cannot be used" in done.stderr) == (2, True)


needs_samples = pytest.mark.skipif(not (SHARED / "data/expressions").exists(), reason="needs the public samples")


@needs_samples
@pytest.mark.parametrize(("dialect", "count"), [("pysr", 13), ("operon", 1)])
def test_models_of_nikuradses_data_fit_it_and_refit_better(command, device, dialect, count):
    path, data = SHARED / f"data/expressions/nikuradse.{dialect}", SHARED / "data/nikuradse_1.csv"
    written = command("eval", path, "--dialect", dialect, data=data, device=device)
    refitted = command("fit", path, "--dialect", dialect, "--refit-constants", data=data, device=device)
    assert (written.status, len(written.rows)) == (0, count)
    assert column(refitted, "loss")[-1] < column(written, "loss")[-1] < 0.002
    assert f"--dialect {dialect}" in command("eval", path, data=data).rows[-1]["error"]


@needs_samples
def test_esrs_functions_fit_the_expansion_rates(command, device):
    options = "--dialect", "esr", "--target", "H", "--sigma", "H_err", "--loss", "gaussian", "--iterations", 30
    data = SHARED / "data/hubble.tsv"
    done = command("fit", SHARED / "data/expressions/complexity5.esr", *options, data=data, device=device)
    assert [row["line"] for row in done.rows if row["error"]] == ["149", "219", "262", "293"]
    assert (done.status, len(done.rows)) == (1, 661)
    z, rate, error = np.loadtxt(data, skiprows=1, usecols=range(3), unpack=True)
    [line] = [row for row in done.rows if row["expression"] == "a0 + a1*x"]
    assert json.loads(line["params"]) == pytest.approx(np.polyfit(z, rate, 1, w=1 / error)[::-1])
