import re
import shutil
import subprocess
import sysconfig

import pytest
import yaml

from gpukit import scaffold
from tests.report.samples import git
from tests.support import ROOT
from tools.write_workflows import OWN

UNTRUSTED = r"github\.event\.(?!workflow_run\.id|repository\.default_branch)|cache\b"
WORKFLOWS = {name: yaml.safe_load(text) for name, text in OWN.items() if "/workflows/" in name}


def test_own_workflows_are_those_of_the_templates():
    assert {name: (ROOT / name).read_text() for name in OWN} == OWN, "run `python -m tools.write_workflows`"


def test_no_expression_is_pasted_into_a_script_and_no_step_gets_the_comment():
    steps = [step for workflow in WORKFLOWS.values() for job in workflow["jobs"].values() for step in job["steps"]]
    assert not [step for step in steps if "${{" in step.get("run", "") or re.search(UNTRUSTED, str(step))]


def test_code_under_review_never_meets_a_token_that_writes():
    for workflow in WORKFLOWS.values():
        for job in workflow["jobs"].values():
            writes = "write" in job.get("permissions", workflow["permissions"]).values()
            checkouts = [step["with"] for step in job["steps"] if "checkout" in step.get("uses", "")]
            [checkout] = checkouts or [{"persist-credentials": False}]
            elsewhere = "ref" in checkout and "default_branch" not in checkout["ref"]
            under_review = elsewhere or "pull_request" in workflow[True]  # YAML reads `on` as true
            assert not (writes and (under_review or "self-hosted" in job["runs-on"]))
            assert not under_review or checkout["persist-credentials"] is False


def test_no_workflow_needs_pull_request_target():
    assert not [name for name, workflow in WORKFLOWS.items() if "pull_request_target" in workflow[True]]


@pytest.mark.parametrize("linter", [["actionlint", "-config-file", ".github/actionlint.yaml"], ["zizmor", "--offline"]])
def test_linters_pass_ours_and_a_new_projects(tmp_path, linter):
    if not (program := shutil.which(linter[0]) or shutil.which(linter[0], path=sysconfig.get_path("scripts"))):
        pytest.skip(f"needs {linter[0]}")
    git(tmp_path, "init")
    (tmp_path / "mkdocs.yml").write_text("site_name: mine")
    scaffold.init(tmp_path)
    for root in (ROOT, tmp_path):
        done = subprocess.run([program, *linter[1:], *WORKFLOWS], cwd=root, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
