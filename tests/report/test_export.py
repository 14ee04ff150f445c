import csv
import io
import json
import math

import jsonschema
import pytest

from gpukit.report import Store, export, parameters, records
from tests.report.samples import H100, around, save
from tests.support import ROOT

SIZES = [["Parameters(name='4bit', n=742, noise=1e-05, levels=(1, 2))", "'=1+1'", "-3"]]


@pytest.fixture
def found(tmp_path):
    values = {"Sum.time_device": [around(2e-6), None, math.nan], "Sum.track_ps_per_byte": [0.5, None, math.nan]}
    save(tmp_path, "aaaa", values, sizes=SIZES, driver="580.1", toolkit="13.0")
    return records(Store(tmp_path), "aaaa")


def test_record_has_the_whole_parameter_set_and_the_hardware(found):
    expected = {
        "name": "Sum.time_device('4bit')",
        "operator": "Sum",
        "parameters": {"n": {"name": "4bit", "n": 742, "noise": 1e-5, "levels": [1, 2]}},
        "value": 2e-6,
        "unit": "seconds",
        "throughput": {"bytes_per_second": 2e12},
        "gpu": H100,
        "driver": "580.1",
        "toolkit": "13.0",
        "commit": "aaaa".ljust(40, "0"),
        "date": "1970-01-02T00:00:00Z",
    }
    assert found[0].items() >= expected.items()
    assert found[0]["spread"]["q25"] < 2e-6 < found[0]["spread"]["q75"]
    assert [(record["state"], record["value"]) for record in found[1:]] == [("failed", None), ("skipped", None)]


def test_json_follows_its_schema_and_the_schema_names_every_key(found):
    schema = json.loads((ROOT / "docs/export.schema.json").read_text())
    for some in (found, records(Store(ROOT / "results"), "6ca72158")):
        jsonschema.validate(json.loads(export.to_json(some)), schema)
    assert list(found[0]) == list(schema["$defs"]["record"]["properties"])
    assert set(found[0]) - set(schema["$defs"]["record"]["required"]) == {"higher_is_better", "text"}  # added later


def test_csv_has_a_column_for_each_parameter_and_no_formula(found):
    rows = list(csv.DictReader(io.StringIO(export.to_csv(found))))
    assert (rows[0]["version"], rows[0]["parameters.n.noise"], rows[0]["value"]) == ("1", "1e-05", "2e-06")
    assert [row["parameters.n"] for row in rows] == ["", "'=1+1", "-3"]


def test_github_action_benchmark_gets_only_the_cases_with_a_value(found):
    [entry] = json.loads(export.to_github_action_benchmark(found))
    assert list(entry) == ["name", "unit", "value", "range", "extra"]
    assert (entry["value"], entry["unit"]) == (pytest.approx(2), "µs")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("{'a': [1, -2.5], 'b': None}", {"a": [1, -2.5], "b": None}),
        ("np.int64(3)", 3),
        ("<class 'numpy.float32'>", "<class 'numpy.float32'>"),
        ("__import__('os').getpid()", "__import__('os').getpid()"),
        ("inf", "inf"),
        ("[" * 5000 + "]" * 5000, "[" * 5000 + "]" * 5000),
    ],
    ids=range(6),
)
def test_parameter_is_read_without_being_run(text, value):
    assert parameters.read(text) == value
