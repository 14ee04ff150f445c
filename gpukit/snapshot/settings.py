"""What a snapshot runs and how: the command's options, and the file that can hold them."""

import dataclasses
import re
import shlex
import shutil
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from gpukit import files
from gpukit.errors import ArgumentError, FileError
from gpukit.report.merging import is_plain_name

FORMAT = 1
FILE_NAME = "snapshot.toml"
MAX_FILE_BYTES = 2**20
MAX_SECONDS = 365 * 86_400
MAX_COUNT = 100_000

_UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_NUMBER = r"\d{1,9}(?:\.\d+)?"

# Each has an option of its own, or is what makes the array, its logs and its requeueing work.
_NOT_FOR_SBATCH = (
    "account array chdir constraint error gres job-name no-requeue nodes ntasks ntasks-per-node open-mode output "
    "partition requeue signal time wait wrap"
)


@dataclass(frozen=True)
class Settings:
    """The options of `gpukit snapshot`, under the same names."""

    executor: str | None = None
    time_limit: str = "4h"
    shards: int | None = None
    parallelism: int | None = None
    bench: Sequence[str] = ()
    environment: Sequence[str] = ()
    steps: int | None = None
    machine: str | None = None
    partition: str | None = None
    account: str | None = None
    constraint: str | None = None
    gres: str = "gpu:1"
    sbatch: Sequence[str] = ()
    setup: Sequence[str] = ()
    python: str | None = None

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            _check_type(field, getattr(self, field.name))
        if self.executor not in (None, "slurm", "local"):
            raise ArgumentError(f"executor must be slurm or local, not {self.executor!r}")
        if self.machine is not None and not is_plain_name(self.machine):
            raise ArgumentError(f"machine must be fit to name a folder, and {self.machine!r} is not")
        parse_duration(self.time_limit)
        for pattern in self.bench:
            try:
                re.compile(pattern)
            except (re.error, OverflowError, RecursionError) as error:
                raise ArgumentError(f"bench {pattern!r} is no regular expression: {error}") from None
        for name, value in self.sbatch_options.items():
            if value is not True and not str(value).isprintable():
                raise ArgumentError(f"{name} must be one line of text, not {value!r}")
        try:
            shlex.split(self.python or "")
        except ValueError as error:
            raise ArgumentError(f"python {self.python!r} is no command: {error}") from None

    @classmethod
    def read(cls, path: files.PathLike) -> Self:
        """Read the settings of a TOML file. A key is an option's name, with hyphens or underscores."""
        with files.naming(path, "read"), Path(path).open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        try:
            if len(content) > MAX_FILE_BYTES:
                raise ValueError(f"it is larger than {MAX_FILE_BYTES >> 20} MiB")
            return cls(**_arguments(tomllib.loads(content.decode("utf-8-sig"))))
        except UnicodeDecodeError:
            raise FileError(f"{path}: TOML must be saved as UTF-8") from None
        except (ValueError, RecursionError) as error:
            raise FileError(f"{path}: {error}") from None

    @property
    def seconds(self) -> float:
        return parse_duration(self.time_limit)

    @property
    def on_slurm(self) -> bool:
        return self.executor == "slurm" if self.executor else shutil.which("sbatch") is not None

    @property
    def wants_gpu(self) -> bool:
        """Whether a Slurm task asks for a GPU."""
        return any(name == "gres" or name.startswith("gpus") for name in self.sbatch_options)

    @property
    def sbatch_options(self) -> dict[str, str | bool]:
        """What the user asks of sbatch, by long option. One that takes no value has True."""
        named = {"partition": self.partition, "account": self.account, "constraint": self.constraint}
        named["gres"] = None if self.gres == "none" else self.gres
        options: dict[str, str | bool] = {name: value for name, value in named.items() if value}
        for option in self.sbatch:
            name, equals, value = option.removeprefix("--").partition("=")
            if not re.fullmatch(r"[a-z][a-z-]+", name):
                raise ArgumentError(f"sbatch takes a long option, such as mem=32G or exclusive, not {option!r}")
            if name in _NOT_FOR_SBATCH.split():
                raise ArgumentError(f"sbatch cannot take {name}: gpukit sets that, or has an option of its own for it")
            options[name] = value if equals else True
        return options


def parse_duration(text: str) -> float:
    """Seconds from `4h` or `1h30m`, or from Slurm's forms: `90` (minutes), `30:00`, `4:00:00` and `1-12:00:00`."""
    plain, seconds = text.lower().replace(" ", ""), 0.0
    if re.fullmatch(rf"({_NUMBER}(d|h|m|min|s))+", plain):
        seconds = sum(float(number) * _UNITS[unit] for number, unit in re.findall(rf"({_NUMBER})([dhms])", plain))
    elif re.fullmatch(r"(\d{1,9}-)?\d{1,9}(:\d{1,9}){0,2}", plain):
        numbers = re.findall(r"\d+", plain)
        units = "dhms" if "-" in plain else "hms" if len(numbers) == 3 else "ms"
        seconds = sum(int(number) * _UNITS[unit] for number, unit in zip(numbers, units, strict=False))
    if not 1 <= seconds <= MAX_SECONDS:
        raise ArgumentError(f"time-limit must be from 1s to 365d, as in 4h, 1h30m or 4:00:00; not {text!r}")
    return seconds


def _check_type(field: dataclasses.Field[Any], value: object) -> None:
    def is_text(item: object) -> bool:
        return isinstance(item, str) and "\0" not in item

    if field.default == ():
        right, wanted = isinstance(value, (list, tuple)) and all(map(is_text, value)), "a list of texts"
    elif field.type == int | None:
        right, wanted = type(value) is int and 1 <= value <= MAX_COUNT, f"a whole number from 1 to {MAX_COUNT:,}"
    else:
        right, wanted = is_text(value), "text"
    if not right and not (value is None and field.default is None):
        raise ArgumentError(f"{field.name.replace('_', '-')} must be {wanted}, not {value!r}")


def _arguments(table: Mapping[str, Any]) -> dict[str, Any]:
    if (version := table.get("version", FORMAT)) != FORMAT:
        raise ValueError(f"its version is {version!r}, and this gpukit reads version {FORMAT}")
    defaults = {field.name: field.default for field in dataclasses.fields(Settings)}
    arguments: dict[str, Any] = {}
    for key, value in table.items():
        name = key.replace("-", "_")
        if name in arguments:
            raise ValueError(f"it sets {key} twice")
        if name in defaults:
            arguments[name] = [value] if defaults[name] == () and isinstance(value, str) else value
        elif name != "version":
            raise ValueError(f"it has the unknown key {key!r}; it takes {', '.join(defaults).replace('_', '-')}")
    return arguments
