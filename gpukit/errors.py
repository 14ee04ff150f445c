"""The errors that gpukit raises. Each one pickles, so it can cross a process pool."""


class Error(Exception):
    """The base of every error of gpukit's."""


class ArgumentError(Error, ValueError, TypeError):
    """An argument has the wrong type, value, shape, stride or device. Nothing was launched."""


class SetupError(Error):
    """A program, package or file that the job needs is missing or unusable."""


class FileError(Error, ValueError):
    """An input file is damaged, or does not hold what the job needs. The message says where."""


class NoDeviceError(SetupError):
    """The GPU, or something needed to use it, is missing."""


class CompileError(Error):
    """nvcc refused a kernel. The message holds nvcc's own, with file and line."""


class DeviceError(Error):
    """A call to the CUDA driver failed."""


class OutOfMemoryError(DeviceError, MemoryError):
    """The GPU, or the host, has too little free memory. The process stays usable. `wanted` is 0 if it is not known."""

    def __init__(self, wanted: int, free: int, where: str = "GPU") -> None:
        super().__init__(wanted, free, where)
        self.wanted, self.free, self.where = wanted, free, where

    def __str__(self) -> str:
        wanted = f"wanted {self.wanted:,} bytes" if self.wanted else "the driver wanted some bytes of its own"
        return f"out of {self.where} memory: {wanted}, and {self.free:,} are free"


class ParseError(Error, ValueError):
    """An expression is malformed. `line` is its place in the batch; it and `column` count from 1."""

    def __init__(self, reason: str, line: int, column: int) -> None:
        super().__init__(reason, line, column)
        self.reason, self.line, self.column = reason, line, column

    def __str__(self) -> str:
        return f"expression {self.line}, column {self.column}: {self.reason}"
