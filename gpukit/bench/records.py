"""What is stored about a case besides asv's numbers: its occasion, card and kernels, or why it did not run.

Records live in asv's own result file, under one key that asv passes over, so they go wherever the file goes. For each
benchmark there is a list with a record or null for each case, as in asv's columns. What a kernel is, as opposed to how
it was launched, stands once in the file, under a hash. docs/history.md describes the format.
"""

import hashlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

KEY, FORMAT = "gpukit", 1

WANTED = "GPUKIT_RECORDS"
"""An environment variable that tells a benchmark's process that something reads its record."""

MAX_REASON = 200

NO_GPU = "needs a GPU"
"""The start of the reason of a case that was skipped for want of one."""

NOT_SELECTED = {"selected": False}
"""asv stores NaN for a case that a run did not include, just as for one that was skipped."""

Record = dict[str, Any]
Columns = Mapping[str, Sequence[Record | None]]

_DESCRIPTION = ("name", "code", "registers", "spills", "mix")
_ANNOUNCEMENT = re.compile(r"\n?gpukit record: (\{.*\})$", re.MULTILINE)
_SKIP = re.compile(r"^asv: skipped: \w+\(['\"]?(.*?)['\"]?\) *$", re.MULTILINE)
_ERROR = re.compile(r"^(?:[\w.]*(?:Error|Exception)\b|asv: benchmark timed out).*", re.MULTILINE)
_FOLDERS = re.compile(r"(?<![\w.])/(?:[^\s/'\"]+/)+")


def announce(record: Record) -> None:
    """Pass a record from a benchmark's process to asv's. Its output is the only way back that asv keeps."""
    if record and os.environ.get(WANTED):
        print(f"\ngpukit record: {json.dumps(record)}", flush=True)


def split_output(output: str) -> tuple[Record, str]:
    """The record that a benchmark's process announced, and the rest of its output."""
    found = _ANNOUNCEMENT.findall(output)
    try:
        return json.loads(found[-1]) if found else {}, _ANNOUNCEMENT.sub("", output)
    except ValueError:  # another thread printed into the line
        return {}, output


def reason(output: str, *, failed: bool) -> Record:
    """Why a case failed or was skipped, from its output."""
    found = (_ERROR if failed else _SKIP).findall(output)
    return {"reason": publishable(found[-1])} if found and found[-1] else {}


def publishable(reason: str) -> str:
    """Shorten a reason. Results are published, so paths lose their folders."""
    return _FOLDERS.sub("…/", reason[: 20 * MAX_REASON])[:MAX_REASON]


def pack(columns: Columns) -> dict[str, Any]:
    """The value for KEY."""
    descriptions = {}

    def shortened(kernel: Record) -> Record:
        description = {key: kernel[key] for key in _DESCRIPTION if key in kernel}
        name = hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()[:12]
        descriptions[name] = description
        return {"kernel": name} | {key: value for key, value in kernel.items() if key not in description}

    cases = {name: [_mapped(record, shortened) for record in column] for name, column in columns.items() if any(column)}
    return {"version": FORMAT, "kernels": descriptions, "cases": cases}


def unpack(document: Mapping[str, Any]) -> dict[str, list[Record | None]]:
    """The records of a result file, each kernel with its description. ValueError says what is wrong with them."""
    if KEY not in document:
        return {}
    try:
        if (version := document[KEY]["version"]) != FORMAT:
            raise ValueError(f"its records have version {version!r}, and this gpukit reads version {FORMAT}")
        descriptions, cases = document[KEY]["kernels"], document[KEY]["cases"]

        def whole(kernel: Record) -> Record:
            return {**descriptions[kernel["kernel"]], **{key: kernel[key] for key in kernel if key != "kernel"}}

        return {name: [_mapped(record, whole) for record in column] for name, column in cases.items()}
    except (AttributeError, LookupError, TypeError) as error:
        raise ValueError(f"its records are damaged ({error!r})") from None


def _mapped(record: Record | None, change: Any) -> Record | None:
    if record is None:
        return None
    return {key: list(map(change, value)) if key == "kernels" else value for key, value in record.items()}
