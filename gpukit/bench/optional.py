"""Cases that run only when an environment variable asks for them.

They stay in the suite, and so in asv's list of benchmarks, on which their stored results and their graphs depend.
"""

import itertools
import os
import re
from typing import Any

from asv import util


def leave_out(benchmarks: Any, config: Any) -> Any:
    """Deselect in asv's `benchmarks` the cases under `"gpukit": {"optional": {VARIABLE: PATTERN}}` in its `config`."""
    try:
        optional = getattr(config, "gpukit", {}).get("optional", {})
        patterns = [re.compile(pattern) for variable, pattern in optional.items() if os.environ.get(variable) != "1"]
    except (AttributeError, TypeError, re.error) as error:
        raise util.UserError(f"gpukit.optional must map environment variables to patterns: {error}") from None
    for name, benchmark in list(benchmarks.items()) if patterns else []:
        cases = [
            f"{name}({', '.join(params)})" if params else name for params in itertools.product(*benchmark["params"])
        ]
        chosen = benchmarks.benchmark_selection[name] or [0]
        kept = [index for index in chosen if not any(pattern.match(cases[index]) for pattern in patterns)]
        if not kept:
            del benchmarks[name]
        elif benchmark["params"]:
            benchmarks.benchmark_selection[name] = kept
    return benchmarks
